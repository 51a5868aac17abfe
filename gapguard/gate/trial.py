"""The trial: short trainings of baseline and candidate by the user's recipe, at one share of real data."""

import math
from dataclasses import replace

from gapguard.data.release import Release
from gapguard.gate.amount import judge_amount
from gapguard.gate.arena import Arena
from gapguard.gate.rounds import TAIL, Round
from gapguard.gate.trial_result import (
    Comparison,
    Doubt,
    FewImages,
    NearTheLimit,
    OneScene,
    RareClass,
    Trial,
)
from gapguard.scoring.comparison import Change
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

_FIRST_RELEASE_SHARE = 0.75
_MIN_VISIBLE_SHARE = 0.1  # a release with less of the draws is also tried oversampled
_STRESS_SHARE = 0.5  # of the synthetic draws
_CHANGED = "(changed)"


def images_needed(change: Change, val_images: int, max_drop: float) -> int | None:
    """The size of the real val split at which a change like this one would be decided, if any size would do."""
    room = -change.delta if change.delta < -max_drop else change.delta + max_drop
    variance = change.seed_variance + change.validation_variance
    if change.groups < 2 or not change.margin(TAIL):
        return None
    # A change that lies at the limit is never decided, so half the limit is the finest that is asked for.
    allowed = variance * (max(room, max_drop / 2) / change.margin(TAIL)) ** 2 - change.seed_variance
    if not 0 < allowed < change.validation_variance:
        return None
    return 10 * math.ceil(val_images * change.validation_variance / allowed / 10)


def run_trial(team: Team, release: Release, workspace: Workspace, proposed: Mixture) -> Trial:
    """`proposed` is the recipe that the candidate will be trained with."""
    gate = workspace.params.gate
    arena = Arena(team, release.changed, workspace, gate.engine or "light")
    share = _real_share(arena, release)
    last, sources, overall = arena.judge(release, share)

    goes_on = overall.outcome != "harm" and not last.blindness
    unsure = goes_on and overall.outcome == "inconclusive"
    needed = images_needed(last.smoothed, len(arena.val), gate.max_f1_drop) if unsure else None
    amount = judge_amount(arena, release, proposed) if goes_on else None
    return Trial(
        **vars(overall),
        classes=last.classes,
        seeds=last.seeds,
        steps=gate.trial_steps,
        f1_by_seed=last.plain.by_seed.tolist(),
        val_images=len(arena.val),
        val_images_needed=needed,
        blind=last.blindness is not None,
        doubt=last.blindness or (_why_unsure(last, len(arena.val), needed) if unsure else None),
        stress_test=_stress_test(arena, release, share) if goes_on else None,
        real_share=share,
        amount=amount,
        sources=sources,
    )


def _real_share(arena: Arena, release: Release) -> float:
    """The lesser that the recipe gives the two sides, so that only their content differs."""
    share = min(arena.tried.share_of_real(arena.real, side) for side in (release.before, release.after))
    # Against real data alone the shares cannot be equal, so a first release gets too little to crowd it out.
    return max(share, _FIRST_RELEASE_SHARE) if arena.real and not arena.tried.weighed(release.before) else share


def _why_unsure(last: Round, val_images: int, needed: int | None) -> Doubt:
    if last.smoothed.groups < 2:
        return OneScene()
    if last.overall.outcome == "clear":
        return RareClass(min(last.classes, key=lambda label: last.classes[label].smoothed.delta))
    return FewImages(val_images, needed) if needed else NearTheLimit(val_images)


def _stress_test(arena: Arena, release: Release, share: float) -> Comparison | None:
    changed, unchanged = arena.tried.weighed(release.changed), arena.tried.weighed(release.unchanged)
    if not changed or not unchanged:
        return None
    share_of_synthetic = changed / (changed + unchanged)
    if share_of_synthetic >= _STRESS_SHARE or (1 - share) * share_of_synthetic >= _MIN_VISIBLE_SHARE:
        return None
    weight = unchanged / len(release.changed) * _STRESS_SHARE / (1 - _STRESS_SHARE)
    mixture = replace(arena.tried, real_share=share, weights={**arena.tried.weights, _CHANGED: weight})
    added = [*release.unchanged, *(replace(sample, source=_CHANGED) for sample in release.changed)]
    baseline = arena.recipe("the baseline", release.before, share)
    return arena.last_round(baseline, mixture.recipe("the stress test", arena.real, added), only_for_harm=True).overall
