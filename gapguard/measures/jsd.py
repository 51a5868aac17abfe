"""The Jensen-Shannon divergence, as H(mixture) − (H(p) + H(q)) / 2: one logarithm a component and pair."""

import numpy as np

_TINY = 1e-300  # stands in for zero, so that 0·log 0 is 0 and a black image is uniform
_VALUES_AT_ONCE = 48_000  # stays in the processor's cache


def prepare(rows: np.ndarray) -> np.ndarray:
    """Half of each distribution, and in a last column half of its entropy."""
    prepared = np.empty((len(rows), rows[0].size + 1))
    shares = prepared[:, :-1]
    np.maximum(rows.reshape(len(rows), -1), np.float64(_TINY), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    prepared[:, -1] = -np.vecdot(shares, np.log(shares))
    prepared /= 2
    return prepared


def compare(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    entropies = np.empty(len(others))
    step = max(1, _VALUES_AT_ONCE // len(row))
    for start in range(0, len(others), step):
        mixture = others[start : start + step, :-1] + row[:-1]
        entropies[start : start + step] = -np.vecdot(mixture, np.log(mixture))
    return np.maximum(entropies - others[:, -1] - row[-1], 0)
