"""How a release differs: what pulls BCE down, what is not covered, and what changed."""

import heapq
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gapguard.data.dataset import Sample
from gapguard.data.release import Release
from gapguard.features.backbone import Backbone
from gapguard.features.latents import Embedding
from gapguard.gap.factors import Difference, Ruler, Survey, clearest, typical
from gapguard.gap.result import NOTABLE_DRIFT, Differences, Pull, Shift
from gapguard.gap.trend import ADDED, KEPT, REAL
from gapguard.measures import bce, neighbours

_MOST_LISTED = 12
_NOTABLE_RATIO = 1.25
_MIN_VALUES = 8
_FRAMES_SURVEYED = 48


def differences_of(
    members: Sequence[Sequence[Sample]], release: Release, roles: Sequence[Embedding], backbone: Backbone
) -> Differences:
    """`members` are the images that `roles` has the vectors of."""
    real = members[REAL]
    whole = roles[REAL].bce_sums + roles[KEPT].bce_sums + roles[ADDED].bce_sums
    effects = list(zip(members[ADDED], bce.leave_one_out(roles[ADDED].vectors, whole).tolist(), strict=True))
    return Differences(
        images=_pulls(effects, lambda sample: [sample.file]),
        folders=_pulls(effects, lambda sample: [posixpath.dirname(sample.file)]),
        classes=_pulls(effects, lambda sample: {box.label for box in sample.objects}),
        uncovered_real=_uncovered(real, roles),
        shifts=_shifts([real, release.before, [*members[ADDED], *release.relabelled]], backbone),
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


def _shifts(sides: Sequence[Sequence[Sample]], backbone: Backbone) -> list[Shift]:
    """From real data, the accepted data and the release."""
    if not sides[1] or not sides[2]:
        return []
    sides = [heapq.nsmallest(_FRAMES_SURVEYED, each, key=lambda sample: sample.md5) for each in sides]
    ruler = Ruler.of(sides[1], backbone.identity.imgsz)
    real, before, after = (Survey(each, ruler, backbone) for each in sides)
    differences = after.differences(before)
    notable = clearest(list(filter(_is_notable, differences)))
    shifts = []
    for each in ({each.factor: each for each in (*clearest(differences), *notable)}).values():
        (name, label), (release, accepted), in_real = each.trait, each.typical, real.of(each.trait)
        usual = typical(name, in_real) if len(in_real) else None
        shifts.append(Shift(each.factor, name, label, usual, accepted, release, each.drift, _is_notable(each)))
    return shifts


def _is_notable(difference: Difference) -> bool:
    sides = difference.ours, difference.theirs
    less, more = sorted(difference.typical)
    is_clear = min(map(len, sides)) >= _MIN_VALUES and difference.drift >= NOTABLE_DRIFT
    return is_clear and more > _NOTABLE_RATIO * less
