"""Density and coverage (Naeem et al., 2020): how a set fills the neighbourhoods of reference images."""

from collections.abc import Iterator

import numpy as np

from gapguard.measures.values import Measure, unavailable

NEIGHBOURS = 5
_BLOCK = 1024


def _distance_tiles(rows: np.ndarray, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for top in range(0, len(rows), _BLOCK):
        first = rows[top : top + _BLOCK].astype(np.float64)
        for left in range(0, len(columns), _BLOCK):
            second = columns[left : left + _BLOCK].astype(np.float64)
            squares = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T
            yield slice(top, top + _BLOCK), np.sqrt(squares.clip(min=0))


def _kth_distance(rows: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
    nearest = np.full((len(rows), k), np.inf)
    for block, distances in _distance_tiles(rows, among):
        nearest[block] = np.partition(np.hstack([nearest[block], distances]), k - 1, axis=1)[:, :k]
    return nearest.max(axis=1)


def _radii(reference: np.ndarray) -> np.ndarray:
    """To each image's fifth neighbour, and a hair more, so that an exact copy lies inside."""
    return _kth_distance(reference, reference, NEIGHBOURS + 1) * (1 + 1e-9) + 1e-5


def remoteness(vectors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each reference image: the distance to the nearest of `vectors`, in neighbourhood radii."""
    return _kth_distance(reference, vectors, 1) / _radii(reference)


def can_compare(vectors: np.ndarray, reference: np.ndarray) -> bool:
    return len(vectors) > 0 and len(reference) > NEIGHBOURS


_TOO_FEW = unavailable(f"needs more than {NEIGHBOURS} reference images, and an image to compare")


def coverage(vectors: np.ndarray, reference: np.ndarray) -> Measure:
    if not can_compare(vectors, reference):
        return _TOO_FEW
    return Measure(float((remoteness(vectors, reference) <= 1).mean()), closer="higher")


def density(vectors: np.ndarray, reference: np.ndarray) -> Measure:
    if not can_compare(vectors, reference):
        return _TOO_FEW
    radii = _radii(reference)
    inside = sum(int((tile <= radii[block, None]).sum()) for block, tile in _distance_tiles(reference, vectors))
    return Measure(inside / (NEIGHBOURS * len(vectors)), closer="higher")
