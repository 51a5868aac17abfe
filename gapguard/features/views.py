"""The fixed views of an image. View 0 is the whole image; the cached engine also trains on zoomed ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.images import fitted_size, resize
from gapguard.data.windows import MIN_VISIBLE_SHARE, Window
from gapguard.features.backbone import PIXELS_A_BATCH, STRIDE
from gapguard.progress import batches

PADDING = 114  # Ultralytics' grey
BATCH = 16

_ZOOM = (0.8, 1.4)
_MIN_SIDE_PX = 2

Canvas = tuple[int, int]  # width and height


def _fitted(sample: Sample, imgsz: int, zoom: float = 1.0) -> tuple[int, int]:
    side = sample.side if isinstance(sample, Window) else imgsz
    return fitted_size(sample.facts.width, sample.facts.height, side * zoom)


def batch_size(canvas: Canvas) -> int:
    """So that memory does not grow with the size of the images."""
    return min(max(PIXELS_A_BATCH // (canvas[0] * canvas[1]), 1), BATCH)


def own_canvas(sample: Sample, imgsz: int) -> Canvas:
    """Padded to the stride, not to a square: a third of a wide frame's square is wasted work."""
    width, height = _fitted(sample, imgsz)
    return width + -width % STRIDE, height + -height % STRIDE


def usual_canvas(samples: Sequence[Sample], imgsz: int) -> Canvas:
    """The canvas that holds three quarters of these images whole."""
    sides = np.quantile([own_canvas(sample, imgsz) for sample in samples], 0.75, axis=0, method="higher")
    return int(sides[0]), int(sides[1])


def batches_of_one_shape(samples: Iterable[Sample], imgsz: int) -> list[list[Sample]]:
    by_canvas = defaultdict(list)
    for sample in samples:
        by_canvas[own_canvas(sample, imgsz)].append(sample)
    return [list(batch) for canvas, alike in by_canvas.items() for batch in batches(alike, batch_size(canvas))]


@dataclass(frozen=True)
class View:
    """Where an image lies on a canvas. It follows from the pixels' hash, never from the labels."""

    sample: Sample
    canvas: Canvas
    size: tuple[int, int]
    offset: tuple[int, int] = (0, 0)
    mirrored: bool = False
    saturation: float = 1.0
    value: float = 1.0
    bilinear: bool = False  # and not averaged over each pixel's area

    @classmethod
    def whole(cls, sample: Sample, imgsz: int) -> "View":
        return cls(sample, own_canvas(sample, imgsz), _fitted(sample, imgsz))

    @classmethod
    def letterboxed(cls, sample: Sample, imgsz: int) -> "View":
        """As Ultralytics' `predict` shows an image to a detector."""
        whole = cls.whole(sample, imgsz)
        offset = (whole.canvas[0] - whole.size[0]) // 2, (whole.canvas[1] - whole.size[1]) // 2
        return replace(whole, offset=offset, bilinear=True)

    @classmethod
    def numbered(cls, sample: Sample, number: int, imgsz: int, canvas: Canvas) -> "View":
        random = np.random.default_rng([int(sample.lot[:16], 16), number])
        zoom = np.exp(random.uniform(*np.log(_ZOOM))) if number else 1.0
        width, height = _fitted(sample, imgsz, zoom)
        if number == 0:
            return cls(
                sample,
                canvas,
                (width, height),
                (min(0, canvas[0] - width) // 2, min(0, canvas[1] - height) // 2),
            )
        offset = round(random.random() * (canvas[0] - width)), round(random.random() * (canvas[1] - height))
        saturation, value = random.uniform((0.5, 0.7), (1.5, 1.3)).round(3).tolist()
        return cls(sample, canvas, (width, height), offset, number % 2 == 1, saturation, value)

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for views that show the same pixels."""
        return (
            self.sample.md5,
            self.canvas,
            self.size,
            self.offset,
            self.mirrored,
            self.saturation,
            self.value,
            self.bilinear,
        )

    def render(self, pixels: np.ndarray) -> np.ndarray:
        pixels = cv2.resize(pixels, self.size) if self.bilinear else resize(pixels, *self.size)
        if self.mirrored:
            pixels = cv2.flip(pixels, 1)
        if (self.saturation, self.value) != (1, 1):
            hsv = cv2.multiply(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), (1.0, self.saturation, self.value, 1.0))
            pixels = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
        (width, height), (x, y) = self.canvas, self.offset
        left, top = max(x, 0), max(y, 0)
        visible = pixels[top - y : height - y, left - x : width - x]
        canvas = np.full((height, width, 3), PADDING, np.uint8)
        canvas[top : top + visible.shape[0], left : left + visible.shape[1]] = visible
        return canvas

    def objects(self) -> tuple[list[Box], np.ndarray]:
        """Those that are visible enough to learn from, and their corners in fractions of the canvas."""
        xyxyn = corners(self.sample.objects)
        if self.mirrored:
            xyxyn[:, [0, 2]] = 1 - xyxyn[:, [2, 0]]
        whole = xyxyn * (self.size * 2) + self.offset * 2
        xyxy = whole.clip(0, self.canvas * 2)
        sides, whole_sides = xyxy[:, 2:] - xyxy[:, :2], whole[:, 2:] - whole[:, :2]
        visible = sides.prod(axis=1) >= MIN_VISIBLE_SHARE * whole_sides.prod(axis=1)
        visible &= sides.min(axis=1) >= _MIN_SIDE_PX
        return list(compress(self.sample.objects, visible)), xyxy[visible] / (self.canvas * 2)
