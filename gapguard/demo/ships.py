"""Side views of five kinds of ship, drawn on a transparent sprite whose edges are the exact box."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]

_HULLS = [(28, 38, 66), (120, 30, 28), (32, 32, 36), (24, 74, 110), (30, 84, 62), (150, 154, 158)]
_CARGO = [(176, 58, 42), (38, 92, 156), (222, 146, 44), (58, 128, 88), (198, 200, 204), (116, 62, 48)]
_WHITE, _GLASS, _STEEL, _ANTIFOULING = (234, 234, 228), (38, 52, 68), (84, 88, 94), (132, 44, 36)
_OVERSAMPLING = 3


class _Pen:
    """Draws in ship lengths, from the stern at the waterline."""

    def __init__(self, length: int, height: int, random: np.random.Generator) -> None:
        self.image = Image.new("RGBA", (length, height))
        self.random = random
        self._draw = ImageDraw.Draw(self.image)
        self._unit = height / 1.3

    def pick(self, colours: Sequence[Colour]) -> Colour:
        return colours[int(self.random.integers(len(colours)))]

    def polygon(self, colour: Colour, *points: tuple[float, float]) -> None:
        self._draw.polygon([(x * self.image.width, self.image.height - y * self._unit) for x, y in points], colour)

    def block(self, colour: Colour, x: float, y: float, width: float, height: float) -> None:
        self.polygon(colour, (x, y), (x + width, y), (x + width, y + height), (x, y + height))

    def hull(self, colour: Colour, deck: float, sheer: float, rake: float) -> None:
        self.polygon(colour, (0.02, 0), (1 - rake, 0), (1, deck + sheer), (0.84, deck + sheer), (0.8, deck), (0, deck))
        self.polygon(_ANTIFOULING, (0.02, 0), (1 - rake, 0), (1 - rake * 0.85, deck / 5), (0.016, deck / 5))

    def decks(self, x: float, y: float, width: float, height: float, count: int, taper: float) -> float:
        """White decks with rows of windows; returns the height of the roof."""
        for _ in range(count):
            self.block(_WHITE, x, y, width, height)
            for window in np.arange(x + height / 3, x + width - height / 2, height * 0.8):
                self.block(_GLASS, window, y + height * 0.35, height * 0.45, height * 0.35)
            x, y, width = x + taper / 3, y + height, width - taper
        return y

    def mast(self, x: float, y: float, height: float) -> None:
        self.block(_STEEL, x, y, 0.006, height)
        self.block(_STEEL, x - 0.012, y + height * 0.65, 0.03, 0.005)


def _aft_house(pen: _Pen, deck: float) -> None:
    roof = pen.decks(0.09, deck, 0.11, 0.026, int(pen.random.integers(4, 6)), 0.004)
    pen.block(pen.pick(_CARGO), 0.04, deck, 0.04, 0.11)
    pen.mast(0.15, roof, 0.04)


def _container(pen: _Pen) -> None:
    pen.hull(pen.pick(_HULLS), 0.07, 0.02, 0.06)
    for x in np.arange(0.23, 0.84, 0.068):
        for tier in range(pen.random.integers(2, 6)):
            pen.block(pen.pick(_CARGO), x, 0.07 + tier * 0.023, 0.062, 0.021)
    _aft_house(pen, 0.07)


def _tanker(pen: _Pen) -> None:
    pen.hull(pen.pick(_HULLS), 0.075, 0.018, 0.04)
    pen.block((150, 96, 70), 0.22, 0.082, 0.6, 0.008)
    for x in pen.random.uniform(0.3, 0.92, 4):
        pen.mast(x, 0.075, pen.random.uniform(0.03, 0.07))
    _aft_house(pen, 0.075)


def _ferry(pen: _Pen) -> None:
    pen.hull(pen.pick([_WHITE, _HULLS[0], _HULLS[3]]), 0.08, 0.012, 0.1)
    roof = pen.decks(0.04, 0.08, 0.8, 0.036, int(pen.random.integers(2, 5)), 0.08)
    pen.polygon(pen.pick(_CARGO), (0.24, roof), (0.34, roof), (0.3, roof + 0.06), (0.23, roof + 0.06))
    pen.mast(0.56, roof, 0.06)


def _tug(pen: _Pen) -> None:
    pen.hull(pen.pick(_HULLS), 0.11, 0.06, 0.1)
    roof = pen.decks(0.4, 0.11, 0.36, 0.1, 2, 0.12)
    pen.block(pen.pick(_CARGO), 0.29, 0.11, 0.08, 0.2)
    pen.mast(0.55, roof, 0.14)
    for x in np.arange(0.1, 0.8, 0.13):
        pen.block((16, 16, 16), x, 0.045, 0.05, 0.05)


def _sailboat(pen: _Pen) -> None:
    top = pen.random.uniform(0.95, 1.2)
    pen.polygon(_WHITE, (0.1, 0.2), (0.52, 0.2), (0.52, top))
    pen.polygon(pen.pick([_WHITE, *_CARGO[:3]]), (0.57, 0.16), (0.97, 0.15), (0.55, top * 0.9))
    pen.block(_STEEL, 0.525, 0.1, 0.016, top - 0.08)
    pen.decks(0.3, 0.1, 0.3, 0.05, 1, 0)
    pen.hull(pen.pick([_WHITE, _HULLS[0]]), 0.1, 0.015, 0.16)


# How to draw each, and its length beside a cargo ship's.
KINDS: dict[str, tuple[Callable[[_Pen], None], float]] = {
    "container": (_container, 1.0),
    "tanker": (_tanker, 1.0),
    "ferry": (_ferry, 0.9),
    "tug": (_tug, 0.55),
    "sailboat": (_sailboat, 0.35),
}


def draw_ship(kind: str, cargo_length_px: float, heading: float, random: np.random.Generator) -> np.ndarray:
    """RGBA in [0, 1], cropped to the ship. `heading` runs from -1, bow to the left, to 1."""
    draw, relative_length = KINDS[kind]
    length = max(cargo_length_px * relative_length, 12)
    pen = _Pen(round(length * abs(heading) * _OVERSAMPLING), round(length * 1.3 * _OVERSAMPLING), random)
    draw(pen)
    image = pen.image.reduce(_OVERSAMPLING)
    sprite = np.asarray(image.crop(image.getbbox()), np.float32) / 255
    return sprite if heading > 0 else sprite[:, ::-1].copy()
