"""Label faults to inject, each at two strengths. They are written apart from the corrections that undo them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.geometry import clipped


@dataclass(frozen=True)
class Frame:
    """One image of a run, as a fault sees it."""

    run: Sequence[Sample]
    row: int
    progress: float  # through the faulty images, up to 1
    classes: Sequence[str]  # the commonest first
    random: np.random.Generator

    @property
    def boxes(self) -> tuple[Box, ...]:
        return self.run[self.row].objects

    @property
    def aspect(self) -> float:
        return self.run[self.row].facts.width / self.run[self.row].facts.height


Relabel = Callable[[Frame], Sequence[Box]]


def each_box(move: Callable[..., Sequence[float]]) -> Relabel:
    """`move` takes and gives left, top, width and height."""

    def relabel(frame: Frame) -> list[Box]:
        boxes = []
        for box in frame.boxes:
            x1, y1, x2, y2 = box.xyxyn
            left, top, width, height = move(x1, y1, x2 - x1, y2 - y1, frame)
            boxes.append(box._replace(xyxyn=(left, top, left + width, top + height)))
        return boxes

    return relabel


def shifted(by: float) -> Relabel:
    return each_box(lambda x, y, w, h, _: (x + by * w, y + by * h, w, h))


def scaled(by: float) -> Relabel:
    return each_box(lambda x, y, w, h, _: (x - (by - 1) * w / 2, y - (by - 1) * h / 2, by * w, by * h))


def cut_off(by: float) -> Relabel:
    return each_box(lambda x, y, w, h, _: (x, y, w, h * (1 - by)))


def resolution(by: float) -> Relabel:
    return each_box(lambda x, y, w, h, _: (x * by, y * by, w * by, h * by))


def letterboxed(by: Callable[[Frame], float]) -> Relabel:
    return each_box(lambda x, y, w, h, frame: (x, (1 - by(frame)) / 2 + y * by(frame), w, h * by(frame)))


def drifting(to: float) -> Relabel:
    return lambda frame: shifted(to * frame.progress)(frame)


def late(frames: int) -> Relabel:
    return lambda frame: frame.run[min(max(frame.row - frames, 0), len(frame.run) - 1)].objects


def missing(share: float) -> Relabel:
    return lambda frame: [box for box in frame.boxes if frame.random.random() >= share]


def hidden(chance: float) -> Relabel:
    """Each box brings one from another frame with this chance, as if its object stood behind a wall."""

    def relabel(frame: Frame) -> list[Box]:
        boxes = list(frame.boxes)
        others = [box for row in frame.random.integers(len(frame.run), size=30) for box in frame.run[row].objects]
        for _ in range(frame.random.binomial(len(boxes), chance)):
            boxes += [other for other in others if not any(_touch(other, box) for box in boxes)][:1]
        return boxes

    return relabel


def _touch(first: Box, second: Box) -> bool:
    return bool((np.minimum(first.xyxyn[2:], second.xyxyn[2:]) > np.maximum(first.xyxyn[:2], second.xyxyn[:2])).all())


def merged(frame: Frame) -> list[Box]:
    """One box for each class."""
    by_class = {box.label: corners([each for each in frame.boxes if each.label == box.label]) for box in frame.boxes}
    return [Box(label, (*each[:, :2].min(axis=0), *each[:, 2:].max(axis=0))) for label, each in by_class.items()]


def by_mesh(frame: Frame) -> list[Box]:
    """An upper part, and two lower ones."""
    boxes = []
    for box in frame.boxes:
        (x, y), (low, high) = frame.random.uniform(0.35, 0.65, 2), np.reshape(box.xyxyn, (2, 2))
        for part in ((0.1, 0, 0.9, y + 0.05), (0, y, x + 0.05, 1), (x, y, 1, 1)):
            boxes.append(box._replace(xyxyn=tuple((low + np.reshape(part, (2, 2)) * (high - low)).ravel())))
    return boxes


def dropped(rank: int) -> Relabel:
    return lambda frame: [box for box in frame.boxes if box.label != frame.classes[rank]]


def renamed(ranks: dict[int, int]) -> Relabel:
    def relabel(frame: Frame) -> list[Box]:
        names = {frame.classes[old]: frame.classes[new] for old, new in ranks.items()}
        return [box._replace(label=names.get(box.label, box.label)) for box in frame.boxes]

    return relabel


@dataclass(frozen=True)
class Fault:
    relabel: Relabel
    kinds: tuple[str, ...]  # the right names for it
    geometric: bool = True
    in_a_row: bool = False  # whether a faulty quarter is the end of the run, and not scattered
    needs_classes: bool = False


_SHIFTS = ("shifted", "corner_as_centre")  # a shift by half is what corners written for centres look like

FAULTS = {
    "30% missing": Fault(missing(0.3), ("missing",), geometric=False),
    "60% missing": Fault(missing(0.6), ("missing",), geometric=False),
    "40% more, hidden": Fault(hidden(0.4), ("hidden",), geometric=False),
    "100% more, hidden": Fault(hidden(1.0), ("hidden",), geometric=False),
    "1 frame late": Fault(late(1), ("frame_lag",), in_a_row=True),
    "2 frames early": Fault(late(-2), ("frame_lag",), in_a_row=True),
    "1.3 times too large": Fault(scaled(1.3), ("loose",)),
    "1.8 times too large": Fault(scaled(1.8), ("loose",)),
    "shifted by a fifth": Fault(shifted(0.2), ("shifted",)),
    "shifted by a half": Fault(shifted(0.5), _SHIFTS),
    "30% cut off": Fault(cut_off(0.3), ("cut_off",)),
    "50% cut off": Fault(cut_off(0.5), ("cut_off",)),
    "0.9 of the resolution": Fault(resolution(0.9), ("resolution",)),
    "2/3 of the resolution": Fault(resolution(2 / 3), ("resolution",)),
    "drifting to a half": Fault(drifting(0.5), ("drifting",), in_a_row=True),
    "drifting to a whole": Fault(drifting(1.0), ("drifting",), in_a_row=True),
    "letterbox of a fifth": Fault(letterboxed(lambda _: 0.8), ("letterbox",)),
    "letterbox of 16:9": Fault(letterboxed(lambda _: 9 / 16), ("letterbox",)),
    "y flipped": Fault(each_box(lambda x, y, w, h, _: (x, 1 - y - h, w, h)), ("y_flipped",)),
    "x and y swapped": Fault(each_box(lambda x, y, w, h, _: (y, x, h, w)), ("xy_swapped",)),
    "corner for centre": Fault(shifted(-0.5), ("corner_as_centre",)),
    "corner for size": Fault(each_box(lambda x, y, w, h, _: (x, y, x + w, y + h)), ("corner_as_size",)),
    "rarer class dropped": Fault(dropped(1), ("class_dropped",), geometric=False, needs_classes=True),
    "commoner class dropped": Fault(dropped(0), ("class_dropped",), geometric=False, needs_classes=True),
    "classes swapped": Fault(renamed({0: 1, 1: 0}), ("wrong_class",), geometric=False, needs_classes=True),
    "classes merged": Fault(renamed({1: 0}), ("wrong_class",), geometric=False, needs_classes=True),
    "one box for several objects": Fault(merged, ("merged",), geometric=False),
    "a box for each mesh": Fault(by_mesh, ("split",), geometric=False),
}


def inject(fault: Fault, run: Sequence[Sample], share: float, classes: Sequence[str]) -> list[Sample]:
    """The boxes are clipped, as exporters do, so that what left the image is lost."""
    random, count = np.random.default_rng(0), round(share * len(run))
    rows = range(len(run) - count, len(run)) if fault.in_a_row else sorted(random.permutation(len(run))[:count])
    faulty = list(run)
    for done, row in enumerate(rows, 1):
        boxes = tuple(filter(None, map(clipped, fault.relabel(Frame(run, row, done / count, classes, random)))))
        faulty[row] = replace(run[row], boxes=boxes, boxes_as_written=boxes)
    return faulty
