"""A recipe as it stands in params.yaml: how RW and the VW sources are mixed, whatever images they hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from gapguard.data.dataset import Sample
from gapguard.params import TrainParams
from gapguard.progress import log
from gapguard.training.recipe import REAL, Phase, Recipe


@dataclass(frozen=True)
class Mixture:
    """Each field is the `train` parameter of that name."""

    real_share: float | None = None
    real_finish: float = 0.0
    weights: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, train: TrainParams) -> "Mixture":
        return cls(train.real_share, train.real_finish, train.weights)

    def weight_of(self, source: str) -> float:
        return self.weights.get(source, self.weights.get(PurePosixPath(source).name, 1.0))

    def weighed(self, added: Sequence[Sample]) -> float:
        """Their number, with each counted by its weight."""
        return sum(self.weight_of(sample.source) for sample in added)

    def share_of_real(self, real: Sequence[Sample], added: Sequence[Sample]) -> float:
        """Of the draws before the finish."""
        rest = self.weighed(added)
        return self.real_share if self.real_share and rest else len(real) / (len(real) + rest)

    def recipe(self, title: str, real: Sequence[Sample], added: Sequence[Sample], length: float = 1.0) -> Recipe:
        pooled = Recipe.pooled(title, real, [sample for sample in added if self.weight_of(sample.source)])
        sizes = {name: self.weight_of(name) * len(each) for name, each in pooled.sources.items() if name != REAL}
        scale = (1 - self.real_share) / sum(sizes.values()) if self.real_share and sizes else 1.0
        weights = {REAL: self.real_share or len(real), **{name: scale * size for name, size in sizes.items()}}
        finish = length * self.real_finish if sizes and real else 0.0
        last = [Phase({REAL: 1.0}, finish)] if finish else []
        return replace(pooled, phases=(Phase(weights, length - finish), *last))

    def unused_weights(self, sources: Collection[str]) -> list[str]:
        return sorted(set(self.weights) - {*sources, *(PurePosixPath(source).name for source in sources)})

    def describe(self, sources: Collection[str] = ()) -> str:
        if sources and not any(map(self.weight_of, sources)):
            return "RW alone"
        mix = f"RW at {self.real_share:.0%}" if self.real_share else "pooled"
        finish = f", then RW alone for the last {self.real_finish:.0%}" if self.real_finish else ""
        weights = (f"{name} ×{weight:g}" if weight else f"no {name}" for name, weight in self.weights.items())
        return "; ".join(filter(None, [mix + finish, ", ".join(weights)]))


def warn_if_below_real_alone(f1: float, real_only_f1: float) -> None:
    if f1 < real_only_f1:
        log.warning(
            f"Adding the VW data scores below RW alone: an F1 of {f1:.3f} against {real_only_f1:.3f}, on one seed. "
            "Run `gapguard recipe` to find a better mix."
        )


def short_names(sources: Collection[str]) -> dict[str, str]:
    """How train.weights names each source: by its folder, or by its whole path where two folders are named alike."""
    folders = [PurePosixPath(source).name for source in sources]
    return {
        source: folder if folder and folders.count(folder) == 1 else source
        for source, folder in zip(sources, folders, strict=True)
    }
