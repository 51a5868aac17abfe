"""Small pictures of samples with their boxes, singly, before and after a repair, or as a contact sheet."""

from collections.abc import Sequence

import cv2
import numpy as np

from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.images import fit, resize
from gapguard.measures.boxes import areas, centres

_LABEL_COLOUR = (255, 214, 10)
_DETECTION_COLOUR = (0, 229, 255)
_MENDED_COLOUR = (60, 255, 90)
_GAP = 4
_CROP = (240, 180)
_CONTEXT, _MIN_CROP_SHARE = 1.5, 0.3
_SPECK_PX, _ZOOMED_PX = 10, 48  # a box's longer side, in a crop

Corners = Sequence[float]


def thumbnail(sample: Sample, side: int = 240) -> np.ndarray:
    return with_labels(fit(sample.pixels(), side), sample.boxes)


def whole_and_detail(pixels: np.ndarray, boxes: Sequence[Box], side: int = 240) -> np.ndarray:
    """The frame, above the pixels around its largest object at twice their size."""
    size, whole = np.array(pixels.shape[1::-1]), with_labels(fit(pixels, side), boxes)
    centre = centres(corners(boxes))[areas(corners(boxes)).argmax()] if boxes else np.full(2, 0.5)
    window = np.minimum((whole.shape[1] // 2, side // 4), size).clip(min=1)
    left, top = (centre * size - window / 2).clip(0, size - window).astype(int)
    detail = pixels[top : top + window[1], left : left + window[0]]
    detail = cv2.resize(detail, (whole.shape[1], side // 2), interpolation=cv2.INTER_NEAREST)
    return np.vstack([whole, np.full((_GAP, whole.shape[1], 3), 255, np.uint8), detail])


def with_labels(pixels: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """They are yellow, and fainter with a lower weight."""
    for box in boxes:
        drawn = _outlined(pixels, np.array(box.xyxyn) * (pixels.shape[1::-1] * 2), _LABEL_COLOUR, 1)
        pixels = cv2.addWeighted(drawn, box.weight, pixels, 1 - box.weight, 0)
    return pixels


def before_and_after(before: Sample, after: Sample | None, found: Sequence[Corners]) -> np.ndarray:
    """One crop twice: with the labels in yellow; and with the mended ones in green, or found objects in cyan."""
    pixels = before.pixels()
    size = np.array(pixels.shape[1::-1])
    mended = after.boxes if after else ()
    groups = [each * np.tile(size, 2) for each in (np.reshape(found, (-1, 4)), corners(mended), corners(before.boxes))]
    (low, high), sides = _region([each for each in groups if len(each)] or [np.array([[0, 0, *size]])], size)
    sides = np.minimum(sides, size).round().astype(int).clip(min=1)
    left, top = start = ((low + high - sides) / 2).clip(0, size - sides).astype(int)
    scale = (_CROP / sides).min()
    crop = resize(
        pixels[top : top + sides[1], left : left + sides[0]], *(sides * scale).round().astype(int).clip(min=1)
    )
    named = after is not None and {box[:2] for box in before.boxes} != {box[:2] for box in mended}
    named = named and np.array_equal(corners(before.boxes), corners(mended))  # only the classes differ

    def panel(boxes: Sequence[Box], colour: tuple[int, int, int]) -> np.ndarray:
        drawn = crop
        for box in boxes:
            xyxy = (np.reshape(box.xyxyn, (2, 2)) * size - start).ravel() * scale
            drawn = _outlined(drawn, xyxy, colour, 2)
            if named:
                cv2.putText(drawn, box.label, (int(xyxy[0]), max(int(xyxy[1]) - 4, 10)), 0, 0.4, colour, 1, cv2.LINE_AA)
        return drawn

    objects = [Box("", (x1, y1, x2, y2)) for x1, y1, x2, y2 in found]
    second = panel(mended, _MENDED_COLOUR) if after else panel(objects, _DETECTION_COLOUR)
    return np.hstack([panel(before.boxes, _LABEL_COLOUR), np.full((len(crop), _GAP, 3), 255, np.uint8), second])


def _region(groups: Sequence[np.ndarray], size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its corners, and a crop's sides: of all the boxes or, if they would be specks, of a usual one of the first."""
    every, own = np.vstack(groups), (groups[0][:, 2:] - groups[0][:, :2]).max(axis=1)
    low, high, usual = every[:, :2].min(axis=0), every[:, 2:].max(axis=0), np.argsort(own)[len(own) // 2]
    shrunk = max(((high - low) * _CONTEXT / _CROP).max(), (size * _MIN_CROP_SHARE / _CROP).min())
    if own[usual] / min(shrunk, (size / _CROP).max()) >= _SPECK_PX:
        return np.array([low, high]), np.multiply(_CROP, shrunk)
    return groups[0][usual].reshape(2, 2), np.multiply(_CROP, max(own[usual], _SPECK_PX) / _ZOOMED_PX)


def close_up(sample: Sample, box: Box, side: int = 112, context: float = 1.6) -> np.ndarray:
    """A square with the box in its middle."""
    pixels = sample.pixels()
    low, high = np.reshape(box.xyxyn, (2, 2)) * pixels.shape[1::-1]
    window = max(round(context * (high - low).max()), 2)
    crop = resize(cv2.getRectSubPix(pixels, (window, window), ((low + high - 1) / 2).tolist()), side, side)
    return _outlined(crop, side / 2 * (1 + np.hstack([low - high, high - low]) / window), _LABEL_COLOUR, 1)


def _outlined(pixels: np.ndarray, xyxy: np.ndarray, colour: tuple[int, int, int], width: int) -> np.ndarray:
    left, top, right, bottom = xyxy.round().astype(int).tolist()
    return cv2.rectangle(pixels.copy(), (left, top), (right - 1, bottom - 1), colour, width)


def contact_sheet(rows: Sequence[Sequence[Sample]], side: int = 160) -> np.ndarray:
    pictures = [[thumbnail(sample, side) for sample in row] for row in rows]
    heights = [max(len(picture) for picture in row) + _GAP for row in pictures]
    sheet = np.full((sum(heights), max(map(len, rows)) * (side + _GAP), 3), 255, np.uint8)
    for top, row in zip(np.cumsum([0, *heights]), pictures, strict=False):
        for column, picture in enumerate(row):
            left = column * (side + _GAP)
            sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet
