"""The trial: short trainings of baseline and candidate at one share of RW and paired seeds, scored on RW val."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapguard.data.dataset import Dataset, Sample
from gapguard.gate.amount import control_of, judge_amount
from gapguard.gate.arena import SHARES, Arena
from gapguard.gate.looks import TAIL, Look
from gapguard.gate.release import Release
from gapguard.gate.trial_result import Comparison, Control, Outcome, Trial
from gapguard.scoring.comparison import Change
from gapguard.training.mixture import Mixture
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

_MIN_BOX_PX = 8
_FIRST_RELEASE_SHARE = 0.75
_MIN_VISIBLE_SHARE = 0.1  # a release with less of the draws is also tried oversampled
_STRESS_SHARE = 0.5  # of the VW draws
_CHANGED = "(changed)"


def _median_side(samples: Sequence[Sample]) -> float:
    """Of their boxes, as a share of the image's longer side."""
    sides = [
        math.sqrt((x2 - x1) * sample.facts.width * (y2 - y1) * sample.facts.height)
        / max(sample.facts.width, sample.facts.height)
        for sample in samples
        for x1, y1, x2, y2 in (box.xyxyn for box in sample.objects)
    ]
    return float(np.median(sides or [1]))


def visible_size(samples: Sequence[Sample]) -> int:
    """The least model.imgsz at which their boxes are well above the trial's limit."""
    return 32 * math.ceil(1.5 * _MIN_BOX_PX / _median_side(samples) / 32)


def too_small_to_see(val: Sequence[Sample], imgsz: int) -> str | None:
    if (side := imgsz * _median_side(val)) >= _MIN_BOX_PX:
        return None
    return f"The trial is blind: the median RW box is {side:.1f} px. Raise model.imgsz to {visible_size(val)}."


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
    look = arena.last_look(baseline, candidate, blindness=too_small_to_see(arena.val, arena.imgsz))

    sources = {}
    if look.outcome != "clear" and not look.blindness and len(release.sources) > 1:
        for name in release.sources:
            alone = arena.recipe(f"the baseline with {name}", release.only([name]).after, share)
            own = arena.last_look(baseline, alone, only_for_harm=True, among=len(release.sources))
            sources[name] = replace(own.overall, outcome=own.outcome)
    outcome: Outcome = "harm" if any(each.outcome == "harm" for each in sources.values()) else look.outcome

    goes_on = outcome != "harm" and not look.blindness
    unsure = goes_on and outcome == "inconclusive"
    needed = images_needed(look.smoothed, len(arena.val), gate.max_f1_drop) if unsure else None
    amount = judge_amount(arena, release, proposed) if goes_on else None
    return Trial(
        **vars(replace(look.overall, outcome=outcome)),
        classes=look.classes,
        seeds=look.seeds,
        steps=gate.trial_steps,
        f1_by_seed=look.plain.by_seed.tolist(),
        val_images=len(arena.val),
        val_images_needed=needed,
        blind=look.blindness is not None,
        advice=look.blindness or (_why_unsure(look, len(arena.val), needed) if unsure else None),
        control=_blame(release) if outcome == "harm" else control_of(amount),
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


def _why_unsure(look: Look, val_images: int, needed: int | None) -> str:
    if look.smoothed.groups < 2:
        return "RW val is too small to tell: its images are one group. Add about 100 images of other scenes."
    if look.overall.outcome == "clear":
        label = min(look.classes, key=lambda label: look.classes[label].smoothed.delta)
        return f"RW val has too few boxes of the class '{label}' to tell. Add images of it."
    if needed:
        return f"RW val is too small to tell: it has {val_images} images, and about {needed} would be enough."
    return (
        f"The change lies near the limit or varies between seeds, so a larger RW val than {val_images} "
        "images would not be enough alone. Raise gate.trial_steps too."
    )


def _blame(release: Release) -> Control:
    if not release.changed:
        return Control(None, "removal", "The removed images were needed. Keep them.")
    keep = ", or keep the images that it removes" if release.removed else ""
    return Control(None, "content", f"Mend what the release shows{keep}. Adding less of it would only hide the harm.")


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
    return arena.last_look(baseline, mixture.recipe("the stress test", arena.real, added), only_for_harm=True).overall
