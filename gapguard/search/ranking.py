"""Ranking the methods on the real val split, and scoring the gap measures by the paper's criteria."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.stats import spearmanr

from gapguard.features.backbone import ModelIdentity
from gapguard.measures.values import Interval
from gapguard.results import NOT_IN_JSON
from gapguard.scoring.comparison import Change, compare
from gapguard.search.grid import BASELINE, CONTROL, REFERENCE_ARMS, RW_ONLY, Cell, MeasureProfile

_TAIL = 0.025
_MIN_CELLS = 4


@dataclass(frozen=True)
class Row:
    """A method is compared with the control of its amount; a reference arm with real + synthetic."""

    arm: str
    amount: int
    images: int
    val_f1: float
    val_f1_std: float | None
    delta: float
    interval: Interval
    test_f1: float | None  # reported, never ranked on
    test_f1_std: float | None
    measures: dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class MeasureScore:
    name: str
    seconds: float
    spearman_val: float | None
    spearman_test: float | None
    sensitivity: float | None  # the median change that a method causes, in units of sampling noise


@dataclass(frozen=True)
class Recommendation:
    method: str | None
    amount: int | None
    reason: str


@dataclass(frozen=True)
class StudyResult:
    recommendation: Recommendation
    ranking: list[Row]
    references: list[Row]
    measures: list[MeasureScore]
    seeds: int
    engine: str
    model: ModelIdentity
    data: dict[str, str]  # the digests of real and synthetic data
    pca: dict[str, dict[str, list[list[float]]]] = field(repr=False, metadata=NOT_IN_JSON)
    sequences: dict[str, np.ndarray] = field(repr=False, metadata=NOT_IN_JSON)  # a strip of images a method


def rank(cells: Sequence[Cell], val_groups: np.ndarray) -> tuple[list[Row], list[Row], Recommendation]:
    """The methods from best to worst, the reference arms, and what to do."""
    by_key = {(cell.arm, cell.amount): cell for cell in cells}
    rows, changes = [], {}
    for cell in cells:
        against = by_key[(BASELINE, 0) if cell.arm in REFERENCE_ARMS else (CONTROL, cell.amount)]
        change = changes[cell.arm, cell.amount] = compare(against.val_counts, cell.val_counts, val_groups)
        rows.append(
            Row(
                cell.arm,
                cell.amount,
                cell.images,
                val_f1=change.f1_after,
                val_f1_std=_spread(change.by_seed[:, 1].tolist()),
                delta=change.delta,
                interval=change.interval(_TAIL),
                test_f1=float(np.mean(cell.test_f1)) if cell.test_f1 else None,
                test_f1_std=_spread(cell.test_f1),
                measures=cell.measures,
            )
        )
    ranking = sorted((row for row in rows if row.arm not in REFERENCE_ARMS), key=lambda row: -row.val_f1)
    recommendation = _recommend(ranking, changes)
    alone = next(row for row in rows if row.arm == RW_ONLY)
    if alone.val_f1 > ranking[0].val_f1:
        caveat = f"Real data alone scores higher than every method ({alone.val_f1:.3f}): try `gapguard recipe`."
        recommendation = replace(recommendation, reason=f"{recommendation.reason} {caveat}")
    return ranking, [row for row in rows if row.arm in REFERENCE_ARMS], recommendation


def shared_intervals(changes: Sequence[Change], among: int) -> list[Interval]:
    """The best of many looks good by chance. So one error rate of 5% is shared `among` all that were tried."""
    return [each.interval(2 * _TAIL / max(among, 1)) for each in changes]


def _spread(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def _recommend(ranking: Sequence[Row], changes: dict[tuple[str, int], Change]) -> Recommendation:
    best = ranking[0]
    leader = (
        f"{best.arm} at {best.amount} images leads, with {best.delta:+.3f} F1 on the real val split over its control"
    )
    if best.val_f1_std is None:
        return Recommendation(None, None, f"One seed cannot tell a method from chance. {leader}.")
    intervals = shared_intervals([changes[row.arm, row.amount] for row in ranking], len(ranking))
    for row, (low, _) in zip(ranking, intervals, strict=True):
        if low > 0:
            gain = f"{row.delta:+.3f} F1 on the real val split over the control, and at least {low:+.3f}"
            doubt = "" if row is best else f" {leader}, but that may be chance: more seeds would tell."
            return Recommendation(row.arm, row.amount, f"Use {row.arm} with {row.amount} images: {gain}.{doubt}")
    return Recommendation(None, None, f"No method beats the control by more than chance. {leader}.")


def score_measures(ranking: Sequence[Row], baseline: Row, profiles: dict[str, MeasureProfile]) -> list[MeasureScore]:
    rows = [baseline, *ranking]
    scores = []
    for name, profile in profiles.items():
        values = [row.measures[name]["mean"] for row in rows]
        moves = np.abs(np.array(values[1:], float) - np.array(values[0], float))
        sensitivity = float(np.median(moves) / profile.noise) if profile.noise and None not in values else None
        on_val, on_test = [row.val_f1 for row in rows], [row.test_f1 for row in rows]
        scores.append(
            MeasureScore(name, profile.seconds, _spearman(values, on_val), _spearman(values, on_test), sensitivity)
        )
    return sorted(scores, key=lambda score: -abs(score.spearman_val or 0))


def _spearman(first: Sequence[float | None], second: Sequence[float | None]) -> float | None:
    if len(first) < _MIN_CELLS or None in (*first, *second) or min(len(set(first)), len(set(second))) < 2:
        return None
    return float(spearmanr(first, second).statistic)
