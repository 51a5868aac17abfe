"""Boxes of the wrong class."""

from dataclasses import replace

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, count_of, is_frequent, is_inherited, set_aside
from gapguard.audit.mending import Changes, Remedy, renamed
from gapguard.audit.result import Correction, Facts

_KIND = "wrong_class"


def _is_more_than_strangers_confuse(mixed: Count, evidence: Evidence) -> bool:
    if not set(mixed.classes.values()) & set(evidence.labels.label.tolist()):
        margin = thresholds.MARGIN_OF_A_MERGE
    else:
        margin = thresholds.MARGIN_OF_A_SWAP if mixed.is_swap else thresholds.MARGIN_ONE_WAY
    return mixed.exceeds(evidence.usual.rates.get(_KIND, 0), margin) and "untextured" not in evidence.looks


def _rename(mixed: Count, evidence: Evidence) -> Remedy:
    samples, labels, classes = evidence.samples, evidence.labels, evidence.close_up.classes
    names = {classes[old]: classes[new] for old, new in mixed.classes.items()}
    touched = labels[np.isin(labels.label, list(mixed.classes))].in_images(len(samples))
    whole = np.mean(mixed.suspicion[touched] >= 0.5) >= thresholds.NEARLY_ALL
    if not mixed.is_swap and not (whole and len(set(names.values())) == len(names)):
        return set_aside(_KIND, mixed, evidence)  # two classes have become one, which no renaming undoes
    chance = touched.astype(float) if whole and mixed.is_swap else mixed.suspicion
    changes: Changes = {}
    for row in np.flatnonzero(touched & (chance > 1 - thresholds.SURE)).tolist():
        changes[row] = renamed(samples[row], names) if chance[row] >= thresholds.SURE else None
    return Remedy(
        _KIND,
        chance,
        changes,
        Correction("rename_classes", classes=names),
        Facts(classes=names, throughout=bool(whole and mixed.is_swap)),
    )


def _rename_in_all(some: Count, evidence: Evidence) -> Remedy:
    return _rename(evidence.tally.wrong_class or some, evidence)


def _rename_a_swap(mixed: Count, evidence: Evidence) -> Remedy:
    """Witnesses that learnt the source's names, and still give two classes one name, cannot tell them apart."""
    inherited = is_inherited(mixed, evidence)
    if mixed.is_swap and not inherited:
        return _rename(mixed, evidence)
    return replace(set_aside(_KIND, mixed, evidence), inherited=inherited)


FAULTS = (
    Fault("first", lambda evidence: evidence.quick_tally.wrong_class, _is_more_than_strangers_confuse, _rename_in_all),
    Fault("second", count_of(_KIND), is_frequent, _rename_a_swap),
)
