"""A training set with a sampling weight for each image, and the seeded order in which it is drawn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapguard.data.dataset import Sample
from gapguard.results import digest, seed_from


@dataclass(frozen=True)
class Mix:
    samples: tuple[Sample, ...]
    shares: np.ndarray  # of all draws, for each image

    @classmethod
    def of_pools(cls, *pools: tuple[Sequence[Sample], float]) -> "Mix":
        """Each pool is drawn in proportion to its number, and evenly within."""
        weighted = [(sample, amount / len(samples)) for samples, amount in pools for sample in samples if amount]
        weighted.sort(key=lambda pair: (pair[0].digest, pair[1]))
        weights = np.array([weight for _, weight in weighted])
        return cls(tuple(sample for sample, _ in weighted), weights / weights.sum())

    @classmethod
    def of(cls, real: Sequence[Sample], added: Sequence[Sample], real_share: float | None) -> "Mix":
        if real_share is None:
            return cls.of_pools((real, len(real)), (added, len(added)))
        return cls.of_pools((real, real_share), (added, 1 - real_share))

    @property
    def digest(self) -> str:
        return digest([sample.digest for sample in self.samples], self.shares.round(12))

    def draw(self, count: int, seed: int) -> list[tuple[Sample, int]]:
        """`count` images, each with a number that rises by one whenever the image comes again.

        An image's k-th turn falls at a random time within its k-th period, and the times depend on its
        own hash alone. So every image gets its share, a large set is sampled in proportion, and two mixes
        meet their common images in the same order, which pairs the trial's trainings closely.
        """
        copies: Counter[str] = Counter()
        identities = np.empty(len(self.samples), np.uint64)
        for row, sample in enumerate(self.samples):
            identities[row] = seed_from(seed, sample.md5, copies[sample.md5])
            copies[sample.md5] += 1
        rates = self.shares * count
        turns = np.ceil(rates).astype(int) + 1
        rows = np.repeat(np.arange(len(turns)), turns)
        turn = np.arange(len(rows)) - np.repeat(np.cumsum(turns) - turns, turns)
        times = (turn + _uniform(identities[rows] + turn.astype(np.uint64))) / rates[rows]
        first = np.argsort(times, kind="stable")[:count]
        return [(self.samples[rows[i]], int(identities[rows[i]] % 1024 + turn[i])) for i in first]


def _uniform(keys: np.ndarray) -> np.ndarray:
    """SplitMix64: one number in [0, 1) for each key."""
    keys = keys * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return (keys ^ (keys >> np.uint64(31))) / 2.0**64
