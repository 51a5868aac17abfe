"""What to train on, in which shares and for how long, and the seeded order in which it is drawn."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gapguard.data.dataset import Sample
from gapguard.results import digest, seed_from

REAL = "(real)"  # the name of the real train split among a recipe's sources


@dataclass(frozen=True)
class Phase:
    weights: Mapping[str, float]  # each source is drawn in proportion to its number, and evenly within
    length: float = 1.0  # as a share of one whole training's steps


@dataclass(frozen=True)
class Recipe:
    title: str
    sources: Mapping[str, Sequence[Sample]]
    phases: tuple[Phase, ...]

    @classmethod
    def weighted(cls, title: str, pools: Mapping[str, tuple[Sequence[Sample], float]]) -> "Recipe":
        weights = {name: weight for name, (_, weight) in pools.items()}
        return cls(title, {name: samples for name, (samples, _) in pools.items()}, (Phase(weights),))

    @classmethod
    def pooled(
        cls, title: str, real: Sequence[Sample], added: Sequence[Sample] = (), real_share: float | None = None
    ) -> "Recipe":
        """Every added image counts alike, and so does the real data's unless it has a share of its own."""
        sources = defaultdict(list)
        for sample in added:
            sources[sample.source].append(sample)
        each = 1.0 if real_share is None else (1 - real_share) / max(len(added), 1)
        pools = {name: (samples, each * len(samples)) for name, samples in sources.items()}
        return cls.weighted(title, {REAL: (real, len(real) if real_share is None else real_share), **pools})

    @property
    def is_empty(self) -> bool:
        return not any(self.sources.values())

    def after(self, phase: Phase) -> "Recipe":
        return replace(self, phases=(phase, *self.phases))

    def mix(self, phase: Phase) -> "Draws":
        pools = ((self.sources[name], weight) for name, weight in phase.weights.items() if weight)
        return Draws.of([(sample, weight / len(samples)) for samples, weight in pools for sample in samples])


@dataclass(frozen=True)
class Draws:
    """One phase, image by image."""

    samples: tuple[Sample, ...]
    shares: np.ndarray  # of all draws, for each image

    @classmethod
    def of(cls, weighted: Sequence[tuple[Sample, float]]) -> "Draws":
        weighted = sorted(weighted, key=lambda pair: (pair[0].digest, pair[1]))
        weights = np.array([weight for _, weight in weighted])
        return cls(tuple(sample for sample, _ in weighted), weights / weights.sum())

    @classmethod
    def blend(cls, phases: Sequence[tuple["Draws", int]]) -> "Draws":
        """One mix in which each image is drawn as often as in all these mixes, each for its steps."""
        draws: dict[Sample, float] = defaultdict(float)
        for mix, steps in phases:
            for sample, share in zip(mix.samples, mix.shares * steps, strict=True):
                draws[sample] += share
        return cls.of(list(draws.items()))

    def epoch(self, most: int, seed: int) -> list[Sample]:
        """For a trainer that draws evenly: an image with a larger share is listed more often."""
        return [sample for sample, _ in self.draw(min(round(1 / self.shares.min()), most), seed)]

    @cached_property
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
            identities[row] = seed_from(seed, sample.lot, copies[sample.lot])
            copies[sample.lot] += 1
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
