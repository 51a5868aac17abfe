"""How parts of frames look to the backbone, whatever their size, shape and light."""

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from gapguard.cache import code_digest
from gapguard.data.dataset import Sample
from gapguard.features.backbone import Backbone
from gapguard.features.views import PADDING
from gapguard.measures.boxes import to_xywh
from gapguard.progress import in_threads

CROP_SIDE = 64

_CONTEXT, _BATCH = 1.15, 64

Places = tuple[Sample, np.ndarray]  # a frame, and the corners of boxes in it


def even_crop(pixels: np.ndarray, xyxyn: np.ndarray, context: float) -> np.ndarray:
    """At one brightness and contrast, so that a dark render looks like any other."""
    centre, sides = np.split(to_xywh(xyxyn) * (pixels.shape[1::-1] * 2), 2)
    window = np.maximum(sides, 2) * context
    finer = int(np.clip(np.ceil(window.max() / CROP_SIDE / 1.5), 1, 4))  # and then averaged, against aliasing
    step = window / (CROP_SIDE * finer)
    matrix = np.column_stack([np.diag(step), centre - window / 2 + step / 2 - 0.5])
    flags, middle = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, slice(CROP_SIDE // 8, -CROP_SIDE // 8)
    crop = cv2.warpAffine(pixels, matrix, (CROP_SIDE * finer,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    crop = cv2.resize(crop, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA)
    mean, deviation = (each.item() for each in cv2.meanStdDev(crop[middle, middle].reshape(-1, 1)))
    gain = 55 / (deviation + 8)
    return cv2.addWeighted(crop, gain, crop, 0, PADDING - gain * mean)


def looks_of(places: Sequence[Places], backbone: Backbone) -> tuple[np.ndarray, np.ndarray]:
    """For each box in turn: a vector, and its mean grey level."""

    def computed() -> dict[str, np.ndarray]:
        rows = (row for found in in_threads(_crops, places) for row in found)
        vectors, levels = [np.empty((0, backbone.channels[1]), np.float32)], list[float]()
        while batch := list(islice(rows, _BATCH)):
            maps = backbone(np.stack([crop for crop, _ in batch]), coarsest=False)[-1]
            vectors.append(maps.float().mean(dim=(2, 3)).abs().sqrt().cpu().numpy())
            levels += [level for _, level in batch]
        return {"vectors": np.concatenate(vectors), "levels": np.array(levels)}

    contents = [(sample.md5, boxes) for sample, boxes in places]
    found = backbone.cache.fetch(backbone.key("looks", contents, code_digest()), computed)
    return found["vectors"], found["levels"]


def _crops(places: Places) -> list[tuple[np.ndarray, float]]:
    def of(pixels: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        for box in boxes:
            low, high = box.reshape(2, 2) * pixels.shape[1::-1]
            (left, top), (right, bottom) = low.astype(int), np.ceil(high).astype(int)
            grey = cv2.cvtColor(pixels[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
            yield even_crop(pixels, box, _CONTEXT), float(grey.mean())

    sample, boxes = places
    return list(of(sample.pixels())) if len(boxes) else []
