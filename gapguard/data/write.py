"""Writing an ordinary YOLO dataset."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from gapguard.data.dataset import Box, Split
from gapguard.data.formats.yolo import WEIGHTS_SUFFIX
from gapguard.data.images import encode_jpeg
from gapguard.results import to_json


def write_data_yaml(path: Path, splits: dict[str, str], classes: Sequence[str]) -> None:
    """Names are quoted, or Ultralytics' YAML 1.1 would take `on` and `no` for truth values."""
    YAML().dump({**splits, "names": dict(enumerate(map(DoubleQuotedScalarString, classes)))}, path)


def yolo_rows(boxes: Sequence[Box], classes: Sequence[str]) -> str:
    def row(box: Box) -> str:
        left, top, right, bottom = box.xyxyn
        xywh = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        return " ".join([str(classes.index(box.label)), *(f"{value:.6f}" for value in xywh)]) + "\n"

    return "".join(map(row, boxes))


class YoloWriter:
    def __init__(self, root: Path, classes: Sequence[str], splits: Sequence[Split] = ()) -> None:
        self._root = root
        self._classes = classes
        # Ultralytics insists on a val key, so data without splits names its one folder twice.
        folders: dict[str, str] = {split: f"{split}/images" for split in splits}
        folders = folders or {"train": "images", "val": "images"}
        for folder in folders.values():
            (root / folder).mkdir(parents=True, exist_ok=True)
            (root / folder).with_name("labels").mkdir(exist_ok=True)
        write_data_yaml(root / "data.yaml", folders, classes)

    def add(self, name: str, pixels: np.ndarray, boxes: Sequence[Box], split: Split | None = None) -> str:
        """Returns the image's name in the dataset."""
        file = Path(split or "", "images", f"{name}.jpg")
        (self._root / file).write_bytes(encode_jpeg(pixels))
        folder = self._root / (split or "") / "labels"
        (folder / f"{name}.txt").write_bytes(yolo_rows(boxes, self._classes).encode())
        if any(box.weight != 1 for box in boxes):
            weights = to_json({"weights": [round(box.weight, 6) for box in boxes]})
            (folder / f"{name}{WEIGHTS_SUFFIX}").write_bytes(weights.encode())
        return file.as_posix()
