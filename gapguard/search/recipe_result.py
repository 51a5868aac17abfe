"""What `recipe` finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from gapguard.data.dataset import Box, Sample
from gapguard.measures.values import Interval
from gapguard.results import NOT_IN_JSON
from gapguard.training.mixture import Mixture

if TYPE_CHECKING:
    from gapguard.features.backbone import ModelIdentity


@dataclass(frozen=True)
class Gain:
    delta: float
    interval: Interval


@dataclass(frozen=True)
class Confirmed:
    """On train.engine, with fresh seeds. Gains are over real data alone, or else over all sources alike."""

    recipe: Mixture
    f1: float | None  # on the real val split, which chose it
    test_f1: float | None
    gain: Gain | None
    test_gain: Gain | None


@dataclass(frozen=True)
class Tried:
    recipe: Mixture
    f1_by_seed: list[float]  # smoothed; a recipe that left the search early has fewer

    @property
    def f1(self) -> float:
        return sum(self.f1_by_seed) / len(self.f1_by_seed)


@dataclass(frozen=True)
class CurvePoint:
    images: int
    f1: float


@dataclass(frozen=True)
class Worth:
    """In labelled real images."""

    real_images: int | None
    interval: tuple[int, int] | None
    reason: str
    curve: list[CurvePoint]  # of real data alone
    f1: float | None  # the challenger's, on the curve's engine


@dataclass(frozen=True)
class SourceEffect:
    name: str
    images: int
    weight: float  # in the best recipe
    delta: float | None  # the challenger's F1 with the source, less that without it
    interval: Interval | None
    learnable: bool


@dataclass(frozen=True)
class Shortfall:
    """A group of real validation objects that the detector misses, and of which synthetic data has too few."""

    description: str
    label: str
    by: Literal["class", "size", "brightness", "look"]
    objects: int
    missed: float  # the mean over seeds
    real_share: float  # of the real val split's objects
    synthetic_share: float  # of the synthetic data's
    files: list[str]  # real validation images with such a miss
    members: list[tuple[Sample, Box]] = field(repr=False, metadata=NOT_IN_JSON)  # the most typical misses first


@dataclass(frozen=True)
class RecipeResult:
    summary: str
    real_only: Confirmed | None
    best: Confirmed  # the challenger, or what it did not beat
    challenger: Confirmed | None  # the search's winner among the recipes with synthetic data
    gain: Gain | None  # of the best
    worth: Worth
    sources: list[SourceEffect]
    render_next: list[Shortfall]
    search: list[Tried]  # the winner first
    engine: str
    seeds: int
    model: ModelIdentity
    data: dict[str, str]  # the digests of real and synthetic data
    all_alike: Confirmed | None = None  # the recipe to beat, where no real data is trained on
