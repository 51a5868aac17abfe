"""What goes wrong in a renderer or an exporter, as changes to one image and its boxes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import cv2
import numpy as np

from gapguard.data.dataset import Box, corners
from gapguard.data.images import resize
from gapguard.demo.scenes import Scene
from gapguard.measures.boxes import areas

Fault = Callable[[np.ndarray, list[Box], np.random.Generator], Scene]

_FAR, _NEAR, _VISIBLE = 0.4, 3.0, 0.2


def moved(box: Box, shift: float = 0.0, scale: float = 1.0) -> Box:
    left, top, right, bottom = box.xyxyn
    width, height = right - left, bottom - top
    x, y = left + width * (0.5 + shift), top + height * (0.5 + shift)
    corners = x - width * scale / 2, y - height * scale / 2, x + width * scale / 2, y + height * scale / 2
    return box._replace(xyxyn=tuple(min(max(value, 0.0), 1.0) for value in corners))


def mask_of(pixels: np.ndarray, boxes: Sequence[Box], oval: bool) -> np.ndarray:
    """The public data has no masks, so an oval stands in for an object's outline."""
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for left, top, right, bottom in corners(boxes) * (pixels.shape[1::-1] * 2):
        if oval:
            cv2.ellipse(mask, (((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top), 0), 1, -1)
        else:
            mask[round(top) : round(bottom), round(left) : round(right)] = 1
    return mask[..., None]


def grey(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels @ [[0.3], [0.59], [0.11]], 3, axis=2)


def untextured(pixels: np.ndarray, boxes: list[Box], _: object, colour: tuple[int, int, int] = (190,) * 3) -> Scene:
    shading = 0.6 + 0.4 * cv2.GaussianBlur(grey(pixels), (0, 0), 1.5) / 255
    return np.where(mask_of(pixels, boxes, oval=True), shading * colour, pixels).round().astype(np.uint8), boxes


def without_background(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return pixels * mask_of(pixels, boxes, oval=False), boxes


def too_far(pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    """The scene shrinks, in front of its own background."""
    shift = random.uniform(0, 1 - _FAR, 2)
    return _zoomed(pixels, boxes, _FAR, shift, unrendered(pixels, boxes, random)[0])


def too_near(pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    """The camera goes toward one of the objects, which keeps its place in the frame."""
    aim = corners(boxes)[random.integers(len(boxes))].reshape(2, 2).mean(axis=0) if boxes else np.full(2, 0.5)
    return _zoomed(pixels, boxes, _NEAR, aim * (1 - _NEAR), pixels.copy())


def _zoomed(pixels: np.ndarray, boxes: list[Box], zoom: float, shift: np.ndarray, backdrop: np.ndarray) -> Scene:
    size = np.array(pixels.shape[1::-1])
    scaled = resize(pixels, *(size * zoom).round().astype(int).tolist())
    matrix = np.column_stack([np.eye(2), (shift * size).round()])
    frame = cv2.warpAffine(scaled, matrix, size.tolist(), backdrop, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
    whole = corners(boxes) * np.tile(scaled.shape[1::-1] / size, 2) + np.tile(matrix[:, 2] / size, 2)
    shown = areas(whole.clip(0, 1)) >= _VISIBLE * areas(whole)
    placed = (box._replace(xyxyn=tuple(each)) for box, each in zip(boxes, whole.clip(0, 1).tolist(), strict=True))
    return frame, list(compress(placed, shown))


def without_class(label: str, pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    gone, kept = ([box for box in boxes if (box.label == label) == is_gone] for is_gone in (True, False))
    return np.where(mask_of(pixels, kept, oval=False), pixels, unrendered(pixels, gone, random)[0]), kept


def through_a_camera(pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    """Mild changes of exposure, white balance, focus and noise, as a careful team adds them."""
    light = (pixels / 255) ** random.uniform(0.75, 1.35) * random.uniform(0.7, 1.1) * random.uniform(0.9, 1.1, 3)
    soft = cv2.GaussianBlur(255 * light, (0, 0), random.uniform(0.01, 0.003 * max(pixels.shape)))
    return random.normal(soft, random.uniform(0, 4)).clip(0, 255).astype(np.uint8), boxes


def dark(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return pixels // 4, boxes


def blurred(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return cv2.GaussianBlur(pixels, (0, 0), 0.015 * max(pixels.shape)), boxes


def grainy(pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    return random.normal(pixels, 40).clip(0, 255).astype(np.uint8), boxes


def unrendered(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    """The objects' assets failed to load, so background shows in their boxes."""
    height, width = pixels.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    for box in boxes:
        left, top, right, bottom = np.multiply(box.xyxyn, (width, height) * 2).round().astype(int)
        mask[top:bottom, left:right] = 1
    return cv2.inpaint(pixels, cv2.dilate(mask, None), 3, cv2.INPAINT_TELEA), boxes


def shifted(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return pixels, [moved(box, shift=0.5) for box in boxes]


def loose(pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return pixels, [moved(box, scale=1.8) for box in boxes]


def unlabelled(pixels: np.ndarray, boxes: list[Box], random: np.random.Generator) -> Scene:
    return pixels, [box for box in boxes if random.random() > 0.6]


def renamed(classes: Sequence[str]) -> Fault:
    """Each class gets the next one's name."""
    return partial(_renamed, dict(zip(classes, [*classes[1:], classes[0]], strict=True)))


def _renamed(names: dict[str, str], pixels: np.ndarray, boxes: list[Box], _: np.random.Generator) -> Scene:
    return pixels, [box._replace(label=names[box.label]) for box in boxes]
