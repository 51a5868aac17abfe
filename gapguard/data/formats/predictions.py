"""A trainer's predictions, as COCO results JSON or YOLO text, on images that are named by their number."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections
from gapguard.data.formats.listing import (
    LARGEST_FRACTION,
    Corners,
    corners_from_centre,
    corners_from_xywh,
    number,
    value_of,
)
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree, stem
from gapguard.errors import BadDataError

_SAVE_JSON_KEYS = ("image_id", "file_name", "category_id", "bbox", "score")


def read_predictions(folder: Path, samples: Sequence[Sample], classes: int) -> list[Detections]:
    tree = Tree("{predictions}", Tree.from_folder(folder).files)
    results, texts = tree.ending(".json"), [name for name in tree.ending(".txt") if stem(name).isdecimal()]
    if len(results) > 1 or (samples and not (results or texts)):
        raise BadDataError(
            f"{{predictions}} holds {len(results)} JSON files and {len(texts)} numbered .txt files. Write one JSON "
            "file, or a .txt file for each image; for no detections at all, an empty list or file."
        )
    rows: list[list[list[float]]] = [[] for _ in samples]

    def image_number(name: Any) -> int:
        if not (text := stem(str(name))).isdecimal() or int(text) >= len(samples):
            raise AnnotationError(f"{name!r} is no image of {{images}}. Give the number in its name.")
        return int(text)

    def add(image: int, xyxyn: Sequence[float], confidence: float, label: float) -> None:
        if not label.is_integer() or not 0 <= label < classes:
            raise AnnotationError(f"the class is {label:g}. Count from 0 to {classes - 1}, as {{data}} does.")
        if not 0 <= confidence <= 1:
            raise AnnotationError(f"the confidence is {confidence:g}. Give it from 0 to 1.")
        if xyxyn[2] < xyxyn[0] or xyxyn[3] < xyxyn[1]:
            raise AnnotationError("a box has a negative width or height.")
        rows[image].append([*xyxyn, confidence, label])

    for name in results:
        with tree.reading(name, expected="COCO's format for results"):
            entries = tree.json(name, MAX_INDEX_BYTES)
            if not isinstance(entries, list):
                raise AnnotationError("is no list. Write one of objects with image_id, category_id, bbox and score.")
            first_class, largest = _first_class(name, entries), 0.0
            for entry in entries:
                image = value_of(entry, "image_id", image_number, "the number in the image's name")
                with tree.reading(name, image=f"{image:06}.jpg"):
                    xyxy = value_of(entry, "bbox", corners_from_xywh, "[left, top, width, height] in pixels")
                    sides = (samples[image].facts.width, samples[image].facts.height) * 2
                    confidence, label = (value_of(entry, key, number, "a number") for key in ("score", "category_id"))
                    xyxyn = [value / side for value, side in zip(xyxy, sides, strict=True)]
                    add(image, xyxyn, confidence, label - first_class)
                    largest = max(largest, *map(number, entry["bbox"]))
            if entries and not tree.findings and largest <= 1:
                raise AnnotationError("its boxes look like fractions of the image. Give `bbox` in pixels.")
    for name in () if results else texts:
        with tree.reading(name):
            for line, text in enumerate(tree.lines(name), 1):
                with tree.reading(name, line):
                    if text.strip():
                        add(image_number(name), *_yolo_row(text))
    if tree.findings:
        raise BadDataError(tree.findings[0].message)
    return [Detections.of(each) for each in rows]


def _first_class(name: str, entries: list[Any]) -> int:
    """Ultralytics' `save_json` counts classes from 1. It is known by its file's name and its keys."""
    is_ultralytics = stem(name) == "predictions" and all(
        isinstance(each, dict) and tuple(each)[:5] == _SAVE_JSON_KEYS and each["category_id"] != 0 for each in entries
    )
    return int(is_ultralytics)


def _yolo_row(text: str) -> tuple[Corners, float, float]:
    values = list(map(number, text.split()))
    if len(values) != 6 or max(values[1:5]) > LARGEST_FRACTION:
        raise AnnotationError("is not `class x y width height confidence`, in fractions of the image.")
    label, *box, confidence = values
    return corners_from_centre(box), confidence, label
