"""What `advise` finds, as users get it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from gapguard.measures.values import Interval
from gapguard.results import NOT_IN_JSON
from gapguard.search.recipe_result import Shortfall

if TYPE_CHECKING:
    from gapguard.features.backbone import ModelIdentity

Outcome = Literal["helps", "may help", "only together", "trainer gives it", "no gain"]


@dataclass(frozen=True)
class Compared:
    """A factor in the photographs and in the renders. One of the paper's methods has only its name."""

    factor: str
    property: str | None = None  # the trait in which they differ most
    label: str | None = None  # the class that it is of
    real: float | None = None
    synthetic: float | None = None
    real_range: Interval | None = None  # from the tenth percentile to the ninetieth
    synthetic_range: Interval | None = None
    values: tuple[np.ndarray, ...] = field(
        default=(), repr=False, metadata=NOT_IN_JSON
    )  # the real data's, and the synthetic data's


@dataclass(frozen=True, kw_only=True)
class Advice(Compared):
    advice: str
    outcome: Outcome
    delta: float
    interval: Interval
    map50_delta: float
    seeds: int
    # A photograph, a render and the edited render.
    pictures: list[np.ndarray] = field(repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Combination:
    """With frames and seeds that the search never used."""

    factors: list[str]
    delta: float
    interval: Interval
    f1: tuple[float, float]  # as rendered, and edited
    map50: tuple[float, float]
    advised: bool


@dataclass(frozen=True)
class AdviceResult:
    summary: str
    changes: list[Advice]  # the best first
    gain: Combination
    alike: list[Compared]
    notes: list[str]
    render_next: list[Shortfall]
    real_share: float
    scored_images: int
    model: ModelIdentity
    data: dict[str, str]  # the digests of real data and of the synthetic images that were read
