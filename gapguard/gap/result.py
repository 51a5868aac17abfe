"""How a release differs from other data, as values. It imports no model."""

from dataclasses import dataclass

NOTABLE_DRIFT = 0.4


@dataclass(frozen=True)
class Pull:
    """What an image, or the images of a folder or class one by one, add to the candidate's mean BCE."""

    name: str
    images: int
    effect: float


@dataclass(frozen=True)
class Shift:
    """Medians. `drift` is the Kolmogorov-Smirnov distance from the accepted data to the release."""

    property: str
    real: float | None
    accepted: float
    release: float
    drift: float
    notable: bool


@dataclass(frozen=True)
class Differences:
    """How a release differs from RW and from the accepted data."""

    images: list[Pull]
    folders: list[Pull]
    classes: list[Pull]
    uncovered_real: list[str]  # the least resembled first
    shifts: list[Shift]
