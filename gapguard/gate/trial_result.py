"""What a trial finds. It imports no model."""

from dataclasses import dataclass
from typing import Literal

from gapguard.measures.values import Interval

Outcome = Literal["harm", "clear", "inconclusive"]


@dataclass(frozen=True)
class Smoothed:
    """The change in F1 with detections counted over a range of confidences, which is steadier."""

    delta: float
    interval: Interval


@dataclass(frozen=True)
class Comparison:
    """F1 at confidence 0.5 on RW val, averaged over seeds. The outcome follows from `smoothed`."""

    f1_baseline: float
    f1_candidate: float
    delta: float
    interval: Interval
    outcome: Outcome
    smoothed: Smoothed


@dataclass(frozen=True)
class Cure:
    real_share: float
    f1: float  # the candidate's at that share


@dataclass(frozen=True)
class Amount(Comparison):
    """Both sides with the share of RW that the `train` settings give them."""

    real_shares: tuple[float, float]  # the baseline's and the candidate's
    cure: Cure | None


@dataclass(frozen=True)
class Control:
    """What a loss is put down to. `f1` is the candidate's once its amount is cured."""

    f1: float | None
    cause: Literal["content", "amount", "removal"]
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
    real_share: float  # on each side that has VW data
    amount: Amount | None
    sources: dict[str, Comparison]  # each alone, where the whole was not clear
