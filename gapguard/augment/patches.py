"""Object patches on the other domain's backgrounds (CutMix), and their twins of noise (CutOut)."""

import cv2
import numpy as np

from gapguard.augment.sources import Augmented, Domain, Sources, gaussian_noise
from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.images import resize
from gapguard.errors import UsageError
from gapguard.measures.boxes import areas, intersections
from gapguard.params import PatchParams

_PLACES_TO_TRY = 64
_BACKGROUNDS_TO_TRY = 50
_SHRINKS = (1.0, 0.7, 0.5, 0.35)
_MIN_SIDE_PX = 4


class Patcher:
    def __init__(self, sources: Sources, background: Domain, as_noise: bool, params: PatchParams) -> None:
        self._sources, self._background, self._as_noise, self._params = sources, background, as_noise, params
        self._donor: Domain = "real" if background == "synthetic" else "synthetic"
        self._objects = [
            (sample, box)
            for sample in sources.samples[self._donor]
            for box in sample.objects
            if min(_pixel_size(box, sample, sources.size)) >= _MIN_SIDE_PX
        ]
        if not self._objects:
            name = sources.datasets[self._donor].name
            raise UsageError(
                f"{name} has no training boxes of {_MIN_SIDE_PX} px or more to cut out. Raise augment.size."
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
            patch, mask = _cut_out(self._sources.pixels(donor), box)
            place = _free_place(patch.shape, pixels.shape, taken, self._params.max_overlap, random)
            if place is None:
                continue
            left, top, right, bottom = place.tolist()
            patch, mask = (resize(layer, right - left, bottom - top) for layer in (patch, mask))
            if self._as_noise:
                patch = gaussian_noise(patch.shape, noise).astype(np.uint8)
            else:
                boxes.append(Box(box.label, tuple((place / scale).tolist()), box.weight))
            np.copyto(pixels[top:bottom, left:right], patch, where=mask[..., None] > 127)
            taken = np.vstack([taken, place])
            used.append((self._donor, donor))
        return Augmented(pixels, boxes, used)


def _pixel_size(box: Box, sample: Sample, size: int) -> tuple[float, float]:
    scale = size / max(sample.facts.width, sample.facts.height)
    left, top, right, bottom = box.xyxyn
    return (right - left) * sample.facts.width * scale, (bottom - top) * sample.facts.height * scale


def _cut_out(pixels: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    size = pixels.shape[1::-1]
    left, top, right, bottom = (np.array(box.xyxyn) * (size * 2)).round().astype(int)
    patch = pixels[top:bottom, left:right]
    if box.outline is None:
        return patch, np.full(patch.shape[:2], 255, np.uint8)
    outline = (box.outline * size - (left, top)).round().astype(np.int32)
    return patch, cv2.fillPoly(np.zeros(patch.shape[:2], np.uint8), [outline], 255)


def _free_place(
    patch: tuple[int, ...],
    canvas: tuple[int, ...],
    taken: np.ndarray,
    max_overlap: float,
    random: np.random.Generator,
) -> np.ndarray | None:
    """Corners where the patch hides at most `max_overlap` of any object. It shrinks if there is no room."""
    room, size = np.array(canvas[1::-1]), np.array(patch[1::-1])
    zoom = min(random.uniform(0.8, 1.25), (room / size).min())
    for shrink in _SHRINKS:
        sides = (size * zoom * shrink).astype(int).clip(_MIN_SIDE_PX, room)
        origins = random.integers(0, room - sides + 1, (_PLACES_TO_TRY, 2))
        places = np.hstack([origins, origins + sides])
        smaller = np.minimum(areas(taken), sides.prod())
        free = (intersections(places, taken) <= max_overlap * smaller).all(axis=1)
        if free.any():
            return places[free.argmax()]
    return None
