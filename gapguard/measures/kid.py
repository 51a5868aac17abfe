"""The Kernel Inception Distance: unbiased squared MMD under the cubic kernel. It can be slightly negative."""

import numpy as np

from gapguard.measures.pairwise import interval_of_mean
from gapguard.measures.values import Measure, unavailable

_BLOCK = 512
_SUBSETS = 50
_SUBSET_SIZE = 1000


def kernel_distance(features: np.ndarray, reference: np.ndarray, max_exact: int = 5000, seed: int = 0) -> Measure:
    if min(len(features), len(reference)) < 2:
        return unavailable("needs 2 images in each set")
    if max(len(features), len(reference)) <= max_exact:
        return Measure(_mmd(features, reference), closer="lower")
    random = np.random.default_rng(seed)

    def subset(rows: np.ndarray) -> np.ndarray:
        return rows[random.choice(len(rows), min(len(rows), _SUBSET_SIZE, max_exact), replace=False)]

    values = np.array([_mmd(subset(features), subset(reference)) for _ in range(_SUBSETS)])
    return Measure(float(values.mean()), closer="lower", exact=False, interval=interval_of_mean(values))


def _mmd(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first.astype(np.float64), second.astype(np.float64)

    def within(rows: np.ndarray) -> float:
        diagonal = ((np.vecdot(rows, rows) / rows.shape[1] + 1) ** 3).sum()
        return (_kernel_sum(rows, rows) - diagonal) / (len(rows) * (len(rows) - 1))

    return float(within(first) + within(second) - 2 * _kernel_sum(first, second) / (len(first) * len(second)))


def _kernel_sum(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for start in range(0, len(first), _BLOCK):
        base = first[start : start + _BLOCK] @ second.T / first.shape[1] + 1
        total += np.vdot(base * base, base)
    return total
