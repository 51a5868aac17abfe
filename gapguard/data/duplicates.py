"""Copies of an image, also when resized or recompressed, and the groups that they form.

A k-d tree over the low frequencies of each thumbnail proposes a few neighbours an image, so the search never
compares all pairs. A pair is a copy only if no thumbnail pixel differs much: frames from a fixed camera
share nearly everything but their objects, and a perceptual hash would call them equal.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from gapguard.data.dataset import Sample, corners
from gapguard.data.images import THUMBNAIL_SIDE
from gapguard.data.tree import stem

_NEIGHBOURS = 8
_FREQUENCIES = 5
_FULL_CONTRAST = 40.0  # below this, the tolerance shrinks: dark frames all differ by little
_RMS_SHARE = 0.15  # of the tolerance, for the difference over the whole thumbnail
_CHUNK = 2048
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{20,}$")


def find_copies(queries: Sequence[Sample], among: Sequence[Sample], tolerance: float) -> np.ndarray:
    """Rows (i, j) where queries[i] is a copy of among[j]; at most a few for each query."""
    if not queries or not among:
        return np.empty((0, 2), dtype=int)
    tree = KDTree(np.concatenate([_signatures(among[i : i + _CHUNK]) for i in range(0, len(among), _CHUNK)]))
    radius = _RMS_SHARE * tolerance * THUMBNAIL_SIDE  # the transform keeps distances, so no copy lies beyond
    pairs = []
    for start in range(0, len(queries), _CHUNK):
        signatures = _signatures(queries[start : start + _CHUNK])
        _, neighbours = tree.query(signatures, k=_NEIGHBOURS, distance_upper_bound=radius, eps=0.5)
        for row, column in np.argwhere(neighbours < len(among)):
            i, j = start + row, neighbours[row, column]
            if queries[i] is not among[j] and _is_copy(queries[i], among[j], tolerance):
                pairs.append((i, j))
    return np.array(pairs, dtype=int).reshape(-1, 2)


def _signatures(samples: Sequence[Sample]) -> np.ndarray:
    thumbnails = np.stack([sample.facts.thumbnail for sample in samples]).astype(np.float32)
    return dctn(thumbnails, axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES].reshape(len(samples), -1)


def _is_copy(first: Sample, second: Sample, tolerance: float) -> bool:
    return first.md5 == second.md5 or look_alike(first.facts.thumbnail, second.facts.thumbnail, tolerance)


def look_alike(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    allowed = tolerance * min(1.0, float(first.std()) / _FULL_CONTRAST)
    difference = first.astype(np.float32) - second
    return bool(np.abs(difference).max() < allowed and np.sqrt(np.mean(difference**2)) < _RMS_SHARE * allowed)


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
        if first != row and not sample.augmented and _is_copy(samples[first], sample, _FULL_CONTRAST):
            repeated[[first, row]] = True
    return repeated
