"""Object patches on the other domain's backgrounds (CutMix), and their twins of noise (CutOut)."""

import numpy as np

from gapguard.augment.compositing import MIN_SIDE_PX, cut_out, free_place, paste
from gapguard.augment.sources import Augmented, Domain, Sources, gaussian_noise
from gapguard.data.dataset import Box, Sample, corners
from gapguard.errors import UsageError
from gapguard.params import PatchParams

_BACKGROUNDS_TO_TRY = 50


class Patcher:
    def __init__(self, sources: Sources, background: Domain, as_noise: bool, params: PatchParams) -> None:
        self._sources, self._background, self._as_noise, self._params = sources, background, as_noise, params
        self._donor: Domain = "real" if background == "synthetic" else "synthetic"
        self._objects = [
            (sample, box)
            for sample in sources.samples[self._donor]
            for box in sample.objects
            if min(_pixel_size(box, sample, sources.size)) >= MIN_SIDE_PX
        ]
        if not self._objects:
            name = sources.datasets[self._donor].name
            raise UsageError(
                f"{name} has no training boxes of {MIN_SIDE_PX} px or more to cut out. Raise augment.size."
            )

    def __call__(self, index: int) -> list[Augmented]:
        # The noise has a stream of its own, so that a twin makes every other choice the same way.
        random, noise = np.random.default_rng([self._params.seed, index]).spawn(2)
        for _ in range(_BACKGROUNDS_TO_TRY):
            image = self._patched(self._sources.pick(self._background, random), random, noise)
            if len(image.sources) > 1:
                return [image]
        name = self._sources.datasets[self._background].name
        raise UsageError(f"The images of {name} have no room between their objects. Raise the method's max_overlap.")

    def _patched(self, background: Sample, random: np.random.Generator, noise: np.random.Generator) -> Augmented:
        pixels = self._sources.pixels(background).copy()
        scale = np.array(pixels.shape[1::-1] * 2)
        boxes, used = list(background.objects), [(self._background, background)]
        taken = corners(background.boxes) * scale
        for _ in range(self._params.patches):
            donor, box = self._objects[random.integers(len(self._objects))]
            patch, mask = cut_out(self._sources.pixels(donor), box)
            place = free_place(np.array(patch.shape[1::-1]), scale[:2], taken, self._params.max_overlap, random)
            if place is None:
                continue
            if self._as_noise:
                width, height = place[2:] - place[:2]
                patch = gaussian_noise((height, width, 3), noise).astype(np.uint8)
            else:
                boxes.append(Box(box.label, tuple((place / scale).tolist()), box.weight))
            paste(pixels, patch, mask, place)
            taken = np.vstack([taken, place])
            used.append((self._donor, donor))
        return Augmented(pixels, boxes, used)


def _pixel_size(box: Box, sample: Sample, size: int) -> tuple[float, float]:
    scale = size / max(sample.facts.width, sample.facts.height)
    left, top, right, bottom = box.xyxyn
    return (right - left) * sample.facts.width * scale, (bottom - top) * sample.facts.height * scale
