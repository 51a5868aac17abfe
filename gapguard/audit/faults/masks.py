"""Boxes that disagree with the export's own masks or occlusion values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes, spread
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, is_in_enough_images, set_rows_aside
from gapguard.audit.mending import Changes, Remedy, moved_to
from gapguard.audit.result import Correction, Facts
from gapguard.data.formats.editing import UNTURNED
from gapguard.measures.boxes import paired_iou


class _Strays(NamedTuple):
    boxes: Boxes  # all, as they are written
    extents: np.ndarray  # of their masks
    is_off: np.ndarray


def _hidden_share(evidence: Evidence) -> float:
    extents = np.vstack([sample.extents for sample in evidence.samples])
    return (extents[:, 2] == 0).sum() / max(len(extents), 1)


def _images_with_a_hidden_object(evidence: Evidence) -> np.ndarray | None:
    """If nearly all masks are empty, it is they that failed, as when their colours were converted."""
    if _hidden_share(evidence) > thresholds.MOST_HIDDEN:
        return None
    return np.array([(sample.extents[:, 2] == 0).any() for sample in evidence.samples])


def _off_their_masks(evidence: Evidence) -> _Strays | None:
    samples = evidence.samples
    extents = np.vstack([sample.extents for sample in samples])
    if not (has_mask := extents[:, 2] > 0).any():
        return None
    boxes = Boxes.listed(samples, [sample.boxes_as_written for sample in samples], evidence.close_up.classes)
    sizes = np.array([(sample.facts.width, sample.facts.height) * 2 for sample in samples])[boxes.image]
    beyond = (extents - boxes.xyxyn.clip(0, 1)) * (-1, -1, 1, 1) * sizes
    differs = (np.abs(beyond).max(axis=1) > thresholds.MASK_PX) & (
        paired_iou(boxes.xyxyn, extents) < thresholds.MASK_IOU
    )
    # A box may take in what is hidden of its object, but then most boxes still fit.
    is_off = differs & ((beyond.max(axis=1) > thresholds.MASK_PX) | (differs[has_mask].mean() > thresholds.MOST_HIDDEN))
    return _Strays(boxes, extents, is_off & has_mask)


def _is_the_boxes_fault(strays: _Strays, evidence: Evidence) -> bool:
    """It may be the masks that are off."""
    if not is_in_enough_images(strays.boxes[strays.is_off].in_images(evidence.images), evidence):
        return False
    some = spread(np.flatnonzero(strays.is_off), thresholds.FIRST_LOOK_IMAGES)
    boxes, masks = (evidence.presence(each[some]) for each in (strays.boxes, strays.boxes.at(strays.extents)))
    return bool(np.mean(boxes - masks) < thresholds.CLEARLY_MORE_PRESENT)


def _fit_to_masks(strays: _Strays, evidence: Evidence) -> Remedy:
    boxes, mended = strays.boxes, np.where(strays.is_off[:, None], strays.extents, strays.boxes.xyxyn)
    rows = np.unique(boxes.image[strays.is_off]).tolist()
    changes: Changes = {row: moved_to(evidence.samples[row], mended[boxes.image == row], UNTURNED) for row in rows}
    return Remedy("off_mask", boxes[strays.is_off].in_images(evidence.images) * 1.0, changes, Correction("fit_to_mask"))


def _set_aside_as_hidden(rows: np.ndarray, evidence: Evidence) -> Remedy:
    return replace(set_rows_aside("hidden")(rows, evidence), facts=Facts(_hidden_share(evidence)))


FAULTS = (
    Fault("frames", _images_with_a_hidden_object, is_in_enough_images, _set_aside_as_hidden),
    Fault("frames", _off_their_masks, _is_the_boxes_fault, _fit_to_masks),
)
