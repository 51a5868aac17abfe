"""Edits of light and camera. Each takes a frame to the numbers of `measures.camera` that another one has.

Those are measured where the longer side is `side` pixels, whatever the frame's own size.
"""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from gapguard.data.images import fit
from gapguard.measures import camera

Numbers = Mapping[str, float]

_MOST_GAIN = 5.0
_MOST_SATURATION = 2.5
_TO_GREY = np.array([0.299, 0.587, 0.114])
_CLEARLY_SOFTER = 1.3  # only then is a frame sharpened, since the measure of blur varies with what a frame shows
_RESTRAINT = 0.02  # Wiener's ratio of noise to signal


def exposed(pixels: np.ndarray, wanted: Numbers) -> np.ndarray:
    gain = _ratio(wanted["exposure"], camera.exposure(pixels))
    return _mixed(pixels, gain * np.eye(3))


def with_contrast(pixels: np.ndarray, wanted: Numbers, side: int) -> np.ndarray:
    gain = _ratio(wanted["contrast"], camera.contrast(fit(pixels, side)))
    return _mixed(pixels, gain * np.eye(3), (1 - gain) * camera.exposure(pixels))


def coloured(pixels: np.ndarray, wanted: Numbers) -> np.ndarray:
    """A cast is a part of saturation, so the white balance is set before and after that."""
    pixels = _balanced(pixels, wanted)
    gain = _ratio(wanted["saturation"], camera.saturation(pixels), _MOST_SATURATION)
    return _balanced(_mixed(pixels, gain * np.eye(3) + (1 - gain) * _TO_GREY), wanted)


def focused(pixels: np.ndarray, wanted: Numbers, side: int, may_sharpen: bool = True) -> np.ndarray:
    own = camera.blur(fit(pixels, side))
    sigma = np.sqrt(abs(wanted["blur"] ** 2 - own**2)) * max(pixels.shape[:2]) / side
    if wanted["blur"] > own:
        return cv2.GaussianBlur(pixels, (0, 0), sigma)
    return _sharpened(pixels, sigma) if may_sharpen and own > _CLEARLY_SOFTER * wanted["blur"] else pixels


def with_noise(pixels: np.ndarray, wanted: Numbers, side: int, random: np.random.Generator) -> np.ndarray:
    own, scale = camera.noise(fit(pixels, side)), max(max(pixels.shape[:2]) / side, 1)
    deviation = np.sqrt(abs(wanted["noise"] ** 2 - own**2)) * scale / np.linalg.norm(_TO_GREY)
    if wanted["noise"] < own:
        return cv2.bilateralFilter(pixels, 5, 3 * deviation, 2)
    return _bytes(pixels + random.standard_normal(pixels.shape, np.float32) * np.float32(deviation))


def _ratio(wanted: float, own: float, most: float = _MOST_GAIN) -> float:
    return float(np.clip(wanted / max(own, 1e-3), 1 / most, most))


def _balanced(pixels: np.ndarray, wanted: Numbers) -> np.ndarray:
    gains = np.array([_ratio(wanted["red"], camera.red(pixels)), 1, _ratio(wanted["blue"], camera.blue(pixels))])
    levels = _TO_GREY * (np.array(cv2.mean(pixels)[:3]) + 1)
    return _mixed(pixels, np.diag(gains * levels.sum() / (gains @ levels)))


def _mixed(pixels: np.ndarray, matrix: np.ndarray, offset: float = 0.0) -> np.ndarray:
    return cv2.transform(pixels, np.column_stack([matrix, np.full(3, offset)]))


def _sharpened(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Wiener's filter undoes a Gaussian, as far as that left any detail."""
    down, across = (np.exp(-((np.pi * sigma * np.arange(n) / n) ** 2) / 2) for n in pixels.shape[:2])
    kept = np.outer(down, across).astype(np.float32)[..., None]
    waves = dctn(pixels.astype(np.float32), axes=(0, 1)) * (kept * (1 + _RESTRAINT) / (kept**2 + _RESTRAINT))
    return _bytes(idctn(waves, axes=(0, 1)))


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)
