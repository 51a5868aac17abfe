"""A recipe as it stands in params.yaml: how real data and the sources are mixed, whatever images they hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal

from gapguard.data.dataset import Sample
from gapguard.params import TrainParams
from gapguard.progress import log
from gapguard.training.recipe import REAL, Phase, Recipe

# The default. Of five mixes, it gained most over real data alone on the real val splits of the public data.
_LEAST_SHARE, _FINISH = 0.5, 0.25


@dataclass(frozen=True)
class Mixture:
    """Each field is the `train` parameter of that name."""

    real_share: float | Literal["auto"] | None = None
    real_finish: float = 0.0
    weights: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, train: TrainParams) -> "Mixture":
        finish = _FINISH * (train.real_share == "auto") if train.real_finish == "auto" else train.real_finish
        return cls(train.real_share, finish, train.weights)

    @classmethod
    def as_set(cls, train: TrainParams) -> "Mixture":
        """Without the default's share and finish, for comparisons that choose a share of their own."""
        return cls.of(train.model_copy(update={"real_share": None}) if train.real_share == "auto" else train)

    def weight_of(self, source: str) -> float:
        return self.weights.get(source, self.weights.get(PurePosixPath(source).name, 1.0))

    def weighed(self, added: Sequence[Sample]) -> float:
        """Their number, with each counted by its weight."""
        return sum(self.weight_of(sample.source) for sample in added)

    def share_of_real(self, real: Sequence[Sample], added: Sequence[Sample]) -> float:
        """Of the draws before the finish."""
        rest = self.weighed(added)
        share = self._fixed_share(len(real), rest) if real and rest else None
        return len(real) / (len(real) + rest or 1) if share is None else share

    def is_mostly_synthetic(self, real: Sequence[Sample], added: Sequence[Sample]) -> bool:
        return not real or (1 - self.share_of_real(real, added)) * (1 - self.real_finish) > 0.5

    def _fixed_share(self, real: int, rest: float) -> float | None:
        """None where every image counts alike. `auto` never gives a few renders more than their number would."""
        if self.real_share == "auto":
            return _LEAST_SHARE if 0 < real < _LEAST_SHARE * (real + rest) else None
        return self.real_share

    def recipe(self, title: str, real: Sequence[Sample], added: Sequence[Sample], length: float = 1.0) -> Recipe:
        pooled = Recipe.pooled(title, real, [sample for sample in added if self.weight_of(sample.source)])
        sizes = {name: self.weight_of(name) * len(each) for name, each in pooled.sources.items() if name != REAL}
        share = self._fixed_share(len(real), sum(sizes.values())) if real and sizes else None
        scale = 1.0 if share is None else (1 - share) / sum(sizes.values())
        weights = {REAL: len(real) if share is None else share, **{name: scale * size for name, size in sizes.items()}}
        finish = length * self.real_finish if sizes and real else 0.0
        last = [Phase({REAL: 1.0}, finish)] if finish else []
        return replace(pooled, phases=(Phase(weights, length - finish), *last))

    def unused_weights(self, sources: Collection[str]) -> list[str]:
        return sorted(set(self.weights) - {*sources, *(PurePosixPath(source).name for source in sources)})

    def describe(self, sources: Collection[str] = ()) -> str:
        if sources and not any(map(self.weight_of, sources)):
            return "real data alone"
        if self.real_share == "auto":
            mix = f"real at {_LEAST_SHARE:.0%} or more"
        elif self.real_share is None:
            mix = "pooled"
        else:
            mix = f"real at {self.real_share:.0%}" if self.real_share else "synthetic data alone"
        finish = f", then real alone for the last {self.real_finish:.0%}" if self.real_finish else ""
        weights = (f"{name} ×{weight:g}" if weight else f"no {name}" for name, weight in self.weights.items())
        return "; ".join(filter(None, [mix + finish, ", ".join(weights)]))


def warn_if_below_real_alone(f1: float, real_only_f1: float) -> None:
    if f1 < real_only_f1:
        log.warning(
            f"Adding the synthetic data scores below real data alone: an F1 of {f1:.3f} against {real_only_f1:.3f}, "
            "on one seed. Run `gapguard recipe` to find a better mix."
        )


def short_names(sources: Collection[str]) -> dict[str, str]:
    """How train.weights names each source: by its folder, or by its whole path where two folders are named alike."""
    folders = [PurePosixPath(source).name for source in sources]
    return {
        source: folder if folder and folders.count(folder) == 1 else source
        for source, folder in zip(sources, folders, strict=True)
    }
