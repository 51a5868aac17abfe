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
