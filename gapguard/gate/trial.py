"""The trial: short trainings of baseline and candidate at equal steps and paired seeds, scored on RW val."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gapguard.data.dataset import Dataset, Sample
from gapguard.gate.looks import LOOKS, TAIL, Comparison, Look, Side, TrialRule
from gapguard.gate.release import Release
from gapguard.params import ALWAYS_FROZEN
from gapguard.scoring.comparison import Change
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import REAL, Phase, Recipe
from gapguard.workspace import Workspace

Cause = Literal["content", "amount", "both", "removal"]

# Both sides go on from a head trained on RW alone. From scratch, a short training sees each RW image so seldom
# that any large release looks harmful, which a full training does not bear out.
SHARED_START = Phase({REAL: 1}, length=0.5)

_MIN_BOX_PX = 8
_MIN_VISIBLE_SHARE = 0.1  # a release with less of the draws is also tried oversampled
_STRESS_SHARE = 0.5  # of the VW draws


@dataclass(frozen=True)
class Control:
    """The baseline with its accepted VW data repeated up to the candidate's amount."""

    f1: float | None
    cause: Cause
    advice: str


@dataclass(frozen=True)
class Trial(Comparison):
    classes: dict[str, Comparison]
    seeds: int
    steps: int
    f1_by_seed: list[list[float]]  # baseline and candidate
    val_images: int
    val_images_needed: int | None
    blind: bool
    advice: str | None  # why it is inconclusive, and what to change
    control: Control | None
    stress_test: Comparison | None


def too_small_to_see(val: Sequence[Sample], imgsz: int) -> str | None:
    sides = [
        math.sqrt((x2 - x1) * sample.facts.width * (y2 - y1) * sample.facts.height)
        * (imgsz / max(sample.facts.width, sample.facts.height))
        for sample in val
        for x1, y1, x2, y2 in (box.xyxyn for box in sample.objects)
    ]
    if (side := float(np.median(sides))) >= _MIN_BOX_PX:
        return None
    enough = 32 * math.ceil(imgsz * 1.5 * _MIN_BOX_PX / side / 32)
    return f"The trial is blind: the median RW box is {side:.1f} px. Raise model.imgsz to {enough}."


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


def trial_experiment(real: Dataset, workspace: Workspace) -> Experiment:
    gate, train = workspace.params.gate, workspace.params.train
    engine = gate.engine or "cached"
    settings = {"engine": engine, "steps": gate.trial_steps, "seed": gate.seed}
    frozen = train.freeze or engine in ALWAYS_FROZEN
    return Experiment(workspace, real, train.model_copy(update=settings | {"freeze": frozen}))


class TrialRunner:
    """`real` must come without its test split."""

    def __init__(self, real: Dataset, release: Release, val_groups: np.ndarray, workspace: Workspace) -> None:
        self._real, self._val, self._groups = real.split("train"), real.split("val"), val_groups
        self._release, self._gate, self._train = release, workspace.params.gate, workspace.params.train
        self._experiment = trial_experiment(real, workspace)
        self.classes = self._experiment.classes
        self._baseline = Recipe.pooled("the baseline", self._real, release.before, self._train.real_share)
        self._candidate = Recipe.pooled("the candidate", self._real, release.after, self._train.real_share)
        self._rule = TrialRule(val_groups, self.classes, self._gate)

    def run(self) -> Trial:
        look = self._rule.last_look(self._sides, too_small_to_see(self._val, self._experiment.engine.imgsz))
        unsure = look.outcome == "inconclusive" and not look.blindness
        needed = images_needed(look.change, len(self._val), self._gate.max_f1_drop) if unsure else None
        return Trial(
            look.overall.f1_baseline,
            look.overall.f1_candidate,
            look.overall.delta,
            look.overall.interval,
            look.outcome,
            classes=look.classes,
            seeds=look.seeds,
            steps=self._gate.trial_steps,
            f1_by_seed=look.change.by_seed.tolist(),
            val_images=len(self._val),
            val_images_needed=needed,
            blind=look.blindness is not None,
            advice=look.blindness or (self._why_unsure(needed) if unsure else None),
            control=self._control(look) if look.outcome == "harm" else None,
            stress_test=self._stress_test() if look.outcome != "harm" and not look.blindness else None,
        )

    def _sides(self, seeds: int) -> tuple[Side, Side]:
        # One after the other, so that the candidate finds the shared start trained.
        return self._score(self._baseline, seeds), self._score(self._candidate, seeds)

    def _score(self, recipe: Recipe, seeds: int = LOOKS[0]) -> Side:
        [[on_val]] = self._experiment.matches([recipe.after(SHARED_START)], range(seeds), self._val)
        return on_val

    def _why_unsure(self, needed: int | None) -> str:
        if needed:
            return f"RW val is too small to tell: it has {len(self._val)} images, and about {needed} would be enough."
        if self._groups.max() == 0:
            return "RW val is too small to tell: its images are one group. Add about 100 images of other scenes."
        return (
            f"The change lies near the limit or varies between seeds, so a larger RW val than {len(self._val)} "
            "images would not be enough alone. Raise gate.trial_steps too."
        )

    def _control(self, look: Look) -> Control:
        release, drop = self._release, self._gate.max_f1_drop
        mend = "Mend the release, or drop the files that the report lists."
        if not release.changed:
            return Control(None, "removal", "The removed images were needed. Keep them.")
        if self._train.real_share is not None or len(release.before) == len(release.after):
            return Control(None, "content", f"RW's share is the same on both sides, so the content is at fault. {mend}")
        if not release.before:
            advice = "No VW data is accepted yet, so amount and content cannot be told apart. Try train.real_share."
            return Control(None, "both", advice)
        pools = {REAL: (self._real, len(self._real)), "accepted": (release.before, len(release.after))}
        control = self._score(Recipe.weighted("the control", pools))
        harmed = [self.classes.index(label) for label, each in look.classes.items() if each.outcome == "harm"]
        label = None if look.overall.outcome == "harm" else harmed[0]
        baseline, candidate = self._sides(LOOKS[0])
        amount, content = self._rule.change(baseline, control, label), self._rule.change(control, candidate, label)
        same_amount = f"As much accepted VW data gives an F1 of {amount.f1_after:.2f}"
        share = len(self._real) / (len(self._real) + len(release.before))
        keep_share = f"Set train.real_share to {share:.2f}, which keeps RW's share as it is."
        if amount.delta < -drop and content.delta < -drop:
            advice = f"{same_amount}, so both the amount and the content are at fault. {mend} {keep_share}"
            return Control(amount.f1_after, "both", advice)
        if amount.delta < content.delta:
            return Control(amount.f1_after, "amount", f"{same_amount}, so the amount is at fault. {keep_share}")
        return Control(amount.f1_after, "content", f"{same_amount}, so the content is at fault. {mend}")

    def _stress_test(self) -> Comparison | None:
        release = self._release
        if not release.changed or not release.unchanged:
            return None
        real_share = self._train.real_share or len(self._real) / (len(self._real) + len(release.before))
        share_of_synthetic = len(release.changed) / len(release.after)
        if share_of_synthetic >= _STRESS_SHARE or (1 - real_share) * share_of_synthetic >= _MIN_VISIBLE_SHARE:
            return None
        pools = {
            REAL: (self._real, real_share),
            "unchanged": (release.unchanged, (1 - real_share) * (1 - _STRESS_SHARE)),
            "changed": (release.changed, (1 - real_share) * _STRESS_SHARE),
        }
        stressed = self._score(Recipe.weighted("the stress test", pools))
        return self._rule.judge(self._rule.change(self._score(self._baseline), stressed))
