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
    split_from_path,
)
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
                for capture in tree.json(name, MAX_INDEX_BYTES)["captures"]:
                    if capture.get("filename"):  # other sensors write no picture
                        with tree.reading(name, expected="Unity Perception's format"):
                            listing.entries.append(_entry(tree, name, capture))
    return listing


def _entry(tree: Tree, name: str, capture: dict[str, Any]) -> Entry:
    image = tree.locate(capture["filename"], posixpath.dirname(name))
    if image is None or image not in tree.files:
        problem = f"lists '{capture['filename']}', which is not in this folder. Add it, or remove the capture."
        raise AnnotationError(problem, "missing_image")
    boxes: list[Box] = []
    for annotation in capture.get("annotations") or []:
        values = annotation.get("values") or []
        if annotation.get("@type", "").endswith("BoundingBox2DAnnotation"):
            boxes += [
                Box(class_name(value["labelName"]), corners_from_xywh([*value["origin"], *value["dimension"]]))
                for value in values
            ]
        elif "@type" not in annotation:
            boxes += [
                Box(class_name(value["label_name"]), corners_from_xywh([value[key] for key in _PIXEL_KEYS]))
                for value in values
                if "width" in value
            ]
    limit_boxes(len(boxes))
    width, height = capture.get("dimension") or (0, 0)
    return Entry(image, name, boxes, split_from_path(image), stated_size=(float(width), float(height)))
