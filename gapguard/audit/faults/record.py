"""What a fault's record holds, and the steps that records share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.mending import Remedy
from gapguard.audit.result import Facts, Kind, Nature

Measured = TypeVar("Measured")


@dataclass(frozen=True)
class Fault(Generic[Measured]):
    look: Literal["frames", "first", "second"]
    measure: Callable[[Evidence], Measured | None]
    counts: Callable[[Measured, Evidence], bool]
    undo: Callable[[Measured, Evidence], Remedy]  # which also names its kind
    nature: Nature = "labels"


def count_of(name: str) -> Callable[[Evidence], Count | None]:
    return lambda evidence: evidence.tally.counts.get(name) if evidence.shows_objects else None


def above_the_usual(count: Count, evidence: Evidence) -> bool:
    return count.exceeds(evidence.usual.rates.get(count.name, 0), thresholds.MARGINS[count.name])


def is_inherited(count: Count, evidence: Evidence) -> bool:
    """Whether it is a fault that the accepted data has as much of."""
    usual, margin = evidence.usual.rates.get(count.name, 0), thresholds.MARGINS[count.name]
    both_have_it = bool(evidence.witnesses.held_out) and usual >= margin * count.slack and count.exceeds(0, margin)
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


def is_in_enough_images(rows: np.ndarray, evidence: Evidence) -> bool:
    """For a fault that is certain in each of them."""
    return bool(rows.sum() >= thresholds.FEWEST_IMAGES and rows.mean() >= thresholds.LEAST_SHARE)


def set_rows_aside(kind: Kind) -> Callable[[np.ndarray, Evidence], Remedy]:
    return lambda rows, _: Remedy(kind, rows.astype(float), dict.fromkeys(np.flatnonzero(rows).tolist()))


def set_aside_as(kind: Callable[[Count, Evidence], Kind]) -> Callable[[Count, Evidence], Remedy]:
    """For a count that `is_frequent`."""

    def undo(count: Count, evidence: Evidence) -> Remedy:
        inherited = is_inherited(count, evidence)
        return replace(
            set_aside(count.name if inherited else kind(count, evidence), count, evidence), inherited=inherited
        )

    return undo
