"""Frames of 1280 × 720 with small objects, made of real pixels: a few scenes of a public set among its backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gapguard import api
from gapguard.data.dataset import SPLITS, Box, Sample, corners, median_side
from gapguard.data.images import fit, resize
from gapguard.data.write import YoloWriter, yolo_rows
from gapguard.files import new_folder
from gapguard.progress import in_threads, track

SIZE = np.array([1280, 720])
BOX_PX, SCENES_A_FRAME = 16, 4

_LEAST_BACKGROUND = 0.25  # of an image


class Mosaic:
    """Its cells hold the images, scaled so that their median box has BOX_PX."""

    def __init__(self, samples: Sequence[Sample], side: float) -> None:
        self.cell = np.array(fit(samples[0].pixels(), BOX_PX / side).shape[1::-1])
        self.scenes = [(resize(each.pixels(), *self.cell), each.objects) for each in samples]
        self._backgrounds = [each for scene in self.scenes if (each := _background(*scene)) is not None]

    def frame(self, scenes: Sequence[int], random: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
        columns, rows = SIZE // self.cell + 2
        cells = [self._backgrounds[each] for each in random.integers(len(self._backgrounds), size=rows * columns)]
        start, boxes = random.integers(self.cell), []
        places = np.mgrid[:rows, :columns][::-1].reshape(2, -1).T * self.cell - start
        whole = np.flatnonzero(((places >= 0) & (places + self.cell <= SIZE)).all(axis=1))
        for scene, cell in zip(scenes, random.permutation(whole), strict=False):
            cells[cell], objects = self.scenes[scene]
            moved = (corners(objects).reshape(-1, 2, 2) * self.cell + places[cell]) / SIZE
            boxes += [Box(box.label, tuple(to.ravel())) for box, to in zip(objects, moved, strict=True)]
        canvas = cv2.vconcat([cv2.hconcat(cells[row * columns : (row + 1) * columns]) for row in range(rows)])
        shown = canvas[start[1] : start[1] + SIZE[1], start[0] : start[0] + SIZE[0]]
        return cv2.convertScaleAbs(shown, alpha=random.uniform(0.85, 1.1)), boxes


def _background(pixels: np.ndarray, objects: Sequence[Box]) -> np.ndarray | None:
    """The largest strip beside all its objects, mirrored until it fills the cell."""
    if not objects:
        return pixels
    (height, width), xyxyn = pixels.shape[:2], corners(objects)
    (left, top), (right, bottom) = (
        xyxyn[:, :2].min(axis=0) * (width, height),
        xyxyn[:, 2:].max(axis=0) * (width, height),
    )
    strips = pixels[: int(top)], pixels[int(bottom) + 1 :], pixels[:, : int(left)], pixels[:, int(right) + 1 :]
    strip = max(strips, key=np.size)
    if strip.size < _LEAST_BACKGROUND * pixels.size:
        return None
    return np.pad(strip, ((0, height - strip.shape[0]), (0, width - strip.shape[1]), (0, 0)), "symmetric")


def write_real(out: Path, source: Path) -> Path:
    """Each photograph is used once, in a frame of its own split."""
    if not out.exists():
        real, random = api.load_dataset(source, real=True), np.random.default_rng(0)
        with new_folder(out) as folder:
            writer = YoloWriter(folder, real.classes, SPLITS)
            for split in SPLITS:
                mosaic = Mosaic(real.split(split), median_side(real.samples))
                for first in range(0, len(mosaic.scenes), SCENES_A_FRAME):
                    scenes = range(len(mosaic.scenes))[first : first + SCENES_A_FRAME]
                    writer.add(f"{split}_{first:04d}", *mosaic.frame(scenes, random), split)
    return out


def write_synthetic(out: Path, sources: Sequence[Path], numbers: range, suffix: str = ".jpg") -> Path:
    """A frame follows from its number. Scenes come again, in other places and company."""
    if out.exists():
        return out
    datasets = [api.load_dataset(each) for each in sources]
    samples, classes = [sample for each in datasets for sample in each.samples], datasets[0].classes
    mosaic = Mosaic(samples, median_side(samples))
    with new_folder(out) as folder:
        YoloWriter(folder, classes)

        def write(number: int) -> None:
            random = np.random.default_rng(number)
            pixels, boxes = mosaic.frame(random.integers(len(samples), size=SCENES_A_FRAME).tolist(), random)
            options = (cv2.IMWRITE_JPEG_QUALITY, 85) if suffix == ".jpg" else ()
            cv2.imwrite(f"{folder}/images/{number:06d}{suffix}", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)
            (folder / f"labels/{number:06d}.txt").write_text(yolo_rows(boxes, classes), encoding="utf-8")

        list(track(in_threads(write, numbers), f"Writing {out.name}", len(numbers)))
    return out
