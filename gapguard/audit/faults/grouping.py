"""One box around several objects, and several boxes for the parts of one."""

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, above_the_usual, is_frequent, set_aside_as
from gapguard.measures.boxes import areas, paired_iou, paired_overlap


def _parts(wholes: Boxes, parts: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each pair in which one is a part of the other."""
    outer, inner = wholes.pairs(parts)
    sizes, shared = areas(parts.xyxyn[inner]), paired_overlap(wholes.xyxyn[outer], parts.xyxyn[inner])
    holds = (shared >= thresholds.MOSTLY * sizes) & (sizes <= thresholds.MOSTLY * areas(wholes.xyxyn[outer]))
    return outer[holds], inner[holds]


def _are_made_of(wholes: Boxes, rows: np.ndarray, parts: Boxes) -> np.ndarray:
    """Whether two parts or more span each whole. `rows` has the whole of each part."""
    spans = np.tile([1.0, 1, 0, 0], (len(wholes), 1))
    np.minimum.at(spans[:, :2], rows, parts.xyxyn[:, :2])
    np.maximum.at(spans[:, 2:], rows, parts.xyxyn[:, 2:])
    return (np.bincount(rows, minlength=len(wholes)) >= 2) & (paired_iou(spans, wholes.xyxyn) > thresholds.STRAY_IOU)


def _is_a_part(parts: Boxes, wholes: Boxes, evidence: Evidence) -> np.ndarray:
    """By the close-up, since the detector may take a row of objects for one, or a large object for several."""
    look = evidence.close_up.look(evidence.samples, parts, passes=2)
    growth = paired_iou(look.found.xyxyn, wholes.xyxyn) - paired_iou(parts.xyxyn, wholes.xyxyn)
    return np.maximum(growth, evidence.presence(wholes) - look.scores.sum(axis=1)) > thresholds.MIN_PRESENCE_GAIN


def _merged(evidence: Evidence) -> Count:
    labels, found = evidence.labels, evidence.found[evidence.found.confidence >= thresholds.MIN_CONFIDENCE]
    rows, inner = _parts(labels, found.boxes)
    is_surer = found.confidence[inner] > found.confidence_at(labels, thresholds.STRAY_IOU)[rows]
    suspicion = labels[rows[is_surer]].in_images(evidence.images).astype(float)
    is_sure = is_surer & (found.confidence[inner] >= thresholds.SEEN_CONFIDENCE)
    is_sure[is_sure] = ~_is_a_part(found.boxes[inner[is_sure]], labels[rows[is_sure]], evidence)
    objects = found.boxes[inner[is_sure]]
    return Count("merged", _are_made_of(labels, rows[is_sure], objects).sum(), len(labels), suspicion, objects)


def _split(evidence: Evidence) -> Count:
    labels, found = evidence.labels, evidence.found[evidence.found.confidence >= thresholds.SEEN_CONFIDENCE]
    rows, inner = _parts(found.boxes, labels)
    suspect = _are_made_of(found.boxes, rows, labels[inner])[rows]
    suspect &= found.confidence[rows] > found.confidence_at(labels, thresholds.STRAY_IOU)[inner]
    wholes, inner = found.boxes[rows[suspect]], inner[suspect]
    is_part = _is_a_part(labels[inner], wholes, evidence)
    return Count("split", len(set(inner[is_part])), len(labels), wholes.in_images(evidence.images) * 1.0, wholes)


def _is_in_much(count: Count, evidence: Evidence) -> bool:
    return above_the_usual(count, evidence) and count.rate >= thresholds.GROUPED_BY_STRANGERS


_SET_ASIDE = set_aside_as(lambda count, _: count.name)

FAULTS = (
    *(Fault("first", count, _is_in_much, _SET_ASIDE) for count in (_merged, _split)),
    *(Fault("second", count, is_frequent, _SET_ASIDE) for count in (_merged, _split)),
)
