"""The change in F1 between two sides trained with paired seeds, with seed and validation noise in its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from gapguard.measures.values import Interval
from gapguard.scoring.matching import f1_of

SOFTNESS = 0.15  # in confidence; see Matches.counts

_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100


@dataclass(frozen=True)
class Change:
    f1_before: float
    f1_after: float
    by_seed: np.ndarray  # seeds × (before, after)
    seed_variance: float  # of the mean change
    validation_variance: float
    groups: int
    seed_degrees: int = 0  # of freedom, if more seeds than its own tell their variance

    @property
    def delta(self) -> float:
        return self.f1_after - self.f1_before

    def margin(self, tail: float) -> float:
        """Cochran and Cox's margin, which leaves `tail` on each side. Welch's is too narrow for a few seeds."""
        variances = np.array([self.seed_variance, self.validation_variance])
        if variances.sum() < 1e-20:
            return 0.0
        quantiles = stdtrit(np.maximum([self.seed_degrees or len(self.by_seed) - 1, self.groups - 1], 1), 1 - tail)
        return float(quantiles @ variances / np.sqrt(variances.sum()))

    def interval(self, tail: float) -> Interval:
        if self.groups < 2:  # one scene says nothing about another
            return -1.0, 1.0
        return max(self.delta - self.margin(tail), -1.0), min(self.delta + self.margin(tail), 1.0)


def compare(
    before: Sequence[ArrayLike], after: Sequence[ArrayLike], groups: np.ndarray, label: int | None = None
) -> Change:
    """Each side has one array of counts a seed. Both are scored on the same resampled `groups` of images."""
    by_image = np.array([before, after])
    by_image = by_image.sum(axis=3) if label is None else by_image[:, :, :, label]
    count = int(groups.max()) + 1
    by_group = np.zeros((count, 2, len(before), 3))
    np.add.at(by_group, groups, by_image.transpose(2, 0, 1, 3))

    by_seed = f1_of(by_group.sum(axis=0)).T
    random = np.random.default_rng(0)
    resampled = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES_AT_ONCE)
        resampled.append(np.diff(f1_of(np.tensordot(draws, by_group, 1)), axis=1)[:, 0])
    changes, seeds = np.concatenate(resampled), len(before)  # resamples × seeds
    seed_variance = twice = 0.0
    if seeds > 1:
        seed_variance = float(np.diff(by_seed).var(ddof=1) / seeds)
        # What one seed does to one image shows between seeds and between images alike, and must count once.
        twice = float((changes - changes.mean(axis=0)).var(axis=1, ddof=1).mean() / seeds)
    return Change(
        f1_before=float(by_seed[:, 0].mean()),
        f1_after=float(by_seed[:, 1].mean()),
        by_seed=by_seed,
        seed_variance=seed_variance,
        validation_variance=max(float(changes.mean(axis=1).var()) - min(twice, seed_variance), 0.0),
        groups=count,
    )
