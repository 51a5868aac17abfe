"""What a trial and transfer find. It imports no model."""

from dataclasses import dataclass, field
from typing import Literal

from gapguard.measures.values import Interval
from gapguard.results import NOT_IN_JSON

TrialOutcome = Literal["harm", "clear", "inconclusive"]

MIN_F1 = 0.2  # below it on both sides, a head finds too little for its change to say anything
SHARES = (0.5, 0.75, 0.9)  # of real data in the draws, which are tried as cures


@dataclass(frozen=True)
class Smoothed:
    """The change in F1 with detections counted over a range of confidences, which is steadier."""

    delta: float
    interval: Interval


@dataclass(frozen=True)
class Comparison:
    """F1 at confidence 0.5 on the real val split, averaged over seeds. The outcome follows from `smoothed`."""

    f1_baseline: float
    f1_candidate: float
    delta: float
    interval: Interval
    outcome: TrialOutcome
    smoothed: Smoothed


@dataclass(frozen=True)
class Cure:
    real_share: float
    f1: float  # the candidate's at that share


@dataclass(frozen=True)
class Amount(Comparison):
    """Both sides with the share of real data that the `train` settings give them."""

    real_shares: tuple[float, float]  # the baseline's and the candidate's
    cure: Cure | None


@dataclass(frozen=True)
class SmallBoxes:
    side_px: float  # the median
    imgsz: int  # that would show them
    window: int | None = None


@dataclass(frozen=True)
class WeakBaseline:
    f1: float


@dataclass(frozen=True)
class OneScene:
    pass


@dataclass(frozen=True)
class RareClass:
    label: str


@dataclass(frozen=True)
class FewImages:
    images: int
    needed: int


@dataclass(frozen=True)
class NearTheLimit:
    images: int


Blind = SmallBoxes | WeakBaseline
Doubt = Blind | OneScene | RareClass | FewImages | NearTheLimit  # why a trial is inconclusive


@dataclass(frozen=True)
class Trial(Comparison):
    classes: dict[str, Comparison]
    seeds: int
    steps: int
    f1_by_seed: list[list[float]]  # baseline and candidate
    val_images: int
    val_images_needed: int | None
    blind: bool
    stress_test: Comparison | None
    real_share: float  # on each side that has synthetic data
    amount: Amount | None
    sources: dict[str, Comparison]  # each alone, where the whole was not clear
    doubt: Doubt | None = field(default=None, repr=False, metadata=NOT_IN_JSON)

    @property
    def overall(self) -> Comparison:
        return self


@dataclass(frozen=True)
class Transfer:
    """F1 at confidence 0.5 on all labelled real data but the test split, of heads trained on synthetic data alone."""

    baseline: float
    candidate: float
    delta: float
    interval: Interval
    outcome: TrialOutcome
    smoothed: Smoothed
    classes: dict[str, Comparison]
    sources: dict[str, Comparison]  # each alone on top of the baseline, where the whole does harm
    images: int
    seeds: int
    blind: bool
    f1_by_source: dict[str, float] = field(default_factory=dict)  # of the candidate's sources, if it has several
    can_block: bool = False  # the recipe is mostly synthetic data

    @property
    def overall(self) -> Comparison:
        return Comparison(self.baseline, self.candidate, self.delta, self.interval, self.outcome, self.smoothed)
