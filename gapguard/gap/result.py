"""How a release differs from other data, as values. It imports no model."""

from dataclasses import dataclass
from typing import Literal

NOTABLE_DRIFT = 0.4

Factor = Literal[
    "size",
    "shape",
    "position",
    "number",
    "overlap",
    "classes",
    "exposure",
    "contrast",
    "colour",
    "sharpness",
    "noise",
    "objects",
    "backgrounds",
]
# The trial's fixed views hardly move an object. The mosaics of a stock trainer put it anywhere, and so take that gain.
GIVEN_BY_TRAINERS = ("position",)
VARIETIES, LIKENESS = ("variety of objects", "variety of backgrounds"), "distance of backgrounds"
# A factor is one thing to change in a renderer, and a trait is one number that shows it.
FACTOR_OF: dict[str, Factor] = {
    "size": "size",
    "aspect": "shape",
    "place across": "position",
    "place down": "position",
    "number": "number",
    "overlap": "overlap",
    "share": "classes",
    "exposure": "exposure",
    "contrast": "contrast",
    "red": "colour",
    "blue": "colour",
    "saturation": "colour",
    "blur": "sharpness",
    "noise": "noise",
    VARIETIES[0]: "objects",
    VARIETIES[1]: "backgrounds",
    LIKENESS: "backgrounds",
}


@dataclass(frozen=True)
class Pull:
    """What an image, or the images of a folder or class one by one, add to the candidate's mean BCE."""

    name: str
    images: int
    effect: float


@dataclass(frozen=True)
class Shift:
    """Typical values. `drift` is the Kolmogorov-Smirnov distance from the accepted data to the release."""

    factor: Factor
    property: str  # the trait in which it differs most
    label: str | None
    real: float | None
    accepted: float
    release: float
    drift: float
    notable: bool


@dataclass(frozen=True)
class Differences:
    """How a release differs from real data and from the accepted data."""

    images: list[Pull]
    folders: list[Pull]
    classes: list[Pull]
    uncovered_real: list[str]  # the least resembled first
    shifts: list[Shift]
