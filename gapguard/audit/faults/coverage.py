"""Objects without a box, and boxes without an object."""

from dataclasses import replace

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, count_of, is_frequent, set_aside, set_aside_as
from gapguard.audit.mending import Remedy
from gapguard.audit.result import Kind


def _boxes_by_class(evidence: Evidence) -> np.ndarray:
    return np.bincount(evidence.labels.label, minlength=len(evidence.close_up.classes))


def _unboxed_if_a_class_is_scarce(evidence: Evidence) -> Count | None:
    tally = evidence.quick_tally
    is_scarce = _boxes_by_class(evidence).min() <= thresholds.ABSENT_SHARE * evidence.images
    return tally.missing if (is_scarce or tally.is_on_nothing) and not tally.is_mostly_beside else None


def _absent_class(unboxed: Count, evidence: Evidence) -> int | None:
    boxes, usual = _boxes_by_class(evidence), evidence.usual.rates.get("missing", 0)
    often = max(5, (thresholds.ABSENT_IMAGES + usual) * evidence.images)
    for label in np.unique(unboxed.found.label).tolist():
        images = unboxed.found.image[unboxed.found.label == label]
        sure = (unboxed.suspicion[np.unique(images)] >= thresholds.SURE).sum()
        if boxes[label] <= thresholds.ABSENT_SHARE * len(images) and sure >= often:
            return label
    return None


def _set_aside_with_that_class(unboxed: Count, evidence: Evidence) -> Remedy:
    """A stranger may give some of the objects another class, but they have no box all the same."""
    objects = replace(unboxed.found, label=np.full(len(unboxed.found), _absent_class(unboxed, evidence)))
    return set_aside("class_dropped" if len(evidence.labels) else "missing", replace(unboxed, found=objects), evidence)


def _kind_of_missing(unboxed: Count, evidence: Evidence) -> Kind:
    """Objects of one class are a dropped class, unless that class is nearly all that the source has anyway."""
    if not len(unboxed.found) or np.mean(unboxed.found.label == unboxed.commonest) < thresholds.ONE_CLASS:
        return "missing"
    sound = evidence.labels[(unboxed.suspicion < 0.5)[evidence.labels.image]].label
    has_others = len(sound) and np.mean(sound != unboxed.commonest) >= thresholds.OTHER_CLASSES
    return "class_dropped" if has_others else "missing"


def _is_more_than_grain_hides(hidden: Count, evidence: Evidence) -> bool:
    return is_frequent(hidden, evidence) and "unconverged" not in evidence.looks


FAULTS = (
    Fault(
        "first",
        _unboxed_if_a_class_is_scarce,
        lambda unboxed, evidence: _absent_class(unboxed, evidence) is not None,
        _set_aside_with_that_class,
    ),
    Fault("second", count_of("hidden"), _is_more_than_grain_hides, set_aside_as(lambda *_: "hidden")),
    Fault("second", count_of("missing"), is_frequent, set_aside_as(_kind_of_missing)),
)
