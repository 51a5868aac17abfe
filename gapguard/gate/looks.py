"""The trial's rule: from each seed's detections on RW val to an outcome. It trains nothing, so it can be replayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gapguard.measures.values import Interval
from gapguard.params import GateParams
from gapguard.scoring.comparison import SOFTNESS, Change, compare
from gapguard.scoring.matching import Matches

Outcome = Literal["harm", "clear", "inconclusive"]
Side = Sequence[Matches]  # one a seed

LOOKS = (3, 6)
TAIL = 0.0304  # Pocock's level for each of two looks, so that a one-sided claim errs at most 5% of the time

_MIN_BASELINE_F1 = 0.2


@dataclass(frozen=True)
class Comparison:
    """F1 is smoothed around confidence 0.5, and averaged over seeds."""

    f1_baseline: float
    f1_candidate: float
    delta: float
    interval: Interval
    outcome: Outcome


@dataclass(frozen=True)
class Look:
    seeds: int
    change: Change
    overall: Comparison
    classes: dict[str, Comparison]
    outcome: Outcome
    blindness: str | None


def outcome_of(delta: float, interval: Interval, max_drop: float) -> Outcome:
    if delta < -max_drop and interval[1] < 0:
        return "harm"
    return "clear" if interval[0] > -max_drop else "inconclusive"


class TrialRule:
    def __init__(self, val_groups: np.ndarray, classes: Sequence[str], gate: GateParams) -> None:
        self._groups, self._classes, self._gate = val_groups, classes, gate

    def last_look(self, sides: Callable[[int], tuple[Side, Side]], blindness: str | None = None) -> Look:
        """Asks `sides` for more seeds of baseline and candidate until the outcome is plain."""
        for seeds in LOOKS:
            before, after = map(_counts, sides(seeds))
            change = compare(before, after, self._groups)
            overall, classes = self.judge(change), self._by_class(before, after)
            blindness = blindness or _too_weak(change)
            harmed = any(each.outcome == "harm" for each in classes.values())
            outcome: Outcome = "inconclusive" if blindness else "harm" if harmed else overall.outcome
            if blindness or outcome != "inconclusive":
                break
        return Look(seeds, change, overall, classes, outcome, blindness)

    def change(self, before: Side, after: Side, label: int | None = None) -> Change:
        return compare(_counts(before), _counts(after), self._groups, label)

    def judge(self, change: Change, tail: float = TAIL) -> Comparison:
        interval = change.interval(tail)
        outcome = outcome_of(change.delta, interval, self._gate.max_f1_drop)
        return Comparison(change.f1_before, change.f1_after, change.delta, interval, outcome)

    def _by_class(self, before: list[np.ndarray], after: list[np.ndarray]) -> dict[str, Comparison]:
        """The classes share one error rate, so that many classes do not make for many false alarms."""
        boxes = before[0][..., 2].sum(axis=0)
        if np.count_nonzero(boxes) < 2:
            return {}
        judged = np.flatnonzero(boxes >= self._gate.min_class_boxes).tolist()
        return {
            self._classes[label]: self.judge(compare(before, after, self._groups, label), TAIL / len(judged))
            for label in judged
        }


def _counts(side: Side) -> list[np.ndarray]:
    return [matches.counts(SOFTNESS) for matches in side]


def _too_weak(change: Change) -> str | None:
    if change.f1_before >= _MIN_BASELINE_F1:
        return None
    return (
        f"The trial is blind: the baseline reaches an F1 of only {change.f1_before:.2f}. "
        "Raise gate.trial_steps or model.imgsz."
    )
