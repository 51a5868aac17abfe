"""Where the detector looks in frames with small objects. To see one whole costs as much as dozens of windows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapguard.audit.boxes import MOST_AN_IMAGE
from gapguard.audit.steering import RUN
from gapguard.data.dataset import Part, Sample, corners
from gapguard.data.windows import Cutter, lie_in, whole
from gapguard.results import seed_from

_WINDOWS_OF_WHOLE_FRAMES = 300
_MIRRORED_SHARE = 0.3
_ELSEWHERE_EVERY = 3


def glimpsed(samples: Sequence[Sample], cutter: Cutter | None, for_faults: bool = True) -> list[Sample]:
    """Each with a window around one of its boxes, and some with another anywhere.

    `for_faults`, the first few are seen whole, which shows any rule that moved all boxes. And where boxes hold the
    fewest edges, so are the places that a flip would have taken them from.
    """
    if cutter is None or not samples:
        return list(samples)
    facts = samples[0].facts
    windows_a_frame = facts.width * facts.height / cutter.span(samples[0]) ** 2
    if windows_a_frame <= 2:
        return list(samples)
    edges = np.nan_to_num([sample.facts.box_fit[0] for sample in samples], nan=np.inf)
    emptiest = np.argsort(np.argsort(edges, kind="stable")) < _MIRRORED_SHARE * len(samples) * for_faults
    wholes = max(_WINDOWS_OF_WHOLE_FRAMES / windows_a_frame, 1) * for_faults
    return [
        replace(sample, parts=(whole(sample),) if row < wholes else _parts(sample, cutter, row, emptiest[row]))
        for row, sample in enumerate(samples)
    ]


def _parts(frame: Sample, cutter: Cutter, row: int, mirrored: bool) -> tuple[Part, ...]:
    """Frames in a row get the same box of theirs, in the same place, so that a lag shows."""
    random, objects = np.random.default_rng(row // RUN), corners(frame.objects)
    share = random.random()
    parts = [cutter.around(frame, objects[int(share * len(objects))] if len(objects) else None, random)]
    if mirrored:
        parts += _mirrored(parts[0], frame)
    elif row % _ELSEWHERE_EVERY == 0:
        parts.append(cutter.around(frame, None, np.random.default_rng(seed_from(frame.md5))))
    return tuple(dict.fromkeys(parts))


def seen_thoroughly(frame: Sample, cutter: Cutter | None, wholly: bool) -> Sample:
    """With every box in a window, and the places that a flip would have taken the first from."""
    if cutter is None or wholly:
        return replace(frame, parts=())
    parts = [each.part for each in cutter.lessons(replace(frame, parts=()), MOST_AN_IMAGE)]
    first = next((part for part in parts if lie_in(corners(frame.objects), [part], frame).any()), parts[0])
    return replace(frame, parts=tuple(dict.fromkeys([*parts, *_mirrored(first, frame)])))


def _mirrored(part: Part, frame: Sample) -> list[Part]:
    (left, top, right, bottom), (*_, width, height) = part, whole(frame)
    return [(left, height - bottom, right, height - top), (width - right, top, width - left, bottom)]
