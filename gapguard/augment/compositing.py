"""Taking objects out of a picture, and putting them into one."""

from collections.abc import Sequence

import cv2
import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.images import fit, resize
from gapguard.measures.boxes import areas, intersections

MIN_SIDE_PX = 4

_PAINTING_SIDE = 96
_MARGIN = 0.08  # of a box's sides, since a label may miss the object's rim
_PLACES_TO_TRY = 64
_SHRINKS = (1.0, 0.7, 0.5, 0.35)


def painted_out(pixels: np.ndarray, xyxyn: np.ndarray) -> np.ndarray:
    """The boxes get the colours around them."""
    if not len(xyxyn):
        return pixels
    small = fit(pixels, _PAINTING_SIDE)
    filled = cv2.inpaint(small, _covered(small, xyxyn, 1), 2, cv2.INPAINT_TELEA)
    return cv2.copyTo(resize(filled, *pixels.shape[1::-1]), _covered(pixels, xyxyn, 1), pixels.copy())


def _covered(pixels: np.ndarray, xyxyn: np.ndarray, margin_px: int) -> np.ndarray:
    mask, grown = np.zeros(pixels.shape[:2], np.uint8), xyxyn + _MARGIN * (xyxyn - np.roll(xyxyn, 2, axis=1))
    boxes = (grown * (pixels.shape[1::-1] * 2)).round().astype(int) + margin_px * np.array([-1, -1, 1, 1])
    for left, top, right, bottom in boxes.clip(min=0):
        mask[top:bottom, left:right] = 255
    return mask


def on_background(pixels: np.ndarray, boxes: Sequence[Box], background: np.ndarray) -> np.ndarray:
    """Each object stays where it is."""
    composed = background.copy()
    for box in boxes:
        patch, mask = cut_out(pixels, box)
        left, top = _in_pixels(pixels, box)[:2]
        np.copyto(composed[top : top + len(patch), left : left + patch.shape[1]], patch, where=mask[..., None] > 127)
    return composed


def cut_out(pixels: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels and their mask, which follows its polygon if it has one."""
    left, top, right, bottom = _in_pixels(pixels, box)
    patch = pixels[top:bottom, left:right]
    if box.outline is None or not patch.size:
        return patch, np.full(patch.shape[:2], 255, np.uint8)
    outline = (box.outline * pixels.shape[1::-1] - (left, top)).round().astype(np.int32)
    return patch, cv2.fillPoly(np.zeros(patch.shape[:2], np.uint8), [outline], 255)


def _in_pixels(pixels: np.ndarray, box: Box) -> list[int]:
    return (np.array(box.xyxyn) * (pixels.shape[1::-1] * 2)).round().astype(int).tolist()


def paste(pixels: np.ndarray, patch: np.ndarray, mask: np.ndarray, place: np.ndarray) -> None:
    left, top, right, bottom = place.tolist()
    patch, mask = (resize(layer, right - left, bottom - top) for layer in (patch, mask))
    np.copyto(pixels[top:bottom, left:right], patch, where=mask[..., None] > 127)


def free_place(
    size: np.ndarray, room: np.ndarray, taken: np.ndarray, max_overlap: float, random: np.random.Generator
) -> np.ndarray | None:
    """Corners where a patch of about that size hides at most `max_overlap` of any object. It shrinks to fit."""
    zoom = min(random.uniform(0.8, 1.25), (room / size).min())
    for shrink in _SHRINKS:
        sides = (size * zoom * shrink).astype(int).clip(MIN_SIDE_PX, room)
        origins = random.integers(0, room - sides + 1, (_PLACES_TO_TRY, 2))
        places = np.hstack([origins, origins + sides])
        smaller = np.minimum(areas(taken), sides.prod())
        free = (intersections(places, taken) <= max_overlap * smaller).all(axis=1)
        if free.any():
            return places[free.argmax()]
    return None
