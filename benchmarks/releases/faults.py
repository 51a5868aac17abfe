"""What goes wrong in a renderer or an exporter, as changes to one image and its boxes."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from gapguard.data.dataset import Box
from gapguard.demo.scenes import Scene

Fault = Callable[[np.ndarray, list[Box], np.random.Generator], Scene]


def moved(box: Box, shift: float = 0.0, scale: float = 1.0) -> Box:
    left, top, right, bottom = box.xyxyn
    width, height = right - left, bottom - top
    x, y = left + width * (0.5 + shift), top + height * (0.5 + shift)
    corners = x - width * scale / 2, y - height * scale / 2, x + width * scale / 2, y + height * scale / 2
    return box._replace(xyxyn=tuple(min(max(value, 0.0), 1.0) for value in corners))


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
