"""What augmentations are made from, and what they yield."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from gapguard.data.dataset import Box, Dataset, Sample, in_content_order
from gapguard.data.images import fit
from gapguard.errors import UsageError

Domain = Literal["real", "synthetic"]

_PIXELS_HELD = 512 * 256**2


@dataclass(frozen=True)
class Augmented:
    pixels: np.ndarray
    boxes: Sequence[Box]
    sources: Sequence[tuple[Domain, Sample]]
    weight: float = 1.0  # the first source's share in the mix


class Sources:
    """The training images of both domains, and nothing held out, at the working size."""

    def __init__(self, real: Dataset, synthetic: Dataset, size: int) -> None:
        self.size = size
        self.datasets: dict[Domain, Dataset] = {"real": real, "synthetic": synthetic}
        self.samples = {domain: in_content_order(data.split("train")) for domain, data in self.datasets.items()}
        for domain, samples in self.samples.items():
            if not samples:
                raise UsageError(f"{self.datasets[domain].name} has no training images. Add a train split.")
        self.pixels = lru_cache(maxsize=_PIXELS_HELD // size**2)(self._decode)

    def _decode(self, sample: Sample) -> np.ndarray:
        return fit(sample.pixels(), self.size)

    def pick(self, domain: Domain, random: np.random.Generator) -> Sample:
        return self.samples[domain][random.integers(len(self.samples[domain]))]


def gaussian_noise(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Around mid-grey, with 2.5 standard deviations to black and to white."""
    return (random.standard_normal(shape, np.float32) * 51 + 127.5).clip(0, 255)
