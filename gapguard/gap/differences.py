"""How a release differs: what pulls BCE down, what is not covered, and what changed."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gapguard.data.dataset import Sample, has_objects
from gapguard.data.release import Release
from gapguard.features.latents import Embedding
from gapguard.gap.gauge import box_geometry
from gapguard.gap.result import NOTABLE_DRIFT, Differences, Pull, Shift
from gapguard.gap.trend import ADDED, KEPT, REAL
from gapguard.measures import bce, neighbours
from gapguard.measures.boxes import drift

_MOST_LISTED = 12
_NOTABLE_RATIO = 1.25
_MIN_VALUES = 8

_BOX_PROPERTIES = {
    "size": "box size",
    "aspect": "box aspect",
    "x": "box position across",
    "y": "box position down",
    "count": "boxes an image",
}


def differences_of(members: Sequence[Sequence[Sample]], release: Release, roles: Sequence[Embedding]) -> Differences:
    """`members` are the images that `roles` has the vectors of."""
    real = members[REAL]
    whole = roles[REAL].bce_sums + roles[KEPT].bce_sums + roles[ADDED].bce_sums
    effects = list(zip(members[ADDED], bce.leave_one_out(roles[ADDED].vectors, whole).tolist(), strict=True))
    return Differences(
        images=_pulls(effects, lambda sample: [sample.file]),
        folders=_pulls(effects, lambda sample: [posixpath.dirname(sample.file)]),
        classes=_pulls(effects, lambda sample: {box.label for box in sample.objects}),
        uncovered_real=_uncovered(real, roles),
        shifts=_shifts(real, release.before, release.changed),
    )


def _pulls(effects: Sequence[tuple[Sample, float]], names_of: Callable[[Sample], Iterable[str]]) -> list[Pull]:
    by_name = defaultdict(list)
    for sample, effect in effects:
        for name in names_of(sample):
            by_name[name].append(effect)
    pulls = (Pull(name, len(values), sum(values)) for name, values in by_name.items() if sum(values) < 0)
    return sorted(pulls, key=lambda pull: (pull.effect, pull.name))[:_MOST_LISTED]


def _uncovered(real: Sequence[Sample], roles: Sequence[Embedding]) -> list[str]:
    synthetic = np.concatenate([roles[KEPT].vectors, roles[ADDED].vectors])
    if not neighbours.can_compare(synthetic, roles[REAL].vectors):
        return []
    remoteness = neighbours.remoteness(synthetic, roles[REAL].vectors)
    return [real[row].file for row in np.argsort(-remoteness, kind="stable") if remoteness[row] > 1]


def _properties(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    pixels = {
        name: np.array([getattr(sample.facts, name) for sample in samples])
        for name in ("brightness", "contrast", "sharpness")
    }
    return pixels | {_BOX_PROPERTIES[name]: values for name, values in box_geometry(samples).items()}


def _shifts(real: Sequence[Sample], accepted: Sequence[Sample], changed: Sequence[Sample]) -> list[Shift]:
    in_real, before, after = map(_properties, (real, accepted, changed))
    if not has_objects(real):  # it is unlabelled, and not empty
        in_real |= {name: np.empty(0) for name in _BOX_PROPERTIES.values()}
    shifts = []
    for name in before:
        distance = drift(after[name], before[name]).mean
        if distance is not None:
            old, new = float(np.median(before[name])), float(np.median(after[name]))
            enough = min(len(before[name]), len(after[name])) >= _MIN_VALUES
            notable = enough and distance >= NOTABLE_DRIFT and max(old, new) > _NOTABLE_RATIO * min(old, new)
            real_median = float(np.median(in_real[name])) if len(in_real[name]) else None
            shifts.append(Shift(name, real_median, old, new, distance, notable))
    return shifts
