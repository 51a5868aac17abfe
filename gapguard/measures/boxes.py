"""Box geometry, and how far the boxes of one set have drifted from another's."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gapguard.measures.values import Measure, unavailable


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(axis=2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([(xyxy[..., :2] + xyxy[..., 2:]) / 2, xyxy[..., 2:] - xyxy[..., :2]], axis=-1)


def to_xyxy(xywh: np.ndarray) -> np.ndarray:
    return np.concatenate([xywh[..., :2] - xywh[..., 2:] / 2, xywh[..., :2] + xywh[..., 2:] / 2], axis=-1)


def offsets(xyxy: np.ndarray, reference: np.ndarray, grain: float = 0.0) -> np.ndarray:
    """How each box differs from its reference: its centre, in the reference's sides, and the log of its size.

    `grain` is added to every side, so that a pixel or two is no large error of a small box.
    """
    ours, theirs = to_xywh(xyxy), to_xywh(reference)
    sides, their_sides = (each[..., 2:].clip(min=1e-4) + grain for each in (ours, theirs))
    return np.concatenate([(ours[..., :2] - theirs[..., :2]) / their_sides, np.log(sides / their_sides)], axis=-1)


def displaced(xyxy: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The boxes whose `offsets` from these are `by`."""
    centres, sides = np.split(to_xywh(xyxy), 2, axis=-1)
    return to_xyxy(np.concatenate([centres + by[..., :2] * sides, sides * np.exp(by[..., 2:])], axis=-1))


def paired_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each box shares with its counterpart."""
    inner = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return inner.clip(min=0).prod(axis=-1)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each box with its counterpart, within the image."""
    first, second = first.clip(0, 1), second.clip(0, 1)
    shared = paired_overlap(first, second)
    return shared / np.maximum(paired_overlap(first, first) + paired_overlap(second, second) - shared, 1e-12)


def geometry(xyxyn: np.ndarray, image_aspects: np.ndarray) -> dict[str, np.ndarray]:
    """For each box: its side as a share of the image's, its width over its height in pixels, its centre."""
    widths, heights = (xyxyn[:, 2:] - xyxyn[:, :2]).T
    x, y = centres(xyxyn).T
    return {"size": np.sqrt(widths * heights), "aspect": widths / heights * image_aspects, "x": x, "y": y}


def drift(values: np.ndarray, reference: np.ndarray) -> Measure:
    """The Kolmogorov-Smirnov distance: 0 for one distribution, 1 for two that do not overlap."""
    if not len(values) or not len(reference):
        return unavailable("needs boxes in both sets")
    points = np.concatenate([values, reference])
    first, second = (np.searchsorted(np.sort(side), points, "right") / len(side) for side in (values, reference))
    return Measure(float(np.abs(first - second).max()), closer="lower")


def class_drift(labels: Sequence[str], reference: Sequence[str]) -> Measure:
    """The total variation distance: the share of boxes that would have to change class."""
    if not labels or not reference:
        return unavailable("needs boxes in both sets")
    first, second = Counter(labels), Counter(reference)
    gaps = [abs(first[label] / len(labels) - second[label] / len(reference)) for label in sorted(first | second)]
    return Measure(sum(gaps) / 2, closer="lower")
