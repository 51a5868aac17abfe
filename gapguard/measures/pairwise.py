"""The distribution of a measure over pairs, tile by tile: no n×n matrix, and no whole dataset in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from gapguard.measures.values import Closer, Interval, Measure, unavailable
from gapguard.progress import in_threads

_MAX_GRAM_WIDTH = 4200  # wider factors, such as an image's, would need a Gram matrix of gigabytes
_SAMPLED_TILE_SIDE = 16
_MIN_SAMPLED_TILES = 100


class Rows(Protocol):
    """An array, or anything that loads the rows asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Bilinear:
    """m(x, y) = left(x) · right(y), so that its mean and variance follow from sums over rows."""

    prepare: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    closer: Closer

    def tile(self, first: Any, second: Any | None) -> np.ndarray:
        if second is None:
            return (first[0] @ first[1].T)[np.triu_indices(len(first[0]), 1)]
        return (first[0] @ second[1].T).ravel()


@dataclass(frozen=True)
class PairByPair:
    """Any symmetric measure. `compare` takes one prepared row and a sequence of others."""

    prepare: Callable[[np.ndarray], Sequence[Any] | np.ndarray]
    compare: Callable[[Any, Any], np.ndarray]
    closer: Closer
    at_once: int = 256  # so many others meet every row before the next do, and stay in the processor's cache

    def tile(self, first: Any, second: Any | None) -> np.ndarray:
        values = []
        for start in range(0, len(first if second is None else second), self.at_once):
            end = start + self.at_once
            if second is None:
                values += [self.compare(row, first[max(start, i + 1) : end]) for i, row in enumerate(first[:end])]
            else:
                values += [self.compare(row, second[start:end]) for row in first]
        return np.concatenate(values)


PairMeasure = Bilinear | PairByPair


def over_pairs(
    measure: PairMeasure, rows: Rows, against: Rows | None = None, max_pairs: int = 50_000, seed: int = 0
) -> Measure:
    """Over the distinct pairs of `rows`, or the pairs across two sets; sampled beyond `max_pairs`."""
    n = len(rows)
    total = n * (n - 1) // 2 if against is None else n * len(against)
    if total == 0:
        return unavailable("needs 2 images" if against is None else "needs an image in each set")
    width = rows[np.arange(1)].size
    block = 256 if width <= 4096 else 24
    exhaustive = total <= max_pairs
    tiles = (
        _all_tiles(measure, rows, against, block)
        if exhaustive
        else _sampled_tiles(measure, rows, against, max_pairs, seed)
    )
    with threadpool_limits(1, "blas"):  # the tiles already fill every core
        result = _summarise(tiles, exhaustive, measure.closer)
    if not exhaustive and isinstance(measure, Bilinear):
        mean, std = _closed_form(measure, rows, against, 1024 if width <= 4096 else block)
        result = replace(result, mean=mean, exact=True, interval=None)
        if std is not None:
            result = replace(result, std=std, std_exact=True)
    assert result.mean is not None
    return replace(result, eq1=result.mean * (n - 1) / (2 * n)) if against is None else result


def _blocks(count: int, size: int) -> list[np.ndarray]:
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]


def _all_tiles(measure: PairMeasure, rows: Rows, against: Rows | None, block: int) -> Iterator[np.ndarray]:
    others = rows if against is None else against
    other_blocks = _blocks(len(others), block)

    def tasks() -> Iterator[tuple[Any, np.ndarray | None]]:
        for position, indices in enumerate(_blocks(len(rows), block)):
            first = measure.prepare(rows[indices])
            yield from ((first, columns) for columns in other_blocks[position + 1 if against is None else 0 :])
            if against is None:
                yield first, None

    def tile(task: tuple[Any, np.ndarray | None]) -> np.ndarray:
        first, columns = task
        return measure.tile(first, None if columns is None else measure.prepare(others[columns]))

    return in_threads(tile, tasks(), ahead=8)


