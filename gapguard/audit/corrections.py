"""The ways in which exporters misplace boxes, each as the move that undoes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from gapguard.audit.boxes import Boxes
from gapguard.audit.result import Kind
from gapguard.data.formats.editing import UNTURNED, Axes
from gapguard.measures.boxes import to_xywh, to_xyxy

# Each takes the centres and sizes, as fractions of the image, and the image's aspect.
Formula = Callable[..., Any]


def _letterbox(x: Any, y: Any, w: Any, h: Any, wider: Any, taller: Any) -> Any:
    return 0.5 + (x - 0.5) * wider, 0.5 + (y - 0.5) * taller, w * wider, h * taller


# Faults that have one exact inverse: the boxes as they should be.
EXACT: dict[str, tuple[Kind, Formula]] = {
    "flip_y": ("y_flipped", lambda x, y, w, h, a: (x, 1 - y, w, h)),
    "flip_x": ("x_flipped", lambda x, y, w, h, a: (1 - x, y, w, h)),
    "flip_both": ("y_flipped", lambda x, y, w, h, a: (1 - x, 1 - y, w, h)),
    "swap_xy": ("xy_swapped", lambda x, y, w, h, a: (y, x, h, w)),
    "swap_xy_pixels": ("xy_swapped", lambda x, y, w, h, a: (y / a, x * a, h / a, w * a)),
    "swap_xy_centres": ("xy_swapped", lambda x, y, w, h, a: (y, x, w, h)),
    "corner_to_centre": ("corner_as_centre", lambda x, y, w, h, a: (x + w / 2, y + h / 2, w, h)),
    "centre_to_corner": ("corner_as_centre", lambda x, y, w, h, a: (x - w / 2, y - h / 2, w, h)),
    # x1 y1 x2 y2 in the place of YOLO's centre and size, and of COCO's corner and size.
    "corners_to_centre_and_size": ("corner_as_size", lambda x, y, w, h, a: ((x + w) / 2, (y + h) / 2, w - x, h - y)),
    "corner_to_size": (
        "corner_as_size",
        lambda x, y, w, h, a: (x / 2 + w / 4, y / 2 + h / 4, 1.5 * w - x, 1.5 * h - y),
    ),
    "remove_letterbox": ("letterbox", lambda x, y, w, h, a: _letterbox(x, y, w, h, (1 / a).clip(1), a.clip(1))),
    "add_letterbox": ("letterbox", lambda x, y, w, h, a: _letterbox(x, y, w, h, a.clip(0, 1), (1 / a).clip(0, 1))),
}

# Faults of some strength: for each value that is fitted, what one unit of it adds to the centre and size.
FITTED: dict[str, tuple[Kind, Formula]] = {
    "shift": ("shifted", lambda x, y, w, h, a: [(w, 0, 0, 0), (0, h, 0, 0)]),
    "offset": ("shifted", lambda x, y, w, h, a: [(1, 0, 0, 0), (0, 1, 0, 0)]),
    "scale": ("tight", lambda x, y, w, h, a: [(0, 0, w, h)]),
    "stretch": ("tight", lambda x, y, w, h, a: [(0, 0, w, 0), (0, 0, 0, h)]),
    "margin": ("tight", lambda x, y, w, h, a: [(0, 0, 1, a)]),
    "extend_left": ("cut_off", lambda x, y, w, h, a: [(-w / 2, 0, w, 0)]),
    "extend_right": ("cut_off", lambda x, y, w, h, a: [(w / 2, 0, w, 0)]),
    "extend_top": ("cut_off", lambda x, y, w, h, a: [(0, -h / 2, 0, h)]),
    "extend_bottom": ("cut_off", lambda x, y, w, h, a: [(0, h / 2, 0, h)]),
    "extend_right_and_bottom": ("cut_off", lambda x, y, w, h, a: [(w / 2, h / 2, w, h)]),
    "rescale": ("resolution", lambda x, y, w, h, a: [(x, y, w, h)]),
    "rescale_axes": ("resolution", lambda x, y, w, h, a: [(x, 0, w, 0), (0, y, 0, h)]),
    "zoom_axes": ("letterbox", lambda x, y, w, h, a: [(x - 0.5, 0, w, 0), (0, y - 0.5, 0, h)]),
}

LAGS = (-3, -2, -1, 1, 2, 3)

_AXES: dict[str, Axes] = {
    "flip_y": ((1, 0), (0, -1)),
    "flip_x": ((-1, 0), (0, 1)),
    "flip_both": ((-1, 0), (0, -1)),
    "swap_xy": ((0, 1), (1, 0)),
    "swap_xy_pixels": ((0, 1), (1, 0)),
}
_SIZES = ("tight", "cut_off")
_DRIFTS, _ONSETS = ("shift", "offset", "scale"), (0.0, 0.4, 0.75)
_ROUND_RATIO = 0.015  # of a resolution to one such as 3 : 2


@dataclass(frozen=True)
class Move:
    """A correction of boxes, by its name in EXACT or FITTED, or "renumber_frames"."""

    name: str
    values: tuple[float, ...] = ()
    onset: float | None = None  # for a drift: it grows from nothing here to its values at the end of the run

    @property
    def kind(self) -> Kind:
        if self.name == "renumber_frames":
            return "frame_lag"
        if self.onset is not None:
            return "drifting"
        kind = (EXACT | FITTED)[self.name][0]
        return "loose" if self.resizes and sum(self.values) < 0 else kind

    @property
    def frames(self) -> int:
        """How many images further on each image's labels belong."""
        return int(self.values[0]) if self.name == "renumber_frames" else 0

    @property
    def axes(self) -> Axes:
        """How it turns a polygon within its box."""
        return _AXES.get(self.name, UNTURNED)

    @property
    def is_distant(self) -> bool:
        """Whether it moves boxes by a rule that a detector cannot have learnt from them."""
        return self.kind in ("frame_lag", "y_flipped", "x_flipped", "xy_swapped", "corner_as_size")

    def lost_sides(self, boxes: Boxes) -> np.ndarray | None:
        """A corner that was written for a size makes a box so large that most exporters clip it."""
        return boxes.at_edge & [False, False, True, True] if self.name == "corner_to_size" else None

    @property
    def resizes(self) -> bool:
        return self.name in FITTED and FITTED[self.name][0] in _SIZES

    def strength(self, boxes: Boxes) -> np.ndarray:
        if self.onset is None:
            return np.ones(len(boxes))
        return ((boxes.progress - self.onset) / (1 - self.onset)).clip(min=0)

    def units(self, boxes: Boxes) -> np.ndarray:
        """Boxes × 4 × values: what one unit of each value adds to a box's centre and size."""
        units = FITTED[self.name][1](*to_xywh(boxes.xyxyn).T, boxes.aspect)
        return np.stack([_columns(unit, len(boxes)) for unit in units], axis=2) * self.strength(boxes)[:, None, None]

    def applied(self, boxes: Boxes) -> Boxes:
        xywh = to_xywh(boxes.xyxyn)
        if self.name in EXACT:
            return boxes.at(to_xyxy(_columns(EXACT[self.name][1](*xywh.T, boxes.aspect), len(boxes))))
        if self.name in FITTED:
            return boxes.at(to_xyxy(xywh + self.units(boxes) @ self.values))
        return replace(boxes, image=boxes.image + self.frames)

    def reversed(self) -> "Move":
        """About the move back, for one that is near."""
        if self.name not in FITTED:
            return self
        adds = self.name in ("shift", "offset", "margin")
        return replace(self, values=tuple(-each if adds else 1 / (1 + each) - 1 for each in self.values)).rounded()

    def rounded(self) -> "Move":
        """Resolutions stand in small whole ratios, so a fit near one is that ratio."""
        values = self.values
        if self.kind == "resolution":
            ratios = (float(Fraction(1 + value).limit_denominator(6)) for value in values)
            values = tuple(
                r - 1 if abs(r - 1 - v) < _ROUND_RATIO * r else v for r, v in zip(ratios, values, strict=True)
            )
        return replace(self, values=tuple(round(float(value), 6) for value in values))


def _columns(values: Sequence[Any], count: int) -> np.ndarray:
    return np.column_stack([np.broadcast_to(each, count) for each in values]).astype(float)


KNOWN = [*map(Move, EXACT), *(Move("renumber_frames", (lag,)) for lag in LAGS)]
UNFITTED = [*map(Move, FITTED), *(Move(name, onset=onset) for name in _DRIFTS for onset in _ONSETS)]
