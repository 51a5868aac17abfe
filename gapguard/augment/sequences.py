"""Sequences of ten that fade from one image to another, or to noise. Boxes fade with their image."""

from collections.abc import Callable

import numpy as np

from gapguard.augment.sources import Augmented, Domain, Sources, gaussian_noise
from gapguard.data.dataset import Box, Sample
from gapguard.data.images import resize

LENGTH = 10
WEIGHTS = np.linspace(1, 0, LENGTH).tolist()

Blend = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


def blend_pixels(first: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    start, end = first.astype(np.float32), last.astype(np.float32)
    return [(weight * start + (1 - weight) * end).round().astype(np.uint8) for weight in WEIGHTS]


def real_to_synthetic(sources: Sources, blend: Blend, seed: int, index: int) -> list[Augmented]:
    """Mixup when `blend` mixes pixels, MFDA when it mixes a VAE's latents."""
    random = np.random.default_rng([seed, index])
    real, synthetic = sources.pick("real", random), sources.pick("synthetic", random)
    first = sources.pixels(real)
    frames = blend(first, resize(sources.pixels(synthetic), first.shape[1], first.shape[0]))
    used: list[tuple[Domain, Sample]] = [("real", real), ("synthetic", synthetic)]
    return [
        Augmented(pixels, _faded(real, weight) + _faded(synthetic, 1 - weight), used, weight)
        for pixels, weight in zip(frames, WEIGHTS, strict=True)
    ]


def to_noise(sources: Sources, seed: int, index: int) -> list[Augmented]:
    random = np.random.default_rng([seed, index])
    domain: Domain = "synthetic" if index % 2 else "real"
    sample = sources.pick(domain, random)
    first = sources.pixels(sample)
    frames = blend_pixels(first, gaussian_noise(first.shape, random))
    return [
        Augmented(pixels, _faded(sample, weight), [(domain, sample)], weight)
        for pixels, weight in zip(frames, WEIGHTS, strict=True)
    ]


def _faded(sample: Sample, weight: float) -> list[Box]:
    return [box._replace(weight=box.weight * weight) for box in sample.objects if weight > 0]
