"""Images that show a part of another image, or its mirror image, at any size.

Low frequencies propose a few originals for each image, and a window in each. The window is then fitted, first to the
thumbnail and at last to the original's pixels, where the rule for copies decides.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy.fft import dct

from gapguard.data.dataset import Sample
from gapguard.data.duplicates import look_alike
from gapguard.data.images import THUMBNAIL_SIDE, resize

_CELLS = 16  # the windows that are tried first have their edges on such a grid
_SPANS = np.array([(a, b) for a in range(_CELLS) for b in range(a + _CELLS // 2, _CELLS + 1)]) / _CELLS
_FREQUENCIES = 6
_CANDIDATES = 3
_COARSE_SIDE, _FINE_SIDE = 16, 256
_MIN_LIKENESS = 0.6  # the correlation of the low frequencies
_MOST_COARSE_ERROR = 0.25  # as a share of the image's contrast
_ROUNDS, _NUDGE = 5, 2e-3
_SCORES_AT_ONCE = 20_000_000


def find_crops(queries: Sequence[Sample], among: Sequence[Sample], tolerance: float) -> dict[Sample, Sample]:
    """For each query that is one, its original: the closest, since frames of one video are much alike."""
    if not queries or not among:
        return {}
    originals = np.stack([sample.facts.thumbnail for sample in among]).astype(np.float32)
    index = _signatures(originals, _SPANS)
    grey = lru_cache(512)(lambda row: _grey(among[row]))
    found: dict[Sample, tuple[float, Sample]] = {}
    at_once = max(_SCORES_AT_ONCE // (index.shape[0] * index.shape[1]), 1)
    for start in range(0, len(queries), at_once):
        some = queries[start : start + at_once]
        thumbnails = np.stack([sample.facts.thumbnail for sample in some]).astype(np.float32)
        for shown in (thumbnails, thumbnails[:, :, ::-1]):
            for row, window in _suspects(shown, originals, index).items():
                error, original = _closest(shown[row], window, originals, grey, tolerance)
                if error < found.get(some[row], (np.inf,))[0]:
                    found[some[row]] = error, among[original]
    return {query: original for query, (_, original) in found.items()}


def _suspects(shown: np.ndarray, originals: np.ndarray, index: np.ndarray) -> dict[int, np.ndarray]:
    """By row, the window in which some thumbnail looks nearly the same."""
    scores = np.tensordot(_signatures(shown, np.array([[0.0, 1.0]]))[:, 0], index, (1, 2))
    best = scores.max(axis=2)
    rows, ranks = np.nonzero(np.sort(best, axis=1)[:, : -_CANDIDATES - 1 : -1] >= _MIN_LIKENESS)
    columns = np.argsort(-best, axis=1)[rows, ranks]
    windows = _SPANS[np.column_stack(np.divmod(scores[rows, columns].argmax(axis=1), len(_SPANS)))]
    small = _seen(shown[rows], np.tile([0.0, 1.0], (len(rows), 2, 1)), _COARSE_SIDE)
    windows = _fitted(small, originals[columns], windows)
    errors = _error(small, _seen(originals[columns], windows, _COARSE_SIDE))
    close = np.flatnonzero(errors < _MOST_COARSE_ERROR * small.std(axis=(1, 2)))
    return {rows[each]: windows[each] for each in close[np.argsort(-errors[close])]}  # the closest comes last


def _closest(
    shown: np.ndarray, window: np.ndarray, originals: np.ndarray, grey: Callable[[int], np.ndarray], tolerance: float
) -> tuple[float, int]:
    """The error and the row of the original. The error is infinite if there is none."""
    rows = np.argsort(_error(shown, _seen(originals, window[None], THUMBNAIL_SIDE)))[:_CANDIDATES]
    pixels = np.stack([grey(row) for row in rows.tolist()])
    seen = _seen(pixels, _fitted(shown[None], pixels, np.tile(window, (len(rows), 1, 1))), THUMBNAIL_SIDE)
    errors = np.where([look_alike(shown, each, tolerance) for each in seen], _error(shown, seen), np.inf)
    return float(errors.min()), int(rows[errors.argmin()])


def _grey(sample: Sample) -> np.ndarray:
    return resize(cv2.cvtColor(sample.pixels(), cv2.COLOR_RGB2GRAY), _FINE_SIDE, _FINE_SIDE)


def _error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((first - second) ** 2, axis=(-2, -1)))


def _averaging(spans: np.ndarray, pixels: int, side: int) -> np.ndarray:
    """For each span of an axis, the matrix that scales its `pixels` to `side` cells."""
    edges = (pixels * np.linspace(spans[:, 0], spans[:, 1], side + 1, axis=1)).astype(np.float32)
    shares = np.diff((edges[:, :, None] - np.arange(pixels, dtype=np.float32)).clip(0, 1), axis=1)
    return shares / np.maximum(shares.sum(axis=2, keepdims=True), 1e-6)


def _seen(images: np.ndarray, windows: np.ndarray, side: int) -> np.ndarray:
    """A window is the span of its rows and that of its columns, in fractions of the image."""
    down, across = (_averaging(windows[:, axis], images.shape[1], side) for axis in (0, 1))
    return down @ images @ across.mT


def _signatures(images: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Images × windows × low frequencies, at unit length. Higher ones count more, or any two horizons would match."""
    waves = dct(_averaging(spans, THUMBNAIL_SIDE, _COARSE_SIDE), axis=1, norm="ortho")[:, :_FREQUENCIES]
    flat = waves.reshape(-1, THUMBNAIL_SIDE)
    terms = (flat @ images @ flat.T).reshape(len(images), *waves.shape[:2] * 2).swapaxes(2, 3)
    terms = terms * np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES), np.float32))
    terms = terms.reshape(len(images), len(spans) ** 2, -1)
    return terms / np.maximum(np.linalg.norm(terms, axis=2, keepdims=True), 1e-6)


def _fitted(shown: np.ndarray, originals: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Gauss and Newton's steps on the four edges of each window."""
    side = shown.shape[1]
    inwards = _NUDGE * np.diag([1, -1, 1, -1]).reshape(4, 2, 2)
    for _ in range(_ROUNDS):
        seen = _seen(originals, windows, side)
        slopes = np.stack([_seen(originals, windows + nudge, side) - seen for nudge in inwards], axis=1)
        slopes, misfit = slopes.reshape(-1, 4, side**2), (shown - seen).reshape(-1, side**2, 1)
        steps = np.linalg.solve(slopes @ slopes.mT + 1e-3 * np.eye(4), slopes @ misfit)[:, :, 0]
        windows = (windows + np.tensordot(steps, inwards, 1).clip(-0.5 / _CELLS, 0.5 / _CELLS)).clip(0, 1)
    return windows
