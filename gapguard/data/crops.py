"""Images that show a part of another image, or its mirror image, at any size.

Low frequencies propose a few originals for each image, and a window in each. The window is then fitted, first to the
thumbnail and at last to the original's pixels, where the rule for copies decides.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress

import cv2
import numpy as np
from scipy.fft import dct
from threadpoolctl import threadpool_limits

from gapguard.cache import Cache, code_digest
from gapguard.data.dataset import Sample
from gapguard.data.duplicates import look_alike, thumbnails
from gapguard.data.images import THUMBNAIL_SIDE, resize
from gapguard.data.index import Index
from gapguard.progress import batches, in_threads, track
from gapguard.results import digest

_CELLS = 16  # the windows that are tried first have their edges on such a grid
_SPANS = np.array([(a, b) for a in range(_CELLS) for b in range(a + _CELLS // 2, _CELLS + 1)]) / _CELLS
_FREQUENCIES = 6
_CANDIDATES = 3
_COARSE_SIDE, _FINE_SIDE = 16, 256
_MIN_LIKENESS = 0.7  # the correlation of the low frequencies; crops of busy frames keep 0.76
_COARSE_FITS = ((1, 0.45), (4, 0.25))  # rounds, and the most error after them as a share of the image's contrast
_ROUNDS, _NUDGE = 5, 2e-3
_NEARLY_AS_ALIKE = 0.05  # as the best; a crop's own original is always within this
_QUERIES_AT_ONCE = 64  # so that their scores for one original stay in the processor's cache


def find_crops(
    queries: Sequence[Sample], held_out: Sequence[Sample], others: Sequence[Sample], tolerance: float, cache: Cache
) -> dict[Sample, Sample]:
    """For each query that is a crop of a held-out image, that original. Queries that were none are remembered.

    It must be closer than any of the `others`: a fixed camera's background is in all its frames.
    """
    if not queries or not held_out:
        return {}
    among = [*held_out, *others]
    originals = thumbnails(among)
    index, grey = _signatures(originals[: len(held_out)], _SPANS), lru_cache(512)(lambda row: _grey(among[row]))

    def search(some: Sequence[Sample]) -> dict[Sample, Sample]:
        shown, closest = np.vstack([each := thumbnails(some), each[:, :, ::-1]]), dict[Sample, tuple[float, int]]()
        for row, window in _suspects(shown, originals, index).items():
            query, found = some[row % len(some)], _closest(shown[row], window, originals, grey, tolerance)
            closest[query] = min(found, closest.get(query, found))
        return {query: among[row] for query, (error, row) in closest.items() if error < np.inf and row < len(held_out)}

    question = digest("no crop", code_digest(), tolerance, [[each.md5 for each in side] for side in (held_out, others)])
    crops: dict[Sample, Sample] = {}
    with Index(cache) as known, threadpool_limits(1):
        answers = known.get([question + each.md5 for each in queries])
        chunks = batches(list(compress(queries, (each is None for each in answers))), _QUERIES_AT_ONCE)
        for some, found in track(zip(chunks, in_threads(search, chunks), strict=True), "Seeking leaks", len(chunks)):
            crops |= found
            for query in (each for each in some if each not in found):
                known.put(question + query.md5, b"")
    return crops


def _suspects(shown: np.ndarray, originals: np.ndarray, index: np.ndarray) -> dict[int, np.ndarray]:
    """By row, the window in which some thumbnail looks nearly the same. Its second half mirrors its first."""
    signatures = _signatures(shown, np.array([[0.0, 1.0]]))[:, 0]
    best = np.stack([(windows @ signatures.T).max(axis=0) for windows in index], axis=1)
    least = np.maximum(np.tile(best.max(axis=1).reshape(2, -1).max(axis=0), 2) - _NEARLY_AS_ALIKE, _MIN_LIKENESS)
    rows, ranks = np.nonzero(np.sort(best, axis=1)[:, : -_CANDIDATES - 1 : -1] >= least[:, None])
    columns = np.argsort(-best, axis=1)[rows, ranks]
    places = [(index[column] @ signatures[row]).argmax() for row, column in zip(rows, columns, strict=True)]
    windows = _SPANS[np.column_stack(np.divmod(np.array(places, int), len(_SPANS)))]
    small = _seen(shown[rows], np.array([[[0.0, 1.0]] * 2]), _COARSE_SIDE)
    for rounds, most in _COARSE_FITS:
        windows = _fitted(small, originals[columns], windows, rounds)
        errors = _error(small, _seen(originals[columns], windows, _COARSE_SIDE))
        close = np.flatnonzero(errors < most * small.std(axis=(1, 2)))
        close = close[np.argsort(-errors[close])]  # the closest comes last
        rows, columns, windows, small = rows[close], columns[close], windows[close], small[close]
    return dict(zip(rows.tolist(), windows, strict=True))


def _closest(
    shown: np.ndarray, window: np.ndarray, originals: np.ndarray, grey: Callable[[int], np.ndarray], tolerance: float
) -> tuple[float, int]:
    """The error and the row of the original. The error is infinite if there is none."""
    rows = np.argsort(_error(shown, _seen(originals, window[None], THUMBNAIL_SIDE)))[:_CANDIDATES]
    pixels = np.stack([grey(row) for row in rows.tolist()])
    seen = _seen(pixels, _fitted(shown[None], pixels, np.tile(window, (len(rows), 1, 1))), THUMBNAIL_SIDE)
    errors = np.where(look_alike(shown, seen, tolerance), _error(shown, seen), np.inf)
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


def _fitted(shown: np.ndarray, originals: np.ndarray, windows: np.ndarray, rounds: int = _ROUNDS) -> np.ndarray:
    """Gauss and Newton's steps on the four edges of each window."""
    side = shown.shape[1]
    inwards = _NUDGE * np.diag([1, -1, 1, -1]).reshape(4, 2, 2)
    for _ in range(rounds if len(windows) else 0):
        seen = _seen(originals, windows, side)
        slopes = np.stack([_seen(originals, windows + nudge, side) - seen for nudge in inwards], axis=1)
        slopes, misfit = slopes.reshape(-1, 4, side**2), (shown - seen).reshape(-1, side**2, 1)
        steps = np.linalg.solve(slopes @ slopes.mT + 1e-3 * np.eye(4), slopes @ misfit)[:, :, 0]
        windows = (windows + np.tensordot(steps, inwards, 1).clip(-0.5 / _CELLS, 0.5 / _CELLS)).clip(0, 1)
    return windows
