"""The boxes of many images as flat arrays, which is how the audit works on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.windows import is_glimpsed, lie_in
from gapguard.measures.boxes import areas, intersections, to_xywh
from gapguard.measures.pixels import distinctness
from gapguard.progress import in_threads

MOST_AN_IMAGE = 20  # the largest; a crowded frame would otherwise cost minutes, and outvote all the others

_MIN_SIDE_PX = 3
_FREE_SHARE = 0.1
_EDGE = 0.002
_FAR_OUTSIDE = 10  # images; the contract names such boxes


@dataclass(frozen=True)
class Boxes:
    xyxyn: np.ndarray
    image: np.ndarray  # the row of each box's image
    label: np.ndarray  # an index into the classes
    aspect: np.ndarray  # its image's width over its height
    progress: np.ndarray  # how far into the run its image lies, from 0 to 1

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Sequence[str]) -> "Boxes":
        """The objects that are large enough to judge, unclipped, since a correction may bring them back in."""
        return cls.listed(samples, [_judged(sample, classes) for sample in samples], classes)

    @classmethod
    def listed(cls, samples: Sequence[Sample], boxes: Sequence[Sequence[Box]], classes: Sequence[str]) -> "Boxes":
        flat = [box for each in boxes for box in each]
        image = np.repeat(np.arange(len(samples)), list(map(len, boxes)))
        labels = np.array([classes.index(box.label) if box.label in classes else -1 for box in flat], int)
        return cls.placed(samples, corners(flat), image, labels)

    @classmethod
    def placed(cls, samples: Sequence[Sample], xyxyn: np.ndarray, image: np.ndarray, label: np.ndarray) -> "Boxes":
        aspects = np.array([sample.facts.width / sample.facts.height for sample in samples])
        return cls(xyxyn, image, label, aspects[image], (image + 1) / max(len(samples), 1))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        return Boxes(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def at_edge(self) -> np.ndarray:
        """The sides that may have been clipped to the image."""
        return np.abs(np.abs(self.xyxyn - 0.5) - 0.5) < _EDGE

    def at(self, xyxyn: np.ndarray) -> "Boxes":
        return replace(self, xyxyn=xyxyn)

    def in_images(self, count: int) -> np.ndarray:
        """Whether each of so many images has one of them."""
        return np.bincount(self.image, minlength=count) > 0

    def highest(self, values: np.ndarray, count: int, least: float = 0.0) -> np.ndarray:
        """For each of so many images, the highest of its boxes' values."""
        np.maximum.at(highest := np.full(count, float(least)), self.image, values)
        return highest

    def of_some_images(self, most: int) -> "Boxes":
        return self[np.isin(self.image, spread(np.unique(self.image), most))]

    def pairs(self, others: "Boxes") -> tuple[np.ndarray, np.ndarray]:
        """The rows of each of these boxes and each of the others in its image. Both are in the order of the images."""
        starts, ends = (np.searchsorted(others.image, self.image, side) for side in ("left", "right"))
        theirs = np.concatenate([starts[:0], *map(np.arange, starts, ends)])
        return np.repeat(np.arange(len(self)), ends - starts), theirs

    def measured(
        self, samples: Sequence[Sample], measure: Callable[[np.ndarray, np.ndarray, Sample], float]
    ) -> np.ndarray:
        """`measure` gets an image's pixels, one of its boxes and the image. Each image is decoded once."""

        def of_image(row: int) -> list[float]:
            pixels = samples[row].pixels()
            return [measure(pixels, box, samples[row]) for box in self.xyxyn[self.image == row]]

        return np.concatenate([[], *in_threads(of_image, np.unique(self.image))])

    def distinctness(self, samples: Sequence[Sample]) -> np.ndarray:
        return self.measured(samples, lambda pixels, box, _: distinctness(pixels, box.clip(0, 1)))

    def decoys(self, samples: Sequence[Sample], count: int) -> "Boxes":
        """Boxes of one image laid on another, where it has no label: they lie where objects do, and hold none."""
        random = np.random.default_rng(0)
        donors, hosts = random.integers(len(self), size=(2, 6 * count))
        moved = self[hosts].at(self.xyxyn[donors].clip(0, 1))
        # Where objects are large, or always in one place, few of those are free. Smaller ones lie anywhere.
        anywhere = np.arange(len(hosts)) >= 3 * count
        anywhere[::5] = True
        sides = to_xywh(moved.xyxyn[anywhere])[:, 2:] * random.uniform(0.2, 1, (anywhere.sum(), 1))
        low = random.random(sides.shape) * (1 - sides)
        moved.xyxyn[anywhere] = np.hstack([low, low + sides])
        return moved[np.flatnonzero(moved.share_with_labels(samples) < _FREE_SHARE)[:count]]

    def share_with_labels(self, samples: Sequence[Sample]) -> np.ndarray:
        """The most that each box has in common with a label of its image, as a share of the smaller of the two."""
        shares = np.zeros(len(self))
        for row, (box, image) in enumerate(zip(self.xyxyn[:, None], self.image, strict=True)):
            labels = corners(samples[image].boxes)
            shares[row] = (intersections(box, labels) / np.minimum(areas(box), areas(labels)).clip(1e-9)).max(initial=0)
        return shares


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many, evenly from first to last. Not every n-th, which could miss a fault of every other frame."""
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + np.random.default_rng(0).random(most)) * len(rows) / most).astype(int)]


def _judged(sample: Sample, classes: Sequence[str]) -> list[Box]:
    boxes = [box for box in sample.boxes_as_written if not box.crowd and box.label in classes and box.weight > 0.5]
    xyxyn = corners(boxes)
    large = ((xyxyn[:, 2:] - xyxyn[:, :2]) * (sample.facts.width, sample.facts.height)).min(axis=1) >= _MIN_SIDE_PX
    large &= (np.abs(xyxyn) < _FAR_OUTSIDE).all(axis=1)
    large &= lie_in(xyxyn, sample.parts, sample) if is_glimpsed(sample) else True
    return [boxes[row] for row in np.argsort(-areas(xyxyn), kind="stable") if large[row]][:MOST_AN_IMAGE]
