"""Where two recipes meet: the gate's engine, paired seeds, and RW val."""

from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import Dataset, Sample
from gapguard.data.duplicates import group_images
from gapguard.gate.rounds import Round, Side, TrialRule
from gapguard.gate.trial_result import Blind
from gapguard.params import ALWAYS_FROZEN
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

_SYNTHETIC_VIEWS = 2  # a short training draws each VW image only a few times


class Arena:
    def __init__(self, real: Dataset, changed: Sequence[Sample], workspace: Workspace) -> None:
        params = workspace.params
        self.real, self.val, self.train, self.gate = real.split("train"), real.split("val"), params.train, params.gate
        self.imgsz, self.own = params.model.imgsz, Mixture.of(params.train)
        # A source without weight is tried all the same: a later change of parameters could bring it in unjudged.
        unweighted = {sample.source: 1.0 for sample in changed if not self.own.weight_of(sample.source)}
        # The default's finish on RW would wash out the very harm that is looked for.
        self.tried = replace(Mixture.as_set(params.train), weights={**self.own.weights, **unweighted})
        self._groups = group_images(self.val, params.data.group_by, params.contract.duplicate_tolerance)
        engine = self.gate.engine or "light"
        frozen = self.train.freeze or engine in ALWAYS_FROZEN
        settings = {"engine": engine, "steps": self.gate.trial_steps, "seed": self.gate.seed, "freeze": frozen}
        self._experiment = Experiment(
            workspace, real, self.train.model_copy(update=settings), added_views=_SYNTHETIC_VIEWS
        )

    def recipe(self, title: str, synthetic: Sequence[Sample], real_share: float) -> Recipe:
        return replace(self.tried, real_share=real_share).recipe(title, self.real, synthetic)

    def last_round(
        self, before: Recipe, after: Recipe, blindness: Blind | None = None, only_for_harm: bool = False, among: int = 1
    ) -> Round:
        def sides(seeds: int) -> tuple[Side, Side]:
            [[first], [second]] = self._experiment.matches([before, after], range(seeds), self.val)
            return first, second

        rule = TrialRule(self._groups, self._experiment.classes, self.gate, among)
        return rule.last_round(sides, blindness, only_for_harm)
