"""Before boxes are called a little off, whatever else could make right ones seem so is ruled out."""

from dataclasses import replace

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.evidence import Evidence
from gapguard.audit.fitting import Fit
from gapguard.data.dataset import corners
from gapguard.measures.boxes import offsets
from gapguard.measures.pixels import fits_a_cut_out


def _some_to_move(fit: Fit, evidence: Evidence) -> Boxes:
    return evidence.labels[fit.faulty[evidence.labels.image]].of_some_images(thresholds.SECOND_OPINION_IMAGES)


def may_be_right(fit: Fit, evidence: Evidence) -> bool:
    """To a close-up, an object that is cut out seems larger than its box; and on an empty frame, all boxes seem off."""
    if fit.correction.is_distant:
        return False
    boxes = _some_to_move(fit, evidence)
    are_exact = boxes.measured(evidence.samples, lambda pixels, box, of: fits_a_cut_out(pixels, box, corners(of.boxes)))
    mended = fit.correction.applied(boxes)
    is_distinct = mended.distinctness(evidence.samples) > thresholds.FEATURELESS
    hold_objects = max(is_distinct.mean(), evidence.found.share_seen(mended, thresholds.STRAY_IOU))
    return bool(are_exact.mean() > 0.5 or hold_objects < thresholds.CONFIRMED)


def real_sides_with_the_source(fit: Fit, evidence: Evidence) -> bool:
    """Whether RW alone finds the objects clearly nearer to the boxes as they are than as the accepted data asks."""
    if fit.correction.is_distant or (arbiter := evidence.witnesses.close_up_by_real_alone) is None:
        return False
    close_up, boxes = replace(arbiter, gamma=evidence.gamma), _some_to_move(fit, evidence)

    def distance(boxes: Boxes) -> float:
        errors = offsets(boxes.xyxyn.clip(0, 1), close_up.look(evidence.samples, boxes, 2).found.xyxyn)
        return float(np.linalg.norm(np.median(errors, axis=0) * (1, 1, 0.5, 0.5)))  # of the sides

    nearer = distance(boxes) < distance(fit.correction.applied(boxes)) - thresholds.CLEARLY_NEARER
    return nearer and close_up.can_measure(evidence.samples, boxes)
