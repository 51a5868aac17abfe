"""Small pictures of samples with their boxes, singly or as a contact sheet."""

from collections.abc import Sequence

import cv2
import numpy as np

from gapguard.data.dataset import Sample
from gapguard.data.images import fit

_LABEL_COLOUR = (255, 214, 10)
_DETECTION_COLOUR = (0, 229, 255)
_GAP = 4

Corners = Sequence[float]


def thumbnail(sample: Sample, side: int = 240, detections: Sequence[Corners] = ()) -> np.ndarray:
    """Labels are yellow, and fainter with a lower weight; detections are cyan."""
    pixels = fit(sample.pixels(), side).copy()
    outlines = [(box.xyxyn, _LABEL_COLOUR, box.weight) for box in sample.boxes]
    for xyxyn, colour, opacity in [*outlines, *((corners, _DETECTION_COLOUR, 1.0) for corners in detections)]:
        left, top, right, bottom = (np.array(xyxyn) * (pixels.shape[1::-1] * 2)).round().astype(int).tolist()
        drawn = cv2.rectangle(pixels.copy(), (left, top), (right - 1, bottom - 1), colour, 1)
        pixels = cv2.addWeighted(drawn, opacity, pixels, 1 - opacity, 0)
    return pixels


def contact_sheet(rows: Sequence[Sequence[Sample]], side: int = 160) -> np.ndarray:
    pictures = [[thumbnail(sample, side) for sample in row] for row in rows]
    heights = [max(len(picture) for picture in row) + _GAP for row in pictures]
    sheet = np.full((sum(heights), max(map(len, rows)) * (side + _GAP), 3), 255, np.uint8)
    for top, row in zip(np.cumsum([0, *heights]), pictures, strict=False):
        for column, picture in enumerate(row):
            left = column * (side + _GAP)
            sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet
