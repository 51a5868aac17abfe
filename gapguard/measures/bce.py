"""Binary cross entropy between vectors, averaged over both orders.

With p = sigmoid(z), one order is mean(softplus(z_x) − p_y·z_x), which is bilinear in terms of each image.
So the sum over all pairs comes from a few sums over images.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

CLAMP = 1e-6
_MAX_LOGIT = float(np.log((1 - CLAMP) / CLAMP))
_ROWS = 64  # keeps the working arrays in the processor's cache


def logits_of_latents(latents: np.ndarray) -> np.ndarray:
    """Clamping p = sigmoid(z) is clamping z."""
    return np.clip(latents, -_MAX_LOGIT, _MAX_LOGIT, dtype=np.float64)


def logits_of_probabilities(probabilities: np.ndarray) -> np.ndarray:
    clamped = np.clip(probabilities, CLAMP, 1 - CLAMP, dtype=np.float64)
    return np.log(clamped / (1 - clamped))


def terms(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and each row's mean of −log(1 − p)."""
    odds = np.exp(logits)
    total = odds + 1
    odds /= total
    return odds, np.log(total, out=total).mean(axis=1)


def factors(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows such that BCE(x, y) = left[x] · right[y]."""
    probabilities, softplus = terms(logits)
    ones, scale = np.ones(len(logits)), -0.5 / logits.shape[1]
    left = np.column_stack([probabilities, logits, softplus, ones])
    return left, np.column_stack([logits * scale, probabilities * scale, ones / 2, softplus / 2])


@dataclass(frozen=True)
class BceSums:
    """All that the mean BCE of a set needs. Sums from any batches or machines merge with `+`."""

    count: int
    probabilities: np.ndarray
    logits: np.ndarray
    softplus: float
    diagonal: float  # the sum of each image's BCE with itself

    @classmethod
    def of_latents(cls, latents: np.ndarray) -> "BceSums":
        zeros = np.zeros(latents.shape[1])
        chunks = (logits_of_latents(latents[i : i + _ROWS]) for i in range(0, len(latents), _ROWS))
        return reduce(cls.__add__, map(cls._of_logits, chunks), cls(0, zeros, zeros, 0.0, 0.0))

    @classmethod
    def _of_logits(cls, logits: np.ndarray) -> "BceSums":
        probabilities, softplus = terms(logits)
        total = float(softplus.sum())
        own = float(np.einsum("nd,nd->", probabilities, logits)) / logits.shape[1]
        return cls(len(logits), probabilities.sum(axis=0), logits.sum(axis=0), total, total - own)

    def __add__(self, other: "BceSums") -> "BceSums":
        return BceSums(
            self.count + other.count,
            self.probabilities + other.probabilities,
            self.logits + other.logits,
            self.softplus + other.softplus,
            self.diagonal + other.diagonal,
        )

    def total_across(self, other: "BceSums") -> float:
        products = self.probabilities @ other.logits + other.probabilities @ self.logits
        return float(self.softplus * other.count + other.softplus * self.count - products / len(self.logits)) / 2

    def total_within(self) -> float:
        """Over ordered pairs of distinct images."""
        return self.total_across(self) - self.diagonal

    def mean(self) -> float:
        return self.total_within() / (self.count * (self.count - 1))


def leave_one_out(latents: np.ndarray, whole: BceSums) -> np.ndarray:
    """For images of a set with the sums `whole`: its mean BCE with each, less its mean BCE without."""
    n, width = whole.count, latents.shape[1]
    effects = np.zeros(len(latents))
    for start in range(0, len(latents) if n > 2 else 0, 1024):
        logits = logits_of_latents(latents[start : start + 1024])
        probabilities, softplus = terms(logits)
        products = probabilities @ whole.logits + logits @ whole.probabilities
        with_all = (softplus * n + whole.softplus - products / width) / 2
        with_others = with_all - (softplus - (probabilities * logits).mean(axis=1))
        without = (whole.total_within() - 2 * with_others) / ((n - 1) * (n - 2))
        effects[start : start + 1024] = whole.mean() - without
    return effects
