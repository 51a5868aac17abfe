"""Where two recipes meet: one engine, paired seeds, and the real images that neither trains on."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import Sample, median_side
from gapguard.data.duplicates import group_images
from gapguard.data.release import Release
from gapguard.data.scale import MIN_BOX_PX, fitting_scale
from gapguard.gate.rounds import ROUNDS, Round, Side, TrialRule
from gapguard.gate.trial_result import Comparison, SmallBoxes
from gapguard.params import ALWAYS_FROZEN
from gapguard.progress import batches
from gapguard.scoring.matching import Matches
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.training.portions import sampled
from gapguard.training.recipe import Recipe
from gapguard.training.team import Team
from gapguard.workspace import Workspace

SYNTHETIC_VIEWS = 2  # a short training draws each synthetic image only a few times


def too_small_to_see(val: Sequence[Sample], imgsz: int) -> SmallBoxes | None:
    side = imgsz * median_side(val)
    return SmallBoxes(side, *fitting_scale(val)) if side < MIN_BOX_PX else None


class Arena:
    def __init__(
        self, team: Team, changed: Sequence[Sample], workspace: Workspace, engine: str, length: float = 1.0
    ) -> None:
        params = workspace.params
        self.real, self.val, self.train, self.gate = team.train, team.val, params.train, params.gate
        self.own, self._is_labelled = Mixture.of(params.train), team.kind != "unlabelled"
        # A source without weight is tried all the same: a later change of parameters could bring it in unjudged.
        unweighted = {sample.source: 1.0 for sample in changed if not self.own.weight_of(sample.source)}
        self.tried = replace(self.own, weights={**self.own.weights, **unweighted})
        self.groups = group_images(self.val, params.data.group_by, params.contract.duplicate_tolerance)
        self._sample = params.model.sample
        self._too_small = too_small_to_see(self.val, params.model.imgsz)
        frozen = self.train.freeze or engine in ALWAYS_FROZEN
        steps = math.ceil(length * self.gate.trial_steps)
        settings = {"engine": engine, "steps": steps, "seed": self.gate.seed, "freeze": frozen}
        self._experiment = Experiment(
            workspace, team.real, self.train.model_copy(update=settings), added_views=SYNTHETIC_VIEWS
        )

    def recipe(self, title: str, synthetic: Sequence[Sample], real_share: float) -> Recipe:
        return replace(self.tried, real_share=real_share).recipe(title, self.real, synthetic)

    def matches(self, recipes: Sequence[Recipe], seeds: int, first: int = 0) -> Sequence[Side]:
        """Of large synthetic data they see a sample, and with each further round of seeds, another."""
        sides = [list[Matches]() for _ in recipes]
        for portion, numbers in enumerate(batches(range(first, first + seeds), ROUNDS[0])):
            seen = sampled(recipes, self._sample, portion)
            if self._is_labelled:
                found = [on_val for [on_val] in self._experiment.matches(seen, numbers, self.val)]
            else:
                found = self._experiment.agreements(seen, numbers, self.val)
            sides = [side + more for side, more in zip(sides, found, strict=True)]
        return sides

    def last_round(
        self, before: Recipe, after: Recipe, only_for_harm: bool = False, among: int = 1, mostly_vw: bool = False
    ) -> Round:
        rule = TrialRule(self.groups, self._experiment.classes, self.gate, among, mostly_vw or not self.real)
        return rule.last_round(lambda seeds: self.matches([before, after], seeds), self._too_small, only_for_harm)

    def judge(
        self, release: Release, real_share: float, only_for_harm: bool = False
    ) -> tuple[Round, dict[str, Comparison], Comparison]:
        """The whole release; each of its sources on top of the baseline, if that was not clear; and the upshot."""
        baseline = self.recipe("the baseline", release.before, real_share)
        candidate = self.recipe("the candidate", release.after, real_share)
        mostly_vw = replace(self.tried, real_share=real_share).is_mostly_synthetic(self.real, release.after)
        last, sources = self.last_round(baseline, candidate, only_for_harm, mostly_vw=mostly_vw), {}
        is_settled = last.outcome == "clear" or (only_for_harm and last.outcome != "harm")
        if not is_settled and not last.blindness and len(release.sources) > 1:
            for name in release.sources:
                alone = self.recipe(f"the baseline with {name}", release.only([name]).after, real_share)
                own = self.last_round(
                    baseline, alone, only_for_harm=True, among=len(release.sources), mostly_vw=mostly_vw
                )
                sources[name] = replace(own.overall, outcome=own.outcome)
        is_harm = any(each.outcome == "harm" for each in sources.values())
        return last, sources, replace(last.overall, outcome="harm" if is_harm else last.outcome)
