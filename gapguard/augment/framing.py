"""Edits that move a frame under its camera: to another distance, angle or aim."""

from dataclasses import replace

import cv2
import numpy as np

from gapguard.augment.compositing import painted_out
from gapguard.augment.sources import Augmented
from gapguard.data.dataset import Box, corners
from gapguard.data.images import resize
from gapguard.data.windows import MIN_VISIBLE_SHARE
from gapguard.measures.boxes import areas

_MOST_ZOOM, _MOST_STRETCH = 6.0, 2.0


def zoomed(scene: Augmented, box: Box, zoom: float, size: tuple[int, int]) -> Augmented:
    """About the box, which keeps its place as far as the frame allows."""
    return _scaled(scene, box, np.full(2, np.clip(zoom, 1 / _MOST_ZOOM, _MOST_ZOOM)), size)


def stretched(scene: Augmented, box: Box, aspect: float) -> Augmented:
    """Boxes get so many times as wide for their height, and keep their area."""
    across = np.sqrt(np.clip(aspect, 1 / _MOST_STRETCH, _MOST_STRETCH))
    return _scaled(scene, box, np.array([across, 1 / across]), _size(scene))


def aimed(scene: Augmented, box: Box, centre: np.ndarray) -> Augmented:
    low, high = np.reshape(box.xyxyn, (2, 2))
    return _placed(scene, np.ones(2), np.clip(centre - (low + high) / 2, -low, 1 - high), _size(scene))


def _size(scene: Augmented) -> tuple[int, int]:
    return scene.pixels.shape[1], scene.pixels.shape[0]


def _scaled(scene: Augmented, box: Box, scale: np.ndarray, size: tuple[int, int]) -> Augmented:
    low, high = np.reshape(box.xyxyn, (2, 2))
    scale = scale / max((scale * (high - low)).max(), 1)  # the box stays whole
    start = np.clip((low + high) / 2 * (1 - scale), -low * scale, 1 - high * scale)
    return _placed(scene, scale, np.clip(start, np.minimum(1 - scale, 0), np.maximum(1 - scale, 0)), size)


def _placed(scene: Augmented, scale: np.ndarray, start: np.ndarray, size: tuple[int, int]) -> Augmented:
    """The frame on a canvas of that size. Where it does not reach, its surroundings are mirrored without objects."""
    own, shown = np.array(_size(scene)), np.array([start, start + scale]).clip(0, 1)
    source, target = _whole_pixels((shown - start) / scale, own), _whole_pixels(shown, np.array(size))
    (left, top), (right, bottom) = source
    piece = resize(scene.pixels[top:bottom, left:right], *np.diff(target, axis=0)[0].tolist())

    def in_piece(points: np.ndarray) -> np.ndarray:
        return (points * own - source[0]) / (source[1] - source[0])

    def on_canvas(points: np.ndarray) -> np.ndarray:
        return (target[0] + points.clip(0, 1) * (target[1] - target[0])) / size

    whole = in_piece(corners(scene.boxes).reshape(-1, 2)).reshape(-1, 4)
    (left, top), (right, bottom) = target.tolist()
    pixels = piece
    if piece.shape[1::-1] != size:
        margins = top, size[1] - bottom, left, size[0] - right
        pixels = cv2.copyMakeBorder(painted_out(piece, whole), *margins, cv2.BORDER_REFLECT)
        pixels[top:bottom, left:right] = piece
    boxes = [
        Box(
            box.label,
            tuple(on_canvas(xyxyn.reshape(2, 2)).ravel().tolist()),
            box.weight,
            outline=None if box.outline is None else on_canvas(in_piece(box.outline)),
        )
        for box, xyxyn, is_seen in zip(
            scene.boxes, whole, areas(whole.clip(0, 1)) >= MIN_VISIBLE_SHARE * areas(whole), strict=True
        )
        if is_seen
    ]
    return replace(scene, pixels=pixels, boxes=boxes)


def _whole_pixels(ends: np.ndarray, size: np.ndarray) -> np.ndarray:
    low, high = (ends * size).round().astype(int)
    low = low.clip(0, size - 1)
    return np.array([low, high.clip(low + 1, size)])
