"""What light and camera did to one frame. Each number stays as it is when the others are changed, as far as it can."""

from collections.abc import Callable

import cv2
import numpy as np

from gapguard.measures.pixels import noise

_FINE, _COARSE = 0.8, 2.5  # px, at which edges are looked at
_SOBEL_VARIANCE = 1 / 3  # px², which a difference of neighbours adds to an edge
_EDGE_SHARE = 0.01
_MOST_RATIO = 1.02  # of an edge's two slopes. Nearer 1 than that, its width cannot be told


def exposure(pixels: np.ndarray) -> float:
    return float(cv2.mean(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0])


def contrast(pixels: np.ndarray) -> float:
    """The deviation of the grey levels, in percent of their mean."""
    mean, deviation = cv2.meanStdDev(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    return 100 * deviation.item() / max(mean.item(), 1)


def red(pixels: np.ndarray) -> float:
    return _beside_green(pixels, 0)


def blue(pixels: np.ndarray) -> float:
    return _beside_green(pixels, 2)


def _beside_green(pixels: np.ndarray, channel: int) -> float:
    means = cv2.mean(pixels)
    return (means[channel] + 1) / (means[1] + 1)


def saturation(pixels: np.ndarray) -> float:
    """In percent. Pixels count by their brightness, since the hue of a dark one is mostly noise."""
    first, second, third = cv2.split(pixels)
    most, least = cv2.max(cv2.max(first, second), third), cv2.min(cv2.min(first, second), third)
    return 100 * (1 - (cv2.mean(least)[0] + 1) / (cv2.mean(most)[0] + 1))


def blur(pixels: np.ndarray) -> float:
    """The sigma of the Gaussian that softens its strongest edges, in pixels.

    Smoothed by a further s, such an edge has a slope in proportion to 1 / sqrt(sigma² + s²). Two slopes give sigma.
    """
    fine, coarse = (_slopes(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), sigma)) for sigma in (_FINE, _COARSE))
    edges = coarse > max(float(np.quantile(coarse[::2, ::2], 1 - _EDGE_SHARE)) * 0.99, 1e-3)
    if not edges.any():
        return 0.0
    steepest = cv2.dilate(fine, np.ones((3, 3), np.uint8))[edges]
    ratio = max(float(np.median(steepest / cv2.dilate(coarse, np.ones((3, 3), np.uint8))[edges])), _MOST_RATIO) ** 2
    return float(np.sqrt(max((_COARSE**2 - ratio * _FINE**2) / (ratio - 1) - _SOBEL_VARIANCE, 0)))


def _slopes(pixels: np.ndarray) -> np.ndarray:
    """The mean of the channels', since two colours may have one grey."""
    slopes = cv2.magnitude(cv2.Sobel(pixels, cv2.CV_32F, 1, 0), cv2.Sobel(pixels, cv2.CV_32F, 0, 1))
    return cv2.transform(slopes, np.full((1, 3), 1 / 3))


NUMBERS: dict[str, Callable[[np.ndarray], float]] = {
    each.__name__: each for each in (exposure, contrast, red, blue, saturation, blur, noise)
}
