"""What a renderer controls, measured on a set of frames, and how two sets differ in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gapguard.cache import code_digest
from gapguard.data.dataset import Sample, box_sides, corners, in_content_order
from gapguard.data.images import fit
from gapguard.features.backbone import Backbone
from gapguard.features.looks import looks_of
from gapguard.gap.result import FACTOR_OF, LIKENESS, VARIETIES, Factor
from gapguard.measures import camera
from gapguard.measures.boxes import areas, centres, drift, intersections
from gapguard.progress import in_threads
from gapguard.results import digest, seed_from

_LOOKS_A_FRAME, _BACKGROUNDS_A_FRAME, _PLACES_TO_TRY = 3, 2, 24
_BACKGROUND_SIDE = 0.3  # of what networks see at once
_OVERLAP = 0.1  # of a box, from which it counts as overlapped
_COUNTED = ("number", "overlap", "share")  # their median says little
_BY_CLASS, _MIN_OF_A_CLASS = ("size", "aspect"), 8
_KOLMOGOROV = 1.36  # at 5%. A false alarm costs only a trial
_LEAST_DRIFT = 0.2
_LESS_VARIED = 0.9


class Ruler(NamedTuple):
    """The longer sides at which all frames are measured."""

    rendered: int  # for sizes
    seen: int  # for the pixels' numbers. Networks see no finer detail

    @classmethod
    def of(cls, renders: Sequence[Sample], imgsz: int) -> "Ruler":
        side = round(float(np.median([max(each.facts.width, each.facts.height) for each in renders] or [imgsz])))
        return cls(side, min(side, 2 * imgsz))


class Trait(NamedTuple):
    name: str
    label: str | None = None  # the class that it is of


def typical(name: str, values: np.ndarray) -> float:
    return float(np.mean(values) if name in _COUNTED else np.median(values))


@dataclass(frozen=True)
class Difference:
    trait: Trait
    ours: np.ndarray
    theirs: np.ndarray

    @property
    def factor(self) -> Factor:
        return FACTOR_OF[self.trait.name]

    @property
    def typical(self) -> tuple[float, float]:
        return typical(self.trait.name, self.ours), typical(self.trait.name, self.theirs)

    @cached_property
    def drift(self) -> float:
        return drift(self.ours, self.theirs).mean or 0.0

    @property
    def clearness(self) -> float:
        """Above 1, the two differ by more than chance, and by enough to try."""
        if self.trait.name in VARIETIES and np.median(self.ours) >= _LESS_VARIED * np.median(self.theirs):
            return 0.0
        return self.drift / max(_KOLMOGOROV * np.sqrt(1 / len(self.ours) + 1 / len(self.theirs)), _LEAST_DRIFT)


class _Looks(NamedTuple):
    vectors: np.ndarray  # of unit length
    frames: np.ndarray


class Survey:
    def __init__(self, samples: Sequence[Sample], ruler: Ruler, backbone: Backbone) -> None:
        self.samples, self.ruler, self._backbone = in_content_order(samples), ruler, backbone
        self.labels = np.array([box.label for sample in self.samples for box in sample.objects], object)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """By trait: one for each frame, or for each object."""
        objects, backgrounds = self._looks
        varieties = dict(zip(VARIETIES, map(_variety, (objects, backgrounds)), strict=True))
        return self._of_boxes() | self._of_pixels() | varieties

    def of(self, trait: Trait) -> np.ndarray:
        if trait.name == "share":
            return 100.0 * (self.labels == trait.label)
        return self.values[trait.name][self.labels == trait.label] if trait.label else self.values[trait.name]

    def differences(self, reference: "Survey") -> list[Difference]:
        """In every trait that both have values of."""
        classes = sorted({*self.labels, *reference.labels})
        traits = [Trait(name) for name in self.values] + [Trait("share", label) for label in classes if classes[1:]]
        for label in classes:
            if min((each.labels == label).sum() for each in (self, reference)) >= _MIN_OF_A_CLASS:
                traits = [Trait(name, label) for name in _BY_CLASS] + traits
        found = (Difference(trait, self.of(trait), reference.of(trait)) for trait in traits)
        return [each for each in found if len(each.ours) and len(each.theirs)]

    def likeness(self, reference: "Survey") -> list[Difference]:
        """How far each background of the reference is from the nearest of ours, and from the nearest of its own."""
        ours, theirs = self._looks[1], reference._looks[1]
        if len(set(theirs.frames)) < 2 or not len(ours.vectors):
            return []
        to_ours = 100 * cdist(theirs.vectors, ours.vectors[: len(theirs.vectors)]).min(axis=1)
        return [Difference(Trait(LIKENESS), to_ours, np.nanmin(_distances(theirs), axis=1))]

    def _of_boxes(self) -> dict[str, np.ndarray]:
        width, height = box_sides(self.samples).T * self.ruler.rendered
        boxes = [corners(sample.objects) for sample in self.samples]
        across, down = 100 * centres(np.vstack([np.empty((0, 4)), *boxes])).T
        return {
            "size": np.sqrt(width * height),
            "aspect": width / height,
            "place across": across,
            "place down": down,
            "number": np.array([len(each) for each in boxes if len(self.labels)]),
            "overlap": 100.0 * np.concatenate([np.empty(0), *map(overlapped, boxes)]),
        }

    def _of_pixels(self) -> dict[str, np.ndarray]:
        def numbers(sample: Sample) -> list[float]:
            pixels = fit(sample.pixels(), self.ruler.seen)
            return [measure(pixels) for measure in camera.NUMBERS.values()]

        def measured() -> dict[str, np.ndarray]:
            return {"rows": np.reshape(list(in_threads(numbers, self.samples)), (-1, len(camera.NUMBERS)))}

        key = digest("camera", [sample.md5 for sample in self.samples], self.ruler.seen, code_digest())
        return dict(zip(camera.NUMBERS, self._backbone.cache.fetch(key, measured)["rows"].T, strict=True))

    @cached_property
    def _looks(self) -> list[_Looks]:
        """Of objects, and of backgrounds."""
        side = _BACKGROUND_SIDE / self._backbone.zoom
        looks = []
        for boxes in (map(_some_objects, self.samples), (_beside_objects(each, side) for each in self.samples)):
            places = list(zip(self.samples, boxes, strict=True))
            vectors, _ = looks_of(places, self._backbone)
            frames = np.repeat(np.arange(len(places)), [len(each) for _, each in places])
            looks.append(_Looks(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9), frames))
        return looks


def clearest(differences: Sequence[Difference]) -> list[Difference]:
    """One for each factor, in the factors' order."""
    by_factor = {each.factor: each for each in sorted(differences, key=lambda each: -each.clearness)[::-1]}
    return [by_factor[factor] for factor in dict.fromkeys(FACTOR_OF.values()) if factor in by_factor]


