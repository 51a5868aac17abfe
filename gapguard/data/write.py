"""Writing an ordinary YOLO dataset."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from gapguard.data.dataset import Box, Split
from gapguard.data.images import encode_jpeg
from gapguard.data.readers.yolo import WEIGHTS_SUFFIX
from gapguard.results import to_json


class YoloWriter:
    def __init__(self, root: Path, classes: Sequence[str], splits: Sequence[Split] = ()) -> None:
        self._root = root
        self._index = {label: index for index, label in enumerate(classes)}
        # Ultralytics insists on a val key, so data without splits names its one folder twice.
        folders: dict[str, str] = {split: f"{split}/images" for split in splits}
        folders = folders or {"train": "images", "val": "images"}
        for folder in folders.values():
            (root / folder).mkdir(parents=True, exist_ok=True)
            (root / folder).with_name("labels").mkdir(exist_ok=True)
        YAML().dump({**folders, "names": dict(enumerate(classes))}, root / "data.yaml")

    def add(self, name: str, pixels: np.ndarray, boxes: Sequence[Box], split: Split | None = None) -> None:
        (self._root / (split or "") / "images" / f"{name}.jpg").write_bytes(encode_jpeg(pixels))
        self._label(name, boxes, split, ".6f")

    def copy(self, name: str, image: Path, suffix: str, boxes: Sequence[Box], split: Split | None = None) -> None:
        """The image's own bytes, and enough digits that boxes which were not changed do not seem to be."""
        shutil.copyfile(image, self._root / (split or "") / "images" / f"{name}{suffix}")
        self._label(name, boxes, split, ".12f")

    def _label(self, name: str, boxes: Sequence[Box], split: Split | None, digits: str) -> None:
        folder = self._root / (split or "") / "labels"
        (folder / f"{name}.txt").write_bytes("".join(self._row(box, digits) for box in boxes).encode())
        if any(box.weight != 1 for box in boxes):
            weights = to_json({"weights": [round(box.weight, 6) for box in boxes]})
            (folder / f"{name}{WEIGHTS_SUFFIX}").write_bytes(weights.encode())

    def _row(self, box: Box, digits: str) -> str:
        left, top, right, bottom = box.xyxyn
        xywh = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        return " ".join([str(self._index[box.label]), *(format(value, digits) for value in xywh)]) + "\n"
