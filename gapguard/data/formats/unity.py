"""Unity Perception: SOLO frame files, and the captures files of earlier versions."""

import posixpath
import re
from collections.abc import Sequence
from copy import deepcopy
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from gapguard.data.dataset import Box
from gapguard.data.formats.editing import JsonEditor, Shift, UnwritableError, id_of, restated, xywh
from gapguard.data.formats.json_text import REMOVED
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    class_name,
    corners_from_xywh,
    limit_boxes,
    number,
    value_of,
)
from gapguard.data.masks import Coloured
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree

_SOLO_FRAME = re.compile(r"\.frame_data\.json$")
_CAPTURES = re.compile(r"(^|/)captures(_\d+)?\.json$")
_PIXEL_KEYS = ("x", "y", "width", "height")


class _Place(NamedTuple):
    capture: int
    label_ids: dict[str, Any]  # by class, of all the files in the export


def recognises(tree: Tree) -> bool:
    return any(_SOLO_FRAME.search(name) or _CAPTURES.search(name) for name in tree.files)


def read(tree: Tree) -> Listing:
    listing, label_ids = Listing(), dict[str, dict[str, Any]]()
    for name in tree.files:
        if _SOLO_FRAME.search(name) or _CAPTURES.search(name):
            ids = label_ids.setdefault(posixpath.dirname(re.sub(r"sequence\.\d+/", "", name)), {})
            with tree.reading(name, expected="Unity Perception's format"):
                for at, capture in enumerate(value_of(tree.json(name, MAX_INDEX_BYTES), "captures", list, "a list")):
                    if capture.get("filename"):  # other sensors write no picture
                        with tree.reading(name, 0, "Unity Perception's format", capture["filename"], capture):
                            listing.entries.append(_entry(tree, name, capture, _Place(at, ids)))
    return listing


def _entry(tree: Tree, name: str, capture: dict[str, Any], place: _Place) -> Entry:
    folder = posixpath.dirname(name)
    image = value_of(capture, "filename", lambda path: tree.locate(path, folder), "a path")
    if image is None or image not in tree.files:
        raise AnnotationError("`filename` is not in this folder. Add it, or correct the capture.", "missing_image")
    entry = Entry(image, name, split=split_from_path(image), place=place)
    annotations, masks = value_of(capture, "annotations", _objects, "a list of objects", optional=True), {}
    for annotation in annotations:
        if (side_file := tree.locate(annotation.get("filename") or "", folder)) and side_file in tree.files:
            entry.side_files.append(side_file)
            for each in value_of(annotation, "instances", _objects, "a list of objects", optional=True):
                if each.get("instanceId") and "color" in each:
                    colour = value_of(each, "color", _colour, "[red, green, blue, alpha]")
                    masks[each["instanceId"]] = Coloured(tree.files[side_file].absolute(), colour)
    for annotation in filter(_holds_boxes, annotations):
        for value in value_of(annotation, "values", _objects, "a list of objects", optional=True):
            box = _solo_box(value) if "@type" in annotation else _earlier_box(value)
            entry.boxes.append(box._replace(mask=masks.get(value.get("instanceId"))))
            place.label_ids[box.label] = value.get("labelId", value.get("label_id"))
    limit_boxes(len(entry.boxes))
    size = value_of(capture, "dimension", lambda sides: _pair(sides or (0, 0)), "[width, height]", optional=True)
    entry.stated_size = size
    return entry


def _holds_boxes(annotation: dict[str, Any]) -> bool:
    if "@type" in annotation:
        return annotation["@type"].endswith("BoundingBox2DAnnotation")
    return any("width" in value for value in annotation.get("values") or [])


def _objects(values: Any) -> list[dict[str, Any]]:
    return [{**value} for value in values or []]


def _pair(values: Any) -> tuple[float, float]:
    first, second = map(number, values)
    return first, second


def _colour(values: Any) -> tuple[int, ...]:
    red, green, blue, *_ = map(int, values)
    return red, green, blue


def _solo_box(value: Any) -> Box:
    values = [*value_of(value, "origin", _pair, "[x, y]"), *value_of(value, "dimension", _pair, "[width, height]")]
    return Box(value_of(value, "labelName", class_name, "text"), corners_from_xywh(values))


def _earlier_box(value: Any) -> Box:
    values = [value_of(value, key, number, "a number") for key in _PIXEL_KEYS]
    return Box(value_of(value, "label_name", class_name, "text"), corners_from_xywh(values))


class Editor(JsonEditor):
    def _annotations(self, entry: Entry) -> list[dict[str, Any]]:
        return self.document["captures"][entry.place.capture].get("annotations") or []

    def _values(self, entry: Entry) -> list[dict[str, Any]]:
        return [value for each in filter(_holds_boxes, self._annotations(entry)) for value in each.get("values") or []]

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        value = self._values(entry)[index]
        keys = ("origin", "dimension") if "origin" in value else _PIXEL_KEYS
        value.update(zip(keys, restated([value[key] for key in keys], xywh(shift.new)), strict=True))

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        value, (name, label_id) = self._values(entry)[index], id_of(names, entry.place.label_ids)
        new = {"labelName": name, "labelId": label_id, "label_name": name, "label_id": label_id}
        value.update((key, each) for key, each in new.items() if key in value)

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        annotation = next(filter(_holds_boxes, self._annotations(entry)), None)
        if annotation is None:
            raise UnwritableError("its capture has no list of boxes to add to")
        (name, label_id), box = id_of(names, entry.place.label_ids), xywh(corners)
        if "@type" in annotation:
            value = {"instanceId": 0, "labelId": label_id, "labelName": name, "origin": box[:2], "dimension": box[2:]}
        else:
            value = {"label_id": label_id, "label_name": name, "instance_id": 0}
            value.update(zip(_PIXEL_KEYS, box, strict=True))
        annotation["values"] = [*(annotation.get("values") or []), value]

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        theirs = deepcopy(list(filter(_holds_boxes, source._annotations(donor))))
        kinds = {each["annotation_definition"] for each in theirs if "annotation_definition" in each}
        own = self._annotations(entry)
        lists = [each for each in own if _holds_boxes(each) or each.get("annotation_definition") in kinds]
        for annotation, new in zip_longest(lists, theirs):
            if annotation is None:
                self.document["captures"][entry.place.capture]["annotations"] = own = [*own, new]
            else:
                annotation["values"] = (new or {}).get("values") or []

    def drop(self, entry: Entry) -> None:
        self.document["captures"][entry.place.capture] = REMOVED
