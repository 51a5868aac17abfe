"""Structural similarity on luminance, with a Gaussian window, as scikit-image defines it.

Each image's local mean and variance are kept, so a pair needs one filter pass instead of five.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

_RADIUS = 5
_WINDOW = cv2.getGaussianKernel(2 * _RADIUS + 1, 1.5, cv2.CV_64F)
_LUMINANCE = np.array([[0.2125, 0.7154, 0.0721]])
_C1, _C2 = 0.01**2, 0.03**2


class Moments(NamedTuple):
    """The local maps leave out the rows where the window overhangs."""

    centred: np.ndarray  # less the image's mean, so that float32 covariances lose little
    centred_mean: np.ndarray
    mean: np.ndarray
    luminance_term: np.ndarray  # mean² + C1/2
    contrast_term: np.ndarray  # variance + C2/2


def _local_mean(values: np.ndarray, plus: float = 0.0, out: np.ndarray | None = None) -> np.ndarray:
    return cv2.sepFilter2D(values, -1, _WINDOW, _WINDOW, out, delta=plus)[_RADIUS:-_RADIUS]


def prepare(images: np.ndarray) -> list[Moments]:
    prepared = []
    for image in np.asarray(images, np.float32):
        grey = cv2.transform(image, _LUMINANCE) if image.ndim == 3 else image
        level = np.float32(cv2.mean(grey)[0])
        centred = grey - level
        centred_mean = _local_mean(centred)
        mean = centred_mean + level
        variance = _local_mean(centred * centred, _C2 / 2) - centred_mean * centred_mean
        prepared.append(Moments(centred, centred_mean, mean, mean * mean + np.float32(_C1 / 2), variance))
    return prepared


def compare(x: Moments, others: Sequence[Moments]) -> np.ndarray:
    values = np.empty(len(others))
    # Two arrays serve every step, so that they stay in the processor's cache.
    product, filtered = np.empty_like(x.centred), np.empty_like(x.centred)
    term = product[: len(x.mean)]
    for index, y in enumerate(others):
        ratio = _local_mean(np.multiply(x.centred, y.centred, out=product), _C2 / 2, filtered)
        ratio -= np.multiply(x.centred_mean, y.centred_mean, out=term)
        ratio /= np.add(x.contrast_term, y.contrast_term, out=term)
        ratio /= np.add(x.luminance_term, y.luminance_term, out=term)
        np.multiply(x.mean, y.mean, out=term)
        term += np.float32(_C1 / 2)
        values[index] = np.vecdot(ratio[:, _RADIUS:-_RADIUS], term[:, _RADIUS:-_RADIUS]).sum(dtype=np.float64)
    return 4 * values / x.mean[:, _RADIUS:-_RADIUS].size
