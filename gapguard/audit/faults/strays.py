"""Boxes that are off their objects, each in its own way, so that no correction fits."""

from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, above_the_usual, count_of, is_frequent, set_aside, set_aside_as
from gapguard.audit.mending import Remedy
from gapguard.audit.result import Kind


def _kind(count: Count, _: Evidence) -> Kind:
    order = np.arange(len(count.suspicion))
    grows = np.ptp(count.suspicion) and spearmanr(order, count.suspicion).statistic > thresholds.DRIFT
    return "drifting" if grows else "misplaced"


def _set_aside(count: Count, evidence: Evidence) -> Remedy:
    return set_aside(_kind(count, evidence), count, evidence)


def _unboxed_where_no_label_fits(evidence: Evidence) -> Count | None:
    tally = evidence.quick_tally
    return tally.missing if len(evidence.labels) and not tally.is_mostly_beside and tally.is_on_nothing else None


def _are_plainly_elsewhere(unboxed: Count, _: Evidence) -> bool:
    """That no label is on an object is a fault, and not blindness, only if both witnesses see objects elsewhere."""
    in_many = np.mean(unboxed.suspicion >= thresholds.SURE) >= thresholds.MUCH
    return bool(in_many and unboxed.exceeds(0, thresholds.MOST_HIDDEN))


def _set_all_aside(unboxed: Count, evidence: Evidence) -> Remedy:
    return _set_aside(replace(unboxed, suspicion=np.ones(evidence.images)), evidence)


def _unusual_counts(evidence: Evidence) -> dict[str, Count]:
    counts = filter(None, (count_of(name)(evidence) for name in ("missing", "hidden", "misplaced")))
    return {count.name: count for count in counts if above_the_usual(count, evidence)}


def _share_their_images(counts: dict[str, Count], _: Evidence) -> bool:
    """Boxes on nothing and objects without a box, in the same images, are boxes far from their objects."""
    if not counts.keys() >= {"hidden", "missing"}:
        return False
    hidden, missing = (counts[name].suspicion >= 0.5 for name in ("hidden", "missing"))
    return bool((hidden & missing).sum() > min(hidden.sum(), missing.sum()) / 2)


def _set_aside_by_the_worst(counts: dict[str, Count], evidence: Evidence) -> Remedy:
    worst = np.max([count.suspicion for count in counts.values()], axis=0)
    return _set_aside(replace(counts["missing"], suspicion=worst), evidence)


FAULTS = (
    Fault(
        "first",
        lambda evidence: evidence.quick_tally,
        lambda some, _: some.is_mostly_beside,
        lambda _, evidence: _set_aside(evidence.tally.beside, evidence),
    ),
    Fault("first", _unboxed_where_no_label_fits, _are_plainly_elsewhere, _set_all_aside),
    Fault("second", _unusual_counts, _share_their_images, _set_aside_by_the_worst),
    Fault("second", count_of("misplaced"), is_frequent, set_aside_as(_kind)),
)
