"""Before boxes are called a little off, whatever else could make right ones seem so is ruled out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.evidence import Evidence
from gapguard.audit.fitting import Fit
from gapguard.audit.witnesses import Images
from gapguard.data.dataset import corners, has_objects
from gapguard.measures.boxes import offsets
from gapguard.measures.pixels import fits_a_cut_out


def _some_to_move(fit: Fit, evidence: Evidence) -> Boxes:
    return evidence.labels[fit.faulty[evidence.labels.image]].of_some_images(thresholds.SECOND_OPINION_IMAGES)


def may_be_right(fit: Fit, evidence: Evidence) -> bool:
    """To a close-up, an object seems larger if it is cut out, and smaller in a strange colour. Or there is none."""
    if fit.correction.is_distant:
        return False
    boxes, witnesses = _some_to_move(fit, evidence), evidence.witnesses
    are_exact = boxes.measured(evidence.samples, lambda pixels, box, of: fits_a_cut_out(pixels, box, corners(of.boxes)))
    mended = fit.correction.applied(boxes)
    is_distinct = mended.distinctness(evidence.samples) > thresholds.FEATURELESS
    hold_objects = max(is_distinct.mean(), evidence.found.share_seen(mended, thresholds.STRAY_IOU))
    if are_exact.mean() > 0.5 or hold_objects < thresholds.CONFIRMED:
        return True
    pools = witnesses.photographs, witnesses.accepted
    return fit.correction.resizes and _sides_with_the_labels(pools, fit, evidence, is_colour_blind=True)


def real_sides_with_the_source(fit: Fit, evidence: Evidence) -> bool:
    """Real data is the arbiter between a release and the accepted data."""
    real, accepted = evidence.witnesses.photographs, evidence.witnesses.accepted
    can_tell = bool(accepted) and has_objects(real) and not fit.correction.is_distant
    return can_tell and _sides_with_the_labels([real], fit, evidence)


def _sides_with_the_labels(
    pools: Sequence[Images], fit: Fit, evidence: Evidence, is_colour_blind: bool = False
) -> bool:
    """Whether a close-up that learns from those finds the objects clearly nearer to the boxes as they are."""
    pupil = CloseUp(evidence.close_up.backbone, evidence.close_up.classes, is_colour_blind=is_colour_blind)
    close_up, boxes = replace(pupil.taught(*pools), gamma=evidence.gamma), _some_to_move(fit, evidence)

    def distance(boxes: Boxes) -> float:
        errors = offsets(boxes.xyxyn.clip(0, 1), close_up.look(evidence.samples, boxes, 2).found.xyxyn)
        return float(np.linalg.norm(np.median(errors, axis=0) * (1, 1, 0.5, 0.5)))  # of the sides

    nearer = distance(boxes) < distance(fit.correction.applied(boxes)) - thresholds.CLEARLY_NEARER
    return nearer and close_up.can_measure(evidence.samples, boxes)
