"""The size at which networks can see a dataset's boxes: model.imgsz and, for small objects, model.window."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gapguard.data.dataset import Sample, box_sides, has_objects, median_side

MIN_BOX_PX = 8  # for the median box; with less, a head on a frozen backbone finds too little to judge by

_VISIBLE_PX, _IN_WINDOWS_PX = 1.5 * MIN_BOX_PX, 24
_LARGEST_WHOLE = 320  # beyond it, windows cost less than whole frames
_MOST_ENLARGED = 2
_SMALLEST_WINDOW, _HELD_BY_A_WINDOW = 128, 0.9  # px, and of the boxes


class Scale(NamedTuple):
    imgsz: int
    window: int | None = None


def fitting_scale(*sets: Sequence[Sample], least: int = 0) -> Scale:
    """One for all the sets, such as real and synthetic data: a detector meets them at one scale."""
    if not (labelled := [each for each in sets if has_objects(each)]):
        return Scale(least)
    medians = np.array(list(map(median_side, labelled)))
    own = max(map(longest_side, labelled))
    visible = _rounded_up(_VISIBLE_PX / medians.min())
    if min(visible, own) <= max(_LARGEST_WHOLE, least):
        return Scale(max(least, min(visible, _rounded_up(own))))  # nothing more would show beyond their own size
    aimed = 32 * round(_IN_WINDOWS_PX / np.exp(np.log(medians).mean()) / 32)
    imgsz = min(max(aimed, visible), _rounded_up(_MOST_ENLARGED * own))
    large = max(np.quantile(box_sides(each).max(axis=1), _HELD_BY_A_WINDOW) for each in labelled)
    window = max(_rounded_up(1.2 * large * imgsz), _SMALLEST_WINDOW)
    return Scale(imgsz, window if window < imgsz else None)


def longest_side(samples: Sequence[Sample]) -> int:
    return max(max(sample.facts.width, sample.facts.height) for sample in samples)


def _rounded_up(side: float) -> int:
    return 32 * math.ceil(round(side, 6) / 32)
