"""Boxes that one rule has put in the wrong place. corrections.py has the rules, and the kind of each."""

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.corrections import Move
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault
from gapguard.audit.fitting import Fit
from gapguard.audit.mending import Remedy, changes_for
from gapguard.audit.result import Correction


def _best_fit(evidence: Evidence) -> Fit | None:
    return evidence.fit


def _is_in_many(fit: Fit, evidence: Evidence) -> bool:
    may_be_right = evidence.boxes_may_be_right or (fit.correction.resizes and evidence.is_untextured)
    return fit.share >= thresholds.MUCH and not may_be_right


def _is_the_sources(fit: Fit, evidence: Evidence) -> bool:
    return _is_in_many(fit, evidence) and not evidence.real_sides_with_the_source


def _is_the_accepted_datas(fit: Fit, evidence: Evidence) -> bool:
    return _is_in_many(fit, evidence) and evidence.real_sides_with_the_source


def _cannot_have_been_learnt(fit: Fit, evidence: Evidence) -> bool:
    is_uneven = fit.share < 1 or fit.correction.is_distant or fit.correction.onset is not None
    return is_uneven and not evidence.boxes_may_be_right


def _correction(move: Move) -> Correction:
    return Correction(move.name, move.values, move.onset)


def move_boxes(fit: Fit, evidence: Evidence) -> Remedy:
    changes, chance = changes_for(fit, evidence.samples, evidence.close_up)
    return Remedy(fit.correction.kind, chance, changes, _correction(fit.correction))


def _blame_the_accepted_data(fit: Fit, evidence: Evidence) -> Remedy:
    move = fit.correction.reversed()
    return Remedy(move.kind, np.zeros(evidence.images), {}, _correction(move), of_the_accepted_data=True)


FAULTS = (
    Fault("first", _best_fit, _is_the_accepted_datas, _blame_the_accepted_data),
    Fault("first", _best_fit, _is_the_sources, move_boxes),
    Fault("second", _best_fit, _cannot_have_been_learnt, move_boxes),
)
