"""Small objects: networks learn from windows of a frame, and see a whole frame as tiles, all at model.imgsz's scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

import numpy as np

from gapguard.data.dataset import Box, Part, Sample, corners
from gapguard.data.detections import MOST_DETECTIONS, Detections
from gapguard.measures.boxes import areas, intersections, iou
from gapguard.results import digest, seed_from

MIN_VISIBLE_SHARE = 0.25  # of an object, to learn from it

_EMPTY_EVERY = 3  # one window in so many lies anywhere, and so is mostly empty
_OVERLAP = 0.2  # of a window, by which a tile reaches beyond what it answers for
_ROOM_PX = 1  # between a box and its tile's edge, or the object may go on beyond it
_SAME_IOU = 0.4
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False, kw_only=True)
class Window(Sample):
    """A part of a frame, as an image of its own."""

    frame: Sample = field(repr=False)
    part: Part
    side: int  # its longer one, as networks see it

    def pixels(self) -> np.ndarray:
        return self.within(_pixels_of(self.frame))

    def within(self, frame: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.part
        return frame[top:bottom, left:right].copy()


@lru_cache(4)
def _pixels_of(frame: Sample) -> np.ndarray:
    """Its windows mostly come one after another."""
    return frame.pixels()


@dataclass(frozen=True)
class Cutter:
    imgsz: int  # a frame's longer side, as networks see it
    window: int

    def span(self, frame: Sample) -> int:
        """A window's side, in the frame's own pixels."""
        return max(round(self.window * max(_size(frame)) / self.imgsz), 1)

    def around(self, frame: Sample, xyxyn: np.ndarray | None, random: np.random.Generator) -> Part:
        """A window that holds the box somewhere in it, or that lies anywhere."""
        size = np.array(_size(frame))
        sides, share = np.minimum(self.span(frame), size), random.random(2)
        if xyxyn is None:
            start = share * (size - sides)
        else:
            low, high = xyxyn.reshape(2, 2) * size
            start = high - sides + (0.1 + 0.8 * share) * (sides - high + low)
        start = start.round().astype(int).clip(0, size - sides)
        left, top, right, bottom = np.hstack([start, start + sides]).tolist()
        return left, top, right, bottom

    def lessons(self, frame: Sample, most: int) -> list[Window]:
        """Windows to learn from: around objects that no earlier one holds, and between those, anywhere."""
        if is_glimpsed(frame):
            return [self.cut(frame, part) for part in frame.parts]
        random, parts = np.random.default_rng(seed_from(frame.lot, "windows")), list[Part]()
        waiting, turn = random.permutation(corners(frame.objects)), int(random.integers(_EMPTY_EVERY))
        while len(parts) < most and (len(waiting) or len(parts) < _EMPTY_EVERY):
            is_empty = not len(waiting) or (turn + len(parts)) % _EMPTY_EVERY == 0
            parts.append(self.around(frame, None if is_empty else waiting[0], random))
            waiting = waiting[not is_empty :]
            waiting = waiting[~lie_in(waiting, parts[-1:], frame)]
        return [self.cut(frame, part) for part in dict.fromkeys(parts)]

    def tiles(self, frame: Sample, windows_a_side: int) -> list[Window]:
        """They overlap, and cover the frame or its `parts`."""
        if is_glimpsed(frame):
            return [self.cut(frame, part) for part in frame.parts]
        longest, overlap = windows_a_side * self.span(frame), 2 * round(_OVERLAP * self.span(frame))
        spans = []
        for side in _size(frame):
            count = max(math.ceil((side - overlap) / (longest - overlap)), 1)
            length = min(side, longest if windows_a_side == 1 else math.ceil((side - overlap) / count) + overlap)
            spans.append(
                [(start, start + length) for start in np.linspace(0, side - length, count, dtype=int).tolist()]
            )
        return [self.cut(frame, (left, top, right, bottom)) for (left, right), (top, bottom) in product(*spans)]

    def joined(self, tiles: Sequence[Window], found: Sequence[Detections]) -> Detections:
        """Of one frame. An object near a tile's edge is left to the tile that has more of its surroundings."""
        frame = tiles[0].frame
        size, parts = np.tile(_size(frame), 2), np.array([tile.part for tile in tiles])
        tile = np.repeat(np.arange(len(tiles)), list(map(len, found)))
        rows = np.vstack([each.rows for each in found])
        best = np.argsort(-rows[:, 4], kind="stable")[: 2 * MOST_DETECTIONS]
        rows, tile = rows[best], tile[best]
        xyxy = np.tile(parts[tile, :2], 2) + rows[:, :4] * np.tile(parts[tile, 2:] - parts[tile, :2], 2)
        rows[:, :4], centres = xyxy / size, (xyxy[:, None, :2] + xyxy[:, None, 2:]) / 2
        depth = np.minimum(centres - parts[:, :2], parts[:, 2:] - centres).min(axis=2)
        enough = np.minimum(depth.max(axis=1, initial=0), _OVERLAP * self.span(frame)) / 2
        room = np.minimum(xyxy[:, None, :2] - parts[:, :2], parts[:, 2:] - xyxy[:, None, 2:]).min(axis=2)
        own = np.arange(len(rows)), tile
        is_cut_off = (room[own] < _ROOM_PX) & (room.max(axis=1, initial=0) > _ROOM_PX)
        order = np.flatnonzero((depth[own] >= enough) & ~is_cut_off)
        shared = order[(depth[order] > 0).sum(axis=1) > 1]
        boxes, label, tile = rows[shared, :4], rows[shared, 5], tile[shared]
        same = (iou(boxes, boxes) >= _SAME_IOU) & (label[:, None] == label) & (tile[:, None] != tile)
        return Detections.of(rows[order[~np.isin(order, shared[np.tril(same, -1).any(axis=1)])]])

    def cut(self, frame: Sample, part: Part) -> Window:
        start, sides = np.array(part[:2]), np.subtract(part[2:], part[:2])
        placed = ((corners(frame.boxes).reshape(-1, 2, 2) * _size(frame) - start) / sides).reshape(-1, 4)
        shown = placed.clip(0, 1)
        boxes = tuple(
            Box(frame.boxes[row].label, tuple(shown[row].tolist()), frame.boxes[row].weight, frame.boxes[row].crowd)
            for row in np.flatnonzero(areas(shown) >= MIN_VISIBLE_SHARE * areas(placed))
        )
        md5, facts = digest(frame.md5, part), frame.facts.of_a_part(*sides.tolist())
        side = round(int(sides.max()) * self.window / self.span(frame))
        named = (
            frame.name,
            frame.file,
            frame.path,
            md5,
            facts,
            boxes,
            boxes,
            frame.annotation,
            frame.split,
            frame.source,
        )
        return Window(*named, twin=frame.twin and digest(frame.twin, part), frame=frame, part=part, side=max(side, 1))


def whole(frame: Sample) -> Part:
    return 0, 0, frame.facts.width, frame.facts.height


def is_glimpsed(frame: Sample) -> bool:
    return bool(frame.parts) and frame.parts != (whole(frame),)


def lie_in(xyxyn: np.ndarray, parts: Sequence[Part], frame: Sample) -> np.ndarray:
    """Whether each box lies in one of the parts, as far as it lies in the frame."""
    xyxy = xyxyn.clip(0, 1) * np.tile(_size(frame), 2)
    return intersections(xyxy, np.array(parts)).max(axis=1) >= _NEARLY_ALL * areas(xyxy)


def _size(frame: Sample) -> tuple[int, int]:
    return frame.facts.width, frame.facts.height
