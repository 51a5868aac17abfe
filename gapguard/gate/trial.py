"""The trial: short trainings of baseline and candidate at one share of RW and paired seeds, scored on RW val."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import Dataset, Sample, median_side
from gapguard.data.release import Release
from gapguard.gate.amount import judge_amount
from gapguard.gate.arena import Arena
from gapguard.gate.rounds import TAIL, Round
from gapguard.gate.trial_result import (
    SHARES,
    Comparison,
    Doubt,
    FewImages,
    NearTheLimit,
    OneScene,
    RareClass,
    SmallBoxes,
    Trial,
    TrialOutcome,
)
from gapguard.scoring.comparison import Change
from gapguard.training.mixture import Mixture
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

_MIN_BOX_PX = 8
_FIRST_RELEASE_SHARE = 0.75
_MIN_VISIBLE_SHARE = 0.1  # a release with less of the draws is also tried oversampled
_STRESS_SHARE = 0.5  # of the VW draws
_CHANGED = "(changed)"


def visible_size(samples: Sequence[Sample]) -> int:
    """The least model.imgsz at which their boxes are well above the trial's limit."""
    return 32 * math.ceil(1.5 * _MIN_BOX_PX / median_side(samples) / 32)


def too_small_to_see(val: Sequence[Sample], imgsz: int) -> SmallBoxes | None:
    side = imgsz * median_side(val)
    return SmallBoxes(side, visible_size(val)) if side < _MIN_BOX_PX else None


def images_needed(change: Change, val_images: int, max_drop: float) -> int | None:
    """The size of RW val at which a change like this one would be decided, if any size would do."""
    room = -change.delta if change.delta < -max_drop else change.delta + max_drop
    variance = change.seed_variance + change.validation_variance
    if change.groups < 2 or not change.margin(TAIL):
        return None
    # A change that lies at the limit is never decided, so half the limit is the finest that is asked for.
    allowed = variance * (max(room, max_drop / 2) / change.margin(TAIL)) ** 2 - change.seed_variance
    if not 0 < allowed < change.validation_variance:
        return None
    return 10 * math.ceil(val_images * change.validation_variance / allowed / 10)


def run_trial(real: Dataset, release: Release, workspace: Workspace, proposed: Mixture) -> Trial:
    """`proposed` is the recipe that the candidate will be trained with."""
    arena, gate = Arena(real, release.changed, workspace), workspace.params.gate
    share = _real_share(arena, release)
    baseline = arena.recipe("the baseline", release.before, share)
    candidate = arena.recipe("the candidate", release.after, share)
    last = arena.last_round(baseline, candidate, blindness=too_small_to_see(arena.val, arena.imgsz))

    sources = {}
    if last.outcome != "clear" and not last.blindness and len(release.sources) > 1:
        for name in release.sources:
            alone = arena.recipe(f"the baseline with {name}", release.only([name]).after, share)
            own = arena.last_round(baseline, alone, only_for_harm=True, among=len(release.sources))
            sources[name] = replace(own.overall, outcome=own.outcome)
    outcome: TrialOutcome = "harm" if any(each.outcome == "harm" for each in sources.values()) else last.outcome

    goes_on = outcome != "harm" and not last.blindness
    unsure = goes_on and outcome == "inconclusive"
    needed = images_needed(last.smoothed, len(arena.val), gate.max_f1_drop) if unsure else None
    amount = judge_amount(arena, release, proposed) if goes_on else None
    return Trial(
        **vars(replace(last.overall, outcome=outcome)),
        classes=last.classes,
        seeds=last.seeds,
        steps=gate.trial_steps,
        f1_by_seed=last.plain.by_seed.tolist(),
        val_images=len(arena.val),
        val_images_needed=needed,
        blind=last.blindness is not None,
        doubt=last.blindness or (_why_unsure(last, len(arena.val), needed) if unsure else None),
        stress_test=_stress_test(arena, release, baseline, share) if goes_on else None,
        real_share=share,
        amount=amount,
        sources=sources,
    )


def _real_share(arena: Arena, release: Release) -> float:
    """Never much less than RW will really get, or a few VW images beside many RW ones would be blamed too much."""
    own = arena.train.real_share
    if own is None or own == "auto":
        pooled = min(arena.tried.share_of_real(arena.real, side) for side in (release.before, release.after))
        own = max(share for share in SHARES if share <= max(pooled, SHARES[0]))
    # Against RW alone the shares cannot be equal, so a first release gets little enough not to crowd RW out.
    return own if arena.tried.weighed(release.before) else max(own, _FIRST_RELEASE_SHARE)


def _why_unsure(last: Round, val_images: int, needed: int | None) -> Doubt:
    if last.smoothed.groups < 2:
        return OneScene()
    if last.overall.outcome == "clear":
        return RareClass(min(last.classes, key=lambda label: last.classes[label].smoothed.delta))
    return FewImages(val_images, needed) if needed else NearTheLimit(val_images)


def _stress_test(arena: Arena, release: Release, baseline: Recipe, share: float) -> Comparison | None:
    changed, unchanged = arena.tried.weighed(release.changed), arena.tried.weighed(release.unchanged)
    if not changed or not unchanged:
        return None
    share_of_synthetic = changed / (changed + unchanged)
    if share_of_synthetic >= _STRESS_SHARE or (1 - share) * share_of_synthetic >= _MIN_VISIBLE_SHARE:
        return None
    weight = unchanged / len(release.changed) * _STRESS_SHARE / (1 - _STRESS_SHARE)
    mixture = replace(arena.tried, real_share=share, weights={**arena.tried.weights, _CHANGED: weight})
    added = [*release.unchanged, *(replace(sample, source=_CHANGED) for sample in release.changed)]
    return arena.last_round(baseline, mixture.recipe("the stress test", arena.real, added), only_for_harm=True).overall
