"""The result of `history`."""

from dataclasses import dataclass
from typing import ClassVar

MIN_CHANGES = 5


@dataclass(frozen=True)
class Entry:
    commit: str
    date: str
    subject: str
    synthetic_images: int
    latent_bce: float | None
    f1: float | None
    verdict: str | None  # None where no check of this data is on record
    comparable: bool  # with the release before: the same real data, model and settings
    transfer: float | None = None


@dataclass(frozen=True)
class Unrecorded:
    """A release that was merged without the pipeline's results."""

    commit: str
    date: str
    subject: str
    position: int  # the number of `releases` before it
    missing: str
    verdict: str | None


@dataclass(frozen=True)
class Calibration:
    """A line from the change in BCE to the change in F1. Errors are mean absolute, leaving one release out."""

    changes: int
    spearman: float
    slope: float
    intercept: float
    error: float
    error_without_bce: float  # of always predicting the mean change
    predicted_f1_change: float  # for the latest release, from the others
    actual_f1_change: float


@dataclass(frozen=True)
class History:
    releases: list[Entry]
    slow_decline: list[str]
    calibration: Calibration | None
    unrecorded: list[Unrecorded]
    changes_needed: ClassVar[int] = MIN_CHANGES  # for a calibration
