"""The frames that networks see of a large set. They follow from its content, so every run sees the same."""

from collections.abc import Sequence

import numpy as np

from gapguard.data.dataset import Sample, by_source, corners, natural_order
from gapguard.measures.boxes import areas

_STRETCHES, _SIZES = 10, 3  # into which a source is stratified, beside its classes
_ORDERS_REMEMBERED = 64

_orders: dict[int, np.ndarray] = {}


def is_large(count: int, sample: int | None) -> bool:
    """A sample may grow to twice its size, so a set of no more is seen whole."""
    return sample is not None and count > 2 * sample


def drawn(samples: Sequence[Sample], count: int, skip: int = 0) -> list[Sample]:
    """In proportion from each source, stretch of its run, class and size of box. A larger count adds to a smaller.

    `skip` leaves out those that so many would be, as long as there are others.
    """
    if len(samples) <= count:
        return list(samples)
    key = hash(tuple((sample.digest, sample.file) for sample in samples))  # a check draws from one set many times
    if key not in _orders:
        if len(_orders) >= _ORDERS_REMEMBERED:
            _orders.clear()
        _orders[key] = _drawing_order(samples)
    return [samples[row] for row in _orders[key][min(skip, len(samples) - count) :][:count]]


def sample_of(samples: Sequence[Sample], sample: int | None) -> Sequence[Sample]:
    return drawn(samples, sample) if sample and is_large(len(samples), sample) else samples


def measured_part(samples: Sequence[Sample], sample: int | None) -> Sequence[Sample]:
    """Measures ask no question that would let a sample grow, so they take the grown one at once."""
    return sample_of(samples, sample and 2 * sample)


def box_sizes(samples: Sequence[Sample]) -> np.ndarray:
    """For each image, the mean log of its boxes' areas; NaN if it has none."""
    counts = np.array([len(sample.objects) for sample in samples], int)
    sizes = np.log(areas(corners([box for sample in samples for box in sample.objects])))
    sums = np.bincount(np.repeat(np.arange(len(samples)), counts), sizes, len(samples))
    return np.divide(sums, counts, out=np.full(len(samples), np.nan), where=counts > 0)


def _drawing_order(samples: Sequence[Sample]) -> np.ndarray:
    """Within a stratum, frames come by their hash, at even steps from a start of its own."""
    chance = np.array([int(sample.md5[:13], 16) for sample in samples]) / 16**13
    strata = np.unique(_strata(samples), axis=0, return_inverse=True)[1].ravel()
    rows = np.lexsort((chance, strata))
    starts, sizes = np.searchsorted(strata[rows], strata[rows]), np.bincount(strata)[strata[rows]]
    start = chance[rows][starts] * 2**20 % 1
    return rows[np.argsort((np.arange(len(rows)) - starts + start) / sizes, kind="stable")]


def _strata(samples: Sequence[Sample]) -> np.ndarray:
    places: dict[Sample, int] = {}
    for number, run in enumerate(by_source(samples).values()):
        run.sort(key=natural_order)
        places |= {sample: number * _STRETCHES + row * _STRETCHES // len(run) for row, sample in enumerate(run)}
    labels = [{box.label for box in sample.objects} for sample in samples]
    names, counts = np.unique(["", *(label for each in labels for label in each)], return_counts=True)
    rank = {name: rank for rank, name in enumerate(names[np.argsort(counts, kind="stable")].tolist())}
    rarest = [min(map(rank.__getitem__, each), default=-1) for each in labels]
    sizes = np.nan_to_num(box_sizes(samples))
    size = np.searchsorted(np.quantile(sizes, np.arange(1, _SIZES) / _SIZES), sizes)
    return np.column_stack([[places[sample] for sample in samples], rarest, size])
