"""What a fault's record holds, and the steps that records share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.mending import Remedy
from gapguard.audit.result import Facts, Kind

Measured = TypeVar("Measured")


@dataclass(frozen=True)
class Fault(Generic[Measured]):
    look: Literal["first", "second"]
    measure: Callable[[Evidence], Measured | None]
    counts: Callable[[Measured, Evidence], bool]
    undo: Callable[[Measured, Evidence], Remedy]  # which also names its kind


def count_of(name: str) -> Callable[[Evidence], Count | None]:
    return lambda evidence: evidence.tally.counts.get(name) if evidence.shows_objects else None


def above_the_usual(count: Count, evidence: Evidence) -> bool:
    return count.exceeds(evidence.usual.rates.get(count.name, 0), thresholds.MARGINS[count.name])


def is_inherited(count: Count, evidence: Evidence) -> bool:
    """Whether it is a fault that the accepted data has as much of."""
    usual, margin = evidence.usual.rates.get(count.name, 0), thresholds.MARGINS[count.name]
    both_have_it = bool(evidence.witnesses.held_out) and usual >= margin and count.exceeds(0, margin)
    return both_have_it and not count.exceeds(usual, margin)


def is_frequent(count: Count, evidence: Evidence) -> bool:
    return above_the_usual(count, evidence) or is_inherited(count, evidence)


def set_aside(kind: Kind, count: Count, evidence: Evidence) -> Remedy:
    """For a fault that nothing undoes."""
    names = evidence.close_up.classes
    classes = {names[old]: names[new] for old, new in count.classes.items()}
    facts = Facts(count.rate, names[count.commonest] if len(count.found) else "", classes)
    changes = dict.fromkeys(np.flatnonzero(count.suspicion > thresholds.DOUBT).tolist())
    return Remedy(kind, count.suspicion, changes, facts=facts, at_issue=count.found)


def set_aside_as(kind: Callable[[Count, Evidence], Kind]) -> Callable[[Count, Evidence], Remedy]:
    """For a count that `is_frequent`."""

    def undo(count: Count, evidence: Evidence) -> Remedy:
        inherited = is_inherited(count, evidence)
        return replace(
            set_aside(count.name if inherited else kind(count, evidence), count, evidence), inherited=inherited
        )

    return undo
