"""Boxes that one rule has put in the wrong place. corrections.py has the rules, and the kind of each."""

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.corrections import Move
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault
from gapguard.audit.fitting import Fit
from gapguard.audit.mending import Remedy, changes_for
from gapguard.audit.result import Correction, Facts
from gapguard.audit.second_opinions import may_be_right, real_sides_with_the_source
from gapguard.audit.steering import RUN
from gapguard.measures.boxes import paired_iou


def _is_in_many(fit: Fit, evidence: Evidence) -> bool:
    is_unknown = fit.correction.resizes and "untextured" in evidence.looks
    return fit.share >= thresholds.MUCH and not is_unknown and not may_be_right(fit, evidence)


def _cannot_have_been_learnt(fit: Fit, evidence: Evidence) -> bool:
    is_uneven = fit.share < 1 or fit.correction.is_distant or fit.correction.onset is not None
    return is_uneven and not may_be_right(fit, evidence)


def _correction(move: Move) -> Correction:
    return Correction(move.name, move.values, move.onset)


def move_boxes(fit: Fit, evidence: Evidence) -> Remedy:
    def confirms(boxes: Boxes) -> np.ndarray:
        found = evidence.close_up.look(evidence.samples, boxes, 2).found
        return paired_iou(boxes.xyxyn, found.xyxyn) >= thresholds.CONFIRMED_IOU

    move, (changes, chance) = fit.correction, changes_for(fit, evidence.samples, confirms)
    # In a sample, the labels at the end of each run have no frame to move to.
    throughout = move.onset is None and fit.share >= 1 - (move.frames and (abs(move.frames) + 0.5) / RUN)
    return Remedy(move.kind, chance, changes, _correction(move), Facts(throughout=throughout))


def _move_or_blame_the_accepted_data(fit: Fit, evidence: Evidence) -> Remedy:
    if not real_sides_with_the_source(fit, evidence):
        return move_boxes(fit, evidence)
    move = fit.correction.reversed()
    return Remedy(move.kind, np.zeros(evidence.images), {}, _correction(move), of_the_accepted_data=True)


FAULTS = (
    Fault("first", lambda evidence: evidence.fit, _is_in_many, _move_or_blame_the_accepted_data),
    Fault("second", lambda evidence: evidence.fit, _cannot_have_been_learnt, move_boxes),
)
