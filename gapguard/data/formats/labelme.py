"""LabelMe: one JSON file of shapes for each image."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gapguard.data.dataset import ANY_CLASS, Box
from gapguard.data.formats.editing import UNTURNED, JsonEditor, Shift, UnwritableError, restated
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    around,
    class_name,
    complete_per_image_listing,
    image_of,
    is_marked_to_ignore,
    limit_boxes,
    number,
    shapes_digest,
    value_of,
)
from gapguard.data.tree import Tree

_KEYS = re.compile(rb'"(shapes|points|imagePath|imageData)"\s*:')
_NO_AREA = ("point", "points", "line", "linestrip")

Shape = dict[str, Any]


def _annotation_files(tree: Tree) -> list[str]:
    """Where the keys are sorted, the embedded image comes before the shapes."""
    keys = {name: set(_KEYS.findall(tree.peek(name))) for name in tree.ending(".json")}
    return [name for name, found in keys.items() if b"imageData" in found or found > {b"shapes"}]


def recognises(tree: Tree) -> bool:
    return bool(_annotation_files(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in _annotation_files(tree):
        with tree.reading(name, expected="LabelMe's format"):
            document = tree.json(name)
            image = image_of(tree, name, document.get("imagePath") or "")
            if image is None:
                listing.orphans.append(name)
                continue
            objects = _objects(document)
            limit_boxes(len(objects))
            size = number(document.get("imageWidth") or 0), number(document.get("imageHeight") or 0)
            finer = (each.get("mask") or each["points"] for each in document["shapes"] if _kind(each) != "rectangle")
            boxes = list(map(_box, objects))
            listing.entries.append(Entry(image, name, boxes, stated_size=size, shapes=shapes_digest(finer)))
    return complete_per_image_listing(tree, listing)


def _kind(shape: Shape) -> str:
    return shape.get("shape_type") or "polygon"


def _objects(document: Any) -> list[list[Shape]]:
    """Shapes with one label and one `group_id` are the parts of one object."""
    objects = defaultdict(list)
    for position, shape in enumerate(value_of(document, "shapes", list, "a list")):
        label, group = value_of(shape, "label", class_name, "text"), shape.get("group_id")
        if _kind(shape) not in _NO_AREA and label != "_background_":
            objects[position if group is None else (label, group)].append(shape)
    return list(objects.values())


def _extent(shape: Shape) -> Corners:
    box = value_of(shape, "points", around, "a list of [x, y]")
    if _kind(shape) != "circle":
        return box
    (x, y), radius = shape["points"][0], math.dist(*shape["points"])
    return x - radius, y - radius, x + radius, y + radius


def _box(parts: Sequence[Shape]) -> Box:
    first, xyxy = parts[0], around(np.reshape([_extent(each) for each in parts], (-1, 2)))
    if (label := class_name(first["label"])) == "__ignore__":
        return Box(ANY_CLASS, xyxy, crowd=True)
    outline = np.array(first["points"], float) if len(parts) == 1 and _kind(first) == "polygon" else None
    return Box(label, xyxy, crowd=is_marked_to_ignore(first, first.get("flags")), outline=outline)


class Editor(JsonEditor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._objects = _objects(self.document)

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        for shape in self._objects[index]:
            if _kind(shape) == "mask":
                raise UnwritableError("its box is the frame of a mask")
            # A rectangle's corners keep their order.
            carried = replace(shift, axes=UNTURNED) if _kind(shape) == "rectangle" else shift
            shape["points"] = restated(shape["points"], carried.carry(shape["points"]))

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        for shape in self._objects[index]:
            shape["label"] = names[0]

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        shape = {"label": names[0], "points": [corners[:2], corners[2:]], "group_id": None, "shape_type": "rectangle"}
        self.document["shapes"].append({**shape, "flags": {}})

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        self.document["shapes"] = deepcopy(source.document["shapes"])
        self._objects = _objects(self.document)