def _sampled_tiles(
    measure: PairMeasure, rows: Rows, against: Rows | None, max_pairs: int, seed: int
) -> Iterator[np.ndarray]:
    """Independent tiles of random rows and columns: each row that is loaded serves several pairs."""
    random = np.random.default_rng(seed)
    others = rows if against is None else against
    side = max(1, min(_SAMPLED_TILE_SIDE, math.isqrt(max_pairs // _MIN_SAMPLED_TILES)))
    side = min(side, len(rows) // 2 if against is None else min(len(rows), len(against)))

    def draw() -> Sequence[np.ndarray]:
        if against is None:
            return np.split(random.choice(len(rows), 2 * side, replace=False), 2)
        return [random.choice(len(each), side, replace=False) for each in (rows, against)]

    def tile(indices: Sequence[np.ndarray]) -> np.ndarray:
        return measure.tile(measure.prepare(rows[indices[0]]), measure.prepare(others[indices[1]]))

    return in_threads(tile, (draw() for _ in range(max(2, max_pairs // side**2))), ahead=8)


def _summarise(tiles: Iterator[np.ndarray], exhaustive: bool, closer: Closer) -> Measure:
    powers, count, origin, tile_means = np.zeros(4), 0, 0.0, []
    for values in tiles:
        if len(values):
            origin = origin if count else float(values.mean())  # moments about zero would cancel
            shifted = values - origin
            squares = shifted * shifted
            powers += shifted.sum(), squares.sum(), squares @ shifted, squares @ squares
            count += len(values)
            tile_means.append(values.mean())
    m1, m2, m3, m4 = (powers / count).tolist()
    variance = max(m2 - m1**2, 0.0)
    varies = variance > 1e-20 * max(1.0, origin**2)
    return Measure(
        mean=origin + m1,
        closer=closer,
        exact=exhaustive,
        interval=None if exhaustive else interval_of_mean(np.array(tile_means)),
        std=math.sqrt(variance) if varies else 0.0,
        std_exact=exhaustive,
        skew=(m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5 if varies else None,
        kurtosis=(m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3 if varies else None,
        pairs=count,
        reason=None if varies else "all pairs are equal, so there is no skew or kurtosis",
    )


def interval_of_mean(independent_values: np.ndarray) -> Interval:
    """Student's 95% interval."""
    count = len(independent_values)
    margin = stdtrit(count - 1, 0.975) * independent_values.std(ddof=1) / math.sqrt(count)
    return float(independent_values.mean() - margin), float(independent_values.mean() + margin)


def _closed_form(measure: Bilinear, rows: Rows, against: Rows | None, block: int) -> tuple[float, float | None]:
    """Σ m = Σleft · Σright, and Σ m² = ⟨leftᵀleft, rightᵀright⟩; within a set, less the diagonal."""
    sums: list[Any] = [0.0, 0.0]
    grams: list[Any] = [0.0, 0.0]
    diagonal = np.zeros(2)
    with_grams = measure.prepare(rows[np.arange(1)])[0].shape[1] <= _MAX_GRAM_WIDTH
    for source, sides in [(rows, (0, 1))] if against is None else [(rows, (0,)), (against, (1,))]:
        for indices in _blocks(len(source), block):
            factors = measure.prepare(source[indices])
            for side in sides:
                sums[side] += factors[side].sum(axis=0)
                if with_grams:
                    grams[side] += factors[side].T @ factors[side]
            if against is None:
                own = np.einsum("nd,nd->n", *factors)
                diagonal += own.sum(), own @ own
    pairs = len(rows) * (len(rows) - 1 if against is None else len(against))
    mean = float(sums[0] @ sums[1] - diagonal[0]) / pairs
    if not with_grams:
        return mean, None
    return mean, math.sqrt(max((np.vdot(*grams) - diagonal[1]) / pairs - mean**2, 0.0))
