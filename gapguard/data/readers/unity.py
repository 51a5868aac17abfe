"""Unity Perception: SOLO frame files, and the captures files of earlier versions."""

import posixpath
import re
from typing import Any

from gapguard.data.dataset import Box
from gapguard.data.readers.listing import (
    Entry,
    Listing,
    class_name,
    corners_from_xywh,
    limit_boxes,
    number,
    value_of,
)
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree

_SOLO_FRAME = re.compile(r"\.frame_data\.json$")
_CAPTURES = re.compile(r"(^|/)captures(_\d+)?\.json$")
_PIXEL_KEYS = ("x", "y", "width", "height")


def recognises(tree: Tree) -> bool:
    return any(_SOLO_FRAME.search(name) or _CAPTURES.search(name) for name in tree.files)


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in tree.files:
        if _SOLO_FRAME.search(name) or _CAPTURES.search(name):
            with tree.reading(name, expected="Unity Perception's format"):
                for capture in value_of(tree.json(name, MAX_INDEX_BYTES), "captures", list, "a list"):
                    if capture.get("filename"):  # other sensors write no picture
                        with tree.reading(name, 0, "Unity Perception's format", capture["filename"], capture):
                            listing.entries.append(_entry(tree, name, capture))
    return listing


def _entry(tree: Tree, name: str, capture: dict[str, Any]) -> Entry:
    image = value_of(capture, "filename", lambda path: tree.locate(path, posixpath.dirname(name)), "a path")
    if image is None or image not in tree.files:
        problem = "`filename` is not in this folder. Add it, or remove the capture."
        raise AnnotationError(problem, "missing_image")
    boxes: list[Box] = []
    for annotation in value_of(capture, "annotations", _objects, "a list of objects", optional=True):
        if annotation.get("@type", "").endswith("BoundingBox2DAnnotation"):
            boxes += map(_solo_box, value_of(annotation, "values", _objects, "a list of objects", optional=True))
        elif "@type" not in annotation:
            boxes += [_earlier_box(value) for value in annotation.get("values") or [] if "width" in value]
    limit_boxes(len(boxes))
    size = value_of(capture, "dimension", lambda sides: _pair(sides or (0, 0)), "[width, height]", optional=True)
    return Entry(image, name, boxes, split_from_path(image), stated_size=size)


def _objects(values: Any) -> list[dict[str, Any]]:
    return [{**value} for value in values or []]


def _pair(values: Any) -> tuple[float, float]:
    first, second = map(number, values)
    return first, second


def _solo_box(value: Any) -> Box:
    xywh = [*value_of(value, "origin", _pair, "[x, y]"), *value_of(value, "dimension", _pair, "[width, height]")]
    return Box(value_of(value, "labelName", class_name, "text"), corners_from_xywh(xywh))


def _earlier_box(value: Any) -> Box:
    xywh = [value_of(value, key, number, "a number") for key in _PIXEL_KEYS]
    return Box(value_of(value, "label_name", class_name, "text"), corners_from_xywh(xywh))