def overlapped(xyxyn: np.ndarray) -> np.ndarray:
    shared = intersections(xyxyn, xyxyn) * (1 - np.eye(len(xyxyn)))
    return shared.max(axis=1, initial=0) > _OVERLAP * areas(xyxyn)


def _some_objects(sample: Sample) -> np.ndarray:
    """Whatever the order in their file."""
    boxes = np.unique(corners(sample.objects).round(4), axis=0)
    return np.random.default_rng(seed_from(sample.md5)).permutation(boxes[areas(boxes) > 0])[:_LOOKS_A_FRAME]


def _beside_objects(sample: Sample, side: float) -> np.ndarray:
    size = np.array([sample.facts.width, sample.facts.height])
    sides = np.minimum(side * size.max() / size, 1)
    starts = np.random.default_rng(seed_from(sample.md5)).random((_PLACES_TO_TRY, 2)) * (1 - sides)
    places = np.hstack([starts, starts + sides])
    covered = intersections(places, corners(sample.boxes)).sum(axis=1).round(4)
    return places[np.argsort(covered, kind="stable")[:_BACKGROUNDS_A_FRAME]]


def _distances(looks: _Looks) -> np.ndarray:
    """NaN within a frame."""
    return np.where(looks.frames[:, None] == looks.frames, np.nan, 100 * cdist(looks.vectors, looks.vectors))


def _variety(looks: _Looks) -> np.ndarray:
    return np.nanmean(_distances(looks), axis=1) if len(set(looks.frames)) > 1 else np.empty(0)
