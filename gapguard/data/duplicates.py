"""Copies of an image, also when resized or recompressed, and the groups that they form.

A k-d tree over the low frequencies of each thumbnail proposes a few neighbours an image, so the search never
compares all pairs. A pair is a copy only if no thumbnail pixel differs much: frames from a fixed camera
share nearly everything but their objects, and a perceptual hash would call them equal.
"""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.fft import dct
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from gapguard.data.dataset import Sample, corners
from gapguard.data.images import THUMBNAIL_SIDE
from gapguard.data.tree import stem
from gapguard.process import cores
from gapguard.progress import batches

_NEIGHBOURS = 8
_WAVES = dct(np.eye(THUMBNAIL_SIDE, dtype=np.float32), axis=0, norm="ortho")[:5]  # the lowest frequencies
_FULL_CONTRAST = 40.0  # below this, the tolerance shrinks: dark frames all differ by little
_RMS_SHARE = 0.15  # of the tolerance, for the difference over the whole thumbnail
_CHUNK = 2048
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{20,}$")


def find_copies(queries: Sequence[Sample], among: Sequence[Sample], tolerance: float) -> np.ndarray:
    """Rows (i, j) where queries[i] is a copy of among[j]; at most a few for each query."""
    if not queries or not among:
        return np.empty((0, 2), dtype=int)
    theirs = np.concatenate([_signatures(some) for some in batches(among, _CHUNK)])
    tree = KDTree(theirs)
    radius = _RMS_SHARE * tolerance * THUMBNAIL_SIDE  # the transform keeps distances, so no copy lies beyond
    pairs: list[tuple[int, int]] = []
    for start in range(0, len(queries), _CHUNK):
        signatures = (
            theirs[start : start + _CHUNK] if queries is among else _signatures(queries[start : start + _CHUNK])
        )
        _, neighbours = tree.query(signatures, k=_NEIGHBOURS, distance_upper_bound=radius, eps=0.5, workers=cores())
        near = ((start + row, neighbours[row, column]) for row, column in np.argwhere(neighbours < len(among)))
        for some in batches([(i, j) for i, j in near if queries[i] is not among[j]], _CHUNK):
            pairs += compress(some, _are_copies([queries[i] for i, _ in some], [among[j] for _, j in some], tolerance))
    return np.array(pairs, dtype=int).reshape(-1, 2)


def thumbnails(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.facts.thumbnail for sample in samples], np.float32)


def _signatures(samples: Sequence[Sample]) -> np.ndarray:
    return (_WAVES @ thumbnails(samples) @ _WAVES.T).reshape(len(samples), -1)


def _are_copies(first: Sequence[Sample], second: Sequence[Sample], tolerance: float) -> np.ndarray:
    same = [ours.md5 == theirs.md5 for ours, theirs in zip(first, second, strict=True)]
    return look_alike(thumbnails(first), thumbnails(second), tolerance) | same


def look_alike(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """Of thumbnails, pair by pair."""
    allowed, difference = tolerance * np.minimum(1.0, first.std(axis=(-2, -1)) / _FULL_CONTRAST), np.abs(first - second)
    typical = np.sqrt(np.mean(difference**2, axis=(-2, -1)))
    return (difference.max(axis=(-2, -1)) < allowed) & (typical < _RMS_SHARE * allowed)


def source_name(sample: Sample) -> str:
    """The stem, less the suffix that Roboflow gives each augmented copy of one photograph."""
    return _ROBOFLOW_COPY.sub("", stem(sample.name))


def group_images(samples: Sequence[Sample], group_by: str | None, tolerance: float) -> np.ndarray:
    """A group number for each image. Copies share a group, and so do names with one `group_by` match.

    Groups are numbered in content order, so that file names do not change what a seed draws.
    """
    links = find_copies(samples, samples, tolerance).tolist()
    first_with_key: dict[tuple[str, str], int] = {}
    for index, sample in enumerate(samples):
        keys = [("content", sample.md5)]
        if _ROBOFLOW_COPY.search(stem(sample.name)):
            keys.append(("roboflow", source_name(sample)))
        if group_by and (match := re.search(group_by, sample.name)):
            keys.append(("name", match.group(1 if match.groups() else 0)))
        links += [(index, first_with_key.setdefault(key, index)) for key in keys]
    rows, columns = np.array(links, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(samples), len(samples)))
    components = connected_components(graph, directed=False)[1]
    by_content = sorted(range(len(samples)), key=lambda row: samples[row].md5)
    numbers = {component: number for number, component in enumerate(dict.fromkeys(components[by_content]))}
    return np.array([numbers[component] for component in components], int)


def repeats(samples: Sequence[Sample]) -> np.ndarray:
    """Which show a scene that is there more than once: the same boxes, on much the same picture."""
    firsts, repeated = dict[bytes, int](), np.zeros(len(samples), bool)
    for row, sample in enumerate(samples):
        first = firsts.setdefault(corners(sample.objects).round(3).tobytes(), row)
        if first != row and not sample.augmented and _are_copies([samples[first]], [sample], _FULL_CONTRAST)[0]:
            repeated[[first, row]] = True
    return repeated
