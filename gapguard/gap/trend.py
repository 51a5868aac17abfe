"""The latent BCE trend: the training set's mean BCE as a release is applied, and an interval on the change.

Each image has one of four roles. A set's mean is the mean over each pair of roles, weighted by how many
such pairs it has. So one small matrix gives the baseline, the candidate, every share between them, and the
set in which accepted synthetic data stands in for the release.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapguard.features.latents import Embedding
from gapguard.measures import bce
from gapguard.measures.values import Interval

REAL, KEPT, REMOVED, ADDED = ROLES = range(4)
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)

_RESAMPLES = 1000
_GROUPS_AT_ONCE = 1024
_ROUNDING = 1e-12  # differences below this are float64's own


@dataclass(frozen=True)
class TrendPoint:
    share: float
    images: int
    bce: float
    expected: float | None  # had the release been more of the accepted synthetic data


@dataclass(frozen=True)
class Trend:
    baseline: float
    candidate: float
    delta: float
    interval: Interval
    excess_delta: float | None  # None where there is no accepted synthetic data to compare with
    excess_interval: Interval | None
    trend: list[TrendPoint]
    flagged: bool

    @property
    def worse_than_growth(self) -> bool:
        return self.excess_interval is not None and self.excess_interval[1] < 0

    @property
    def may_fall_further(self) -> bool:
        """Whether it falls, and a narrower interval could flag it, or tell that from growth."""
        return self.delta < 0 and (not self.flagged or ((self.excess_delta or 0) < 0 and not self.worse_than_growth))


def bce_trend(roles: Sequence[Embedding], groups: Sequence[np.ndarray], seed: int, images: Sequence[int] = ()) -> Trend:
    """`roles` and `groups` hold the vectors and group numbers of REAL, KEPT, REMOVED and ADDED images.

    If those are samples, `images` says how many each stands for.
    """
    sums = [role.bce_sums for role in roles]
    sizes = np.array([each.count for each in sums])
    totals = np.array([[a.total_across(b) for b in sums] for a in sums]) - np.diag([each.diagonal for each in sums])
    pairs, sizes = _pairs(sizes), np.array(images or sizes)
    comparable = sizes[KEPT] + sizes[REMOVED] >= 2

    points = []
    for share in SHARES:
        counts = sizes * [1, 1, 0, 0] + [
            0,
            0,
            round(sizes[REMOVED] * (1 - share)),
            round(sizes[ADDED] * share),
        ]
        expected = float(_mean_with_accepted_data(totals, pairs, counts)) if comparable else None
        points.append(TrendPoint(share, int(counts.sum()), float(_mean(totals, pairs, counts)), expected))
    first, last = points[0], points[-1]

    resampled = _resample([role.vectors for role in roles], groups, seed)
    before, after = sizes * [1, 1, 1, 0], sizes * [1, 1, 0, 1]
    candidates = _mean(*resampled, after)
    interval = _interval(candidates - _mean(*resampled, before))
    return Trend(
        baseline=first.bce,
        candidate=last.bce,
        delta=last.bce - first.bce,
        interval=interval,
        excess_delta=None if last.expected is None else last.bce - last.expected,
        excess_interval=_interval(candidates - _mean_with_accepted_data(*resampled, after)) if comparable else None,
        trend=points,
        flagged=interval[1] < 0,
    )


def _pairs(counts: np.ndarray) -> np.ndarray:
    return np.outer(counts, counts) - np.diag(counts)


def _mean(totals: np.ndarray, pairs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean BCE of a set with `counts` images in each role."""
    means = np.divide(totals, pairs, out=np.zeros_like(totals), where=pairs > 1e-9)
    return (means * _pairs(counts)).sum(axis=(-2, -1)) / _pairs(counts).sum()


def _mean_with_accepted_data(totals: np.ndarray, pairs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The same, if all its synthetic images were like those of the baseline."""
    merge = np.array([[1, 0, 0, 0], [0, 1, 1, 0]])
    return _mean(merge @ totals @ merge.T, merge @ pairs @ merge.T, np.array([counts[REAL], counts[1:].sum()]))


def _interval(values: np.ndarray) -> Interval:
    low, high = np.quantile(np.where(np.abs(values) < _ROUNDING, 0.0, values), [0.025, 0.975])
    return float(low), float(high)


def _resample(vectors: Sequence[np.ndarray], groups: Sequence[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Totals and pair counts for each pair of roles, under random weights on the groups.

    This is the Bayesian bootstrap: no weight is zero, so a small role never vanishes. A group has one
    weight in every role. Pairs within a group count w times and not w², so no image meets its own copy.
    """
    random = np.random.default_rng(seed)
    width = 2 * vectors[0].shape[1] + 2
    left, right = np.zeros((2, len(ROLES), _RESAMPLES, width))
    counts = np.zeros((_RESAMPLES, len(ROLES)))
    totals, pairs = np.zeros((2, _RESAMPLES, len(ROLES), len(ROLES)))
    for first in range(0, np.concatenate(groups).max() + 1, _GROUPS_AT_ONCE):
        group_left, group_right, sizes, own = _group_sums(vectors, groups, first, width)
        weights = random.standard_exponential((_RESAMPLES, sizes.shape[1]))
        for role in ROLES:
            present = sizes[role] > 0
            left[role] += weights[:, present] @ group_left[role, present]
            right[role] += weights[:, present] @ group_right[role, present]
        counts += weights @ sizes.T
        surplus = weights**2 - weights
        totals -= np.tensordot(surplus, np.einsum("agd,bgd->gab", group_left, group_right), 1)
        pairs -= np.tensordot(surplus, np.einsum("ag,bg->gab", sizes, sizes), 1)
        totals[:, ROLES, ROLES] -= weights @ own.T
        pairs[:, ROLES, ROLES] -= weights @ sizes.T
    return totals + np.einsum("ard,brd->rab", left, right), pairs + np.einsum("ra,rb->rab", counts, counts)


def _group_sums(
    vectors: Sequence[np.ndarray], groups: Sequence[np.ndarray], first: int, width: int
) -> tuple[np.ndarray, ...]:
    """For each role and each of the next groups: both factors, the size, and the images' BCE with themselves."""
    count = min(_GROUPS_AT_ONCE, np.concatenate(groups).max() + 1 - first)
    left, right = np.zeros((2, len(ROLES), count, width))
    sizes, own = np.zeros((2, len(ROLES), count))
    for role in ROLES:
        rows = np.flatnonzero((groups[role] >= first) & (groups[role] < first + count))
        for start in range(0, len(rows), _GROUPS_AT_ONCE):
            chunk = rows[start : start + _GROUPS_AT_ONCE]
            factors = bce.factors(bce.logits_of_latents(vectors[role][chunk]))
            terms = (*factors, np.ones(len(chunk)), np.vecdot(*factors))
            for total, values in zip((left, right, sizes, own), terms, strict=True):
                np.add.at(total[role], groups[role][chunk] - first, values)
    return left, right, sizes, own
