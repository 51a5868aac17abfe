"""The trial's rule: from each seed's detections on the real val split to an outcome. It trains nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gapguard.gate.trial_result import MIN_F1, Blind, Comparison, Smoothed, TrialOutcome, WeakBaseline
from gapguard.measures.values import Interval
from gapguard.params import GateParams
from gapguard.scoring.comparison import Change, compare
from gapguard.scoring.matching import Matches

Side = Sequence[Matches]  # one a seed
Sides = Callable[[int], Sequence[Side]]  # for a number of seeds: before and after

ROUNDS = (4, 8)
TAIL = 0.0304  # Pocock's level for each of two rounds, so that a one-sided claim errs at most 5% of the time
SMOOTHING = 0.3  # around confidence 0.5. On cars and the demo, harm then stands out 1.4 times as far from the noise
# With little real data to steady it, a head trades one class for another: with none, other demo frames move one 0.09.
_CLASS_LEEWAY = 3  # times gate.max_f1_drop


@dataclass(frozen=True)
class Round:
    seeds: int
    plain: Change
    smoothed: Change
    overall: Comparison
    classes: dict[str, Comparison]
    outcome: TrialOutcome
    blindness: Blind | None


def outcome_of(delta: float, interval: Interval, max_drop: float, must_be_sure: bool = False) -> TrialOutcome:
    if delta < -max_drop and interval[1] < (-max_drop if must_be_sure else 0):
        return "harm"
    return "clear" if interval[0] > -max_drop else "inconclusive"


class TrialRule:
    """With `among` comparisons that could each block, they share one error rate.

    Where renders dominate, which frames were rendered moves F1 by about the limit, so harm must surely exceed it.
    """

    def __init__(
        self, val_groups: np.ndarray, classes: Sequence[str], gate: GateParams, among: int = 1, mostly_vw: bool = False
    ) -> None:
        self._groups, self._classes, self._gate, self._tail = val_groups, classes, gate, TAIL / among
        self._mostly_vw, self._class_limit = mostly_vw, gate.max_f1_drop * (_CLASS_LEEWAY if mostly_vw else 1)

    def last_round(self, sides: Sides, blindness: Blind | None = None, only_for_harm: bool = False) -> Round:
        """Asks for more seeds while the whole or a class is undecided; `only_for_harm`, if that one also falls."""
        for seeds in ROUNDS:
            before, after = sides(seeds)
            last = self._round(seeds, before, after, blindness)
            parts = [(last.overall, self._gate.max_f1_drop), *((e, self._class_limit) for e in last.classes.values())]
            falls = [each.smoothed.delta < -limit for each, limit in parts if each.outcome == "inconclusive"]
            if last.blindness or last.outcome == "harm" or not (any(falls) if only_for_harm else falls):
                break
        return last

    def _round(self, seeds: int, before: Side, after: Side, blindness: Blind | None) -> Round:
        counts = [[[each.counts(softness) for each in side] for side in (before, after)] for softness in (0, SMOOTHING)]

        def changes(label: int | None) -> list[Change]:
            return [compare(first, second, self._groups, label) for first, second in counts]

        boxes = before[0].objects.sum(axis=0)
        judged = np.flatnonzero((boxes >= self._gate.min_class_boxes) & (np.count_nonzero(boxes) > 1)).tolist()
        # The classes share one error rate, so that many classes do not make for many false alarms.
        tail, limit = self._tail / max(len(judged), 1), self._class_limit
        classes = {self._classes[label]: self._judge(changes(label), tail, limit) for label in judged}
        plain, smoothed = changes(None)
        overall = self._judge([plain, smoothed], self._tail, self._gate.max_f1_drop)
        blindness = blindness or _too_weak(plain)
        outcome = overall.outcome
        if blindness or (outcome == "clear" and any(each.smoothed.delta < -limit for each in classes.values())):
            outcome = "inconclusive"
        if not blindness and any(each.outcome == "harm" for each in classes.values()):
            outcome = "harm"
        return Round(seeds, plain, smoothed, overall, classes, outcome, blindness)

    def _judge(self, changes: Sequence[Change], tail: float, limit: float) -> Comparison:
        plain, smoothed = changes[0], Smoothed(changes[1].delta, changes[1].interval(tail))
        outcome = outcome_of(smoothed.delta, smoothed.interval, limit, self._mostly_vw)
        return Comparison(plain.f1_before, plain.f1_after, plain.delta, plain.interval(tail), outcome, smoothed)


def _too_weak(change: Change) -> WeakBaseline | None:
    return WeakBaseline(change.f1_before) if max(change.f1_before, change.f1_after) < MIN_F1 else None
