"""The one Dataset type that every reader produces and everything else consumes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gapguard.data.findings import Finding
from gapguard.data.images import ImageFacts, read_rgb
from gapguard.data.inventory import File
from gapguard.data.masks import Mask
from gapguard.results import digest

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Part = tuple[int, int, int, int]  # of an image: its corners, in pixels
ANY_CLASS = "DontCare"  # the label of a region in which every class is ignored

_IS_CROWD = attrgetter("crowd")


class Box(NamedTuple):
    """One object. Corners and outline are fractions of the upright image's width and height."""

    label: str
    xyxyn: tuple[float, float, float, float]
    weight: float = 1.0
    crowd: bool = False  # a region to ignore, such as a crowd in COCO or a difficult object in VOC
    outline: np.ndarray | None = None
    line: int = 0  # in the annotation file, where the format has lines
    mask: Mask | None = None

    @property
    def ignores_all(self) -> bool:
        return self.crowd and self.label == ANY_CLASS


@dataclass(frozen=True, eq=False, slots=True)  # a dict would take as much as all its names
class Sample:
    """One image and its boxes."""

    name: str  # relative to the dataset's folder
    file: str  # as messages show it
    path: Path
    md5: str
    facts: ImageFacts = field(repr=False)
    boxes: tuple[Box, ...]  # clipped to the image, without the empty ones
    boxes_as_written: tuple[Box, ...] = field(repr=False)
    annotation: str | None
    split: Split | None
    source: str = ""  # the dataset, or its first-level subfolder if that is a dataset of its own
    named_split: Split | None = field(default=None, repr=False)  # what its folder's name only hints at
    shapes: str = field(default="", repr=False)  # a digest of its polygons, masks and keypoints
    augmented: bool = field(default=False, repr=False)
    made_from: tuple[str, ...] = field(default=(), repr=False)  # the hashes of the real images in an augmented one
    parts: tuple[Part, ...] = field(default=(), repr=False)  # where networks look, if not everywhere
    twin: str = field(default="", repr=False)  # the hash of the frame whose `lot` it shares, as an edit of it
    known_digest: str = field(default_factory=str, init=False, repr=False)
    known_extents: np.ndarray | None = field(default_factory=lambda: None, init=False, repr=False)

    @property
    def objects(self) -> tuple[Box, ...]:
        """The boxes of single objects. Regions to ignore are neither trained on nor scored."""
        return tuple(box for box in self.boxes if not box.crowd) if any(map(_IS_CROWD, self.boxes)) else self.boxes

    @property
    def lot(self) -> str:
        """Seeds when a training draws it, and in which views."""
        return self.twin or self.md5

    @property
    def digest(self) -> str:
        """Names the pixels and the boxes, whatever the file's name, format or class numbering."""
        if not self.known_digest:
            named = (box for box in self.boxes if not box.ignores_all)  # converters drop the others
            boxes = [(box.label, [round(v, 5) + 0.0 for v in box.xyxyn], box.weight, box.crowd) for box in named]
            object.__setattr__(self, "known_digest", digest(self.md5 + self.twin, sorted(boxes)))
        return self.known_digest

    @property
    def extents(self) -> np.ndarray:
        """For each box as written, the corners around its own mask: NaN if it has none, and 0 if that is empty."""
        if (extents := self.known_extents) is None:
            found = (box.mask.extent() if box.mask and not box.crowd else None for box in self.boxes_as_written)
            extents = np.reshape([np.full(4, np.nan) if each is None else each for each in found], (-1, 4))
            object.__setattr__(self, "known_extents", extents)
        return extents

    def pixels(self) -> np.ndarray:
        return read_rgb(self.path)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images with boxes, class names and splits, and what was found wrong while reading them."""

    name: str
    root: Path
    format: str
    samples: tuple[Sample, ...] = field(repr=False)
    classes: tuple[str, ...]
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    unreadable: dict[str, str] = field(default_factory=dict, repr=False)  # image file: the cause
    orphans: tuple[str, ...] = field(default=(), repr=False)  # annotation files without an image
    augmented: bool = False
    inventory: tuple[File, ...] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def digest(self) -> str:
        return digest(sorted((sample.digest, sample.split or "train") for sample in self.samples))

    def split(self, name: Split) -> tuple[Sample, ...]:
        """The images of one split. Those that belong to none count as training images."""
        return tuple(sample for sample in self.samples if (sample.split or "train") == name)

    def labelled(self, name: Split) -> tuple[Sample, ...]:
        """The split, unless it has no box at all: such images are unlabelled, and no backgrounds."""
        return self.split(name) if has_objects(self.split(name)) else ()

    def with_samples(self, samples: Iterable[Sample]) -> "Dataset":
        return replace(self, samples=tuple(samples))


NO_REAL = Dataset("(no real data)", Path(os.devnull), "images", (), ())


def photographs(real: Dataset) -> tuple[Sample, ...]:
    """The real images that synthetic data is compared with."""
    return real.labelled("train") or real.labelled("val") or real.split("train") or real.split("val")


def training_samples(datasets: Iterable[Dataset]) -> tuple[Sample, ...]:
    return tuple(sample for dataset in datasets for sample in dataset.split("train"))


def by_source(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    sources = defaultdict(list)
    for sample in samples:
        sources[sample.source].append(sample)
    return dict(sorted(sources.items()))


def has_objects(samples: Sequence[Sample]) -> bool:
    return any(sample.objects for sample in samples)


def box_sides(samples: Sequence[Sample]) -> np.ndarray:
    """The width and height of each object, as shares of its image's longer side."""
    sizes = np.reshape([(sample.facts.width, sample.facts.height) for sample in samples], (-1, 2))
    shapes = np.repeat(sizes / sizes.max(axis=1, keepdims=True), [len(sample.objects) for sample in samples], axis=0)
    xyxyn = corners([box for sample in samples for box in sample.objects])
    return (xyxyn[:, 2:] - xyxyn[:, :2]) * shapes


def median_side(samples: Sequence[Sample]) -> float:
    """Of their boxes, as a share of the image's longer side."""
    sides = np.sqrt(box_sides(samples).prod(axis=1)) if has_objects(samples) else np.ones(1)
    return float(np.median(sides))


def in_content_order(samples: Iterable[Sample]) -> list[Sample]:
    """An order that renaming files does not change, for whatever is drawn with a seed."""
    return sorted(samples, key=lambda sample: (sample.md5, sample.digest))


def natural_order(sample: Sample) -> list[tuple[int, str]]:
    """frame_9 comes before frame_10."""
    return [(len(part) * (index % 2), part) for index, part in enumerate(re.split(r"0*(\d+)", sample.name))]


def corners(boxes: Sequence[Box]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(box.xyxyn for box in boxes), np.float64).reshape(-1, 4)
