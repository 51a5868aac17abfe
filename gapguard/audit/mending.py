"""From a fitted correction to each image's new boxes, or to leaving the image out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from gapguard.audit.boxes import Boxes, paired_iou
from gapguard.audit.close_up import CloseUp
from gapguard.audit.fitting import Fit
from gapguard.audit.result import Mend
from gapguard.data.dataset import Box, Sample
from gapguard.data.geometry import clipped

Changes = dict[int, Sample | None]  # by the image's row; None leaves it out

SURE = 0.9

_UNMOVED_IOU = 0.85
_CONFIRMED_IOU = 0.75
_KEEP_EDGES = ("y_flipped", "x_flipped")


def relabelled(sample: Sample, boxes: Sequence[Box]) -> Sample:
    return replace(sample, boxes=tuple(filter(None, map(clipped, boxes))), boxes_as_written=tuple(boxes))


def as_mended(samples: Sequence[Sample], mends: Mapping[str, Mend]) -> list[Sample]:
    """Without those that are left out."""
    return list(filter(None, (mends[each.file].after if each.file in mends else each for each in samples)))


def changes_for(fit: Fit, samples: Sequence[Sample], close_up: CloseUp) -> tuple[Changes, np.ndarray]:
    """Also how likely each image is to be faulty. One whose boxes the correction hardly moves is not."""
    chance = expit(fit.log_odds)
    if frames := fit.correction.frames:
        donors = {row + frames: samples[row] for row in np.flatnonzero(chance >= SURE).tolist()}
        return {
            row: relabelled(samples[row], donors[row].boxes_as_written)
            if row in donors and chance[row] >= 0.5
            else None
            for row in np.flatnonzero(chance > 1 - SURE).tolist()
        }, chance

    boxes = Boxes.listed(samples, [sample.boxes_as_written for sample in samples], close_up.classes)
    moved = fit.correction.applied(boxes)
    doubtful: np.ndarray = np.any(moved.xyxyn.clip(0, 1)[:, 2:] <= moved.xyxyn.clip(0, 1)[:, :2], axis=1)
    # What an exporter clipped cannot be worked out, so the close-up has to agree with the result.
    cut = (
        boxes.at_edge.any(axis=1) & ~doubtful & (chance[boxes.image] >= SURE) & (fit.correction.kind not in _KEEP_EDGES)
    )
    doubtful[cut] = paired_iou(moved[cut].xyxyn, close_up.look(samples, moved[cut], 2).found.xyxyn) < _CONFIRMED_IOU
    if (lost := fit.correction.lost_sides(boxes)) is not None:
        doubtful |= lost.any(axis=1)
    moves = paired_iou(moved.xyxyn, boxes.xyxyn) < _UNMOVED_IOU
    starts = np.searchsorted(boxes.image, np.arange(len(samples) + 1))
    changes: Changes = {}
    for row in np.flatnonzero(chance > 1 - SURE).tolist():
        own, sample = slice(*starts[row : row + 2]), samples[row]
        if chance[row] >= SURE and not doubtful[own].any():
            pairs = zip(sample.boxes_as_written, moved.xyxyn[own].clip(0, 1).tolist(), strict=True)
            if (moved.xyxyn[own] != boxes.xyxyn[own]).any() and fit.correction.strength(boxes[own]).any():
                changes[row] = relabelled(sample, [box._replace(xyxyn=tuple(to), outline=None) for box, to in pairs])
        elif moves[own].any():
            changes[row] = None
    return changes, chance * (np.bincount(boxes.image, moves, len(samples)) > 0)
