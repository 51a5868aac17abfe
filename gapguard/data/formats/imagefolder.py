"""Hugging Face's imagefolder: a metadata.jsonl with a line for each image, and boxes as COCO has them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

from gapguard.data.dataset import Box
from gapguard.data.formats.editing import JsonLinesEditor, Shift, UnwritableError, id_of, restated, xywh
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    class_name,
    corners_from_xywh,
    find_image,
    images_beside,
    is_marked_to_ignore,
    json_lines,
    limit_boxes,
    number,
    shapes_digest,
    value_of,
)
from gapguard.data.formats.yolo_layout import MAX_YAML_BYTES, class_names, parse_yaml
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import AnnotationError, Tree, ancestors

_CLASS_KEYS = ("category", "categories", "category_id", "label", "labels")
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?---\r?\n(.*?)\n---", re.DOTALL)


class _Place(NamedTuple):
    line: int
    ids: dict[str, Any]  # how its file writes each class


def _metadata_files(tree: Tree) -> list[str]:
    files = (name for name in tree.ending(".jsonl") if posixpath.basename(name).lower() == "metadata.jsonl")
    return [name for name in files if all(key in tree.peek(name, 1 << 20) for key in (b'"objects"', b'"bbox"'))]


def recognises(tree: Tree) -> bool:
    return bool(_metadata_files(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in _metadata_files(tree):
        names = _names_in_the_card(tree, name)
        ids: dict[str, Any] = {label: index for index, label in names.items()}
        listing.classes += names.values()
        for line, record in json_lines(tree, name):
            with tree.reading(name, line, "the imagefolder format", record=record):
                listing.entries.append(_entry(tree, name, record, names, _Place(line, ids)))
        if not names and any(isinstance(each, int) for each in ids.values()):
            problem = "has class numbers but no class names. Name them with data.classes, such as {0: car}."
            tree.report("no_class_names", name, problem, "warning")
    listing.others = dict.fromkeys(images_beside(tree, listing.entries), "unlisted")
    return listing


def _names_in_the_card(tree: Tree, metadata: str) -> dict[int, str]:
    """The dataset card is the nearest README.md, whose front matter describes the features."""
    cards = (tree.find(posixpath.join(folder, "README.md")) for folder in ancestors(posixpath.dirname(metadata)))
    card = next(filter(None, cards), None)
    if card and (front := _FRONT_MATTER.match(tree.peek(card, MAX_YAML_BYTES))):
        with tree.reading(card, expected="the layout of a dataset card"):
            objects = [each for each in _maps_in(parse_yaml(front[1])) if each.get("name") == "objects"]
            for feature in _maps_in(objects):
                if "class_label" in feature:
                    return class_names(feature["class_label"])
    return {}


def _maps_in(value: Any, depth: int = 8) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if depth and isinstance(value, dict | list):
        for each in {id(each): each for each in (value.values() if isinstance(value, dict) else value)}.values():
            yield from _maps_in(each, depth - 1)


def _rows(objects: Any) -> list[dict[str, Any]]:
    """`objects` is a list of objects, or an object of lists."""
    if not isinstance(objects, dict):
        return list(objects or [])
    columns = {key: values for key, values in objects.items() if isinstance(values, list)}
    if len(set(map(len, columns.values()))) > 1:
        raise AnnotationError("the lists differ in length. Give each one value for each object.")
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _class_key(row: dict[str, Any]) -> str:
    return next((key for key in _CLASS_KEYS if key in row), _CLASS_KEYS[0])


def _entry(tree: Tree, name: str, record: Any, names: dict[int, str], place: _Place) -> Entry:
    image = value_of(record, "file_name", partial(find_image, tree, name), "a path")
    rows = value_of(record, "objects", _rows, "lists of `bbox` and `category`")
    limit_boxes(len(rows))
    boxes = []
    for row in rows:
        label, written = value_of(row, _class_key(row), class_name, "a name or a number"), row[_class_key(row)]
        if names and isinstance(written, int) and written not in names:
            raise AnnotationError(f"class {written} is not in README.md. Add it there.", "unknown_class")
        xyxy = value_of(row, "bbox", corners_from_xywh, "[left, top, width, height]")
        boxes.append(Box(names.get(written, label), xyxy, crowd=is_marked_to_ignore(row)))
        place.ids[boxes[-1].label] = written
    size = number(record.get("width") or 0), number(record.get("height") or 0)
    shapes = shapes_digest(row.get(key) for row in rows for key in ("segmentation", "keypoints"))
    return Entry(image, name, boxes, split_from_path(image), stated_size=size, shapes=shapes, place=place)


class Editor(JsonLinesEditor):
    def _update(self, entry: Entry, index: int, values: dict[str, Any]) -> None:
        objects = self.record(entry)["objects"]
        for key, value in values.items():
            holder, at = (objects[key], index) if isinstance(objects, dict) else (objects[index], key)
            holder[at] = value

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        row, new = _rows(self.record(entry)["objects"])[index], xywh(shift.new)
        self._update(entry, index, {"bbox": restated(row["bbox"], new)})
        if row.get("area") and abs(number(row["area"]) - xywh(shift.old)[2] * xywh(shift.old)[3]) <= 1:
            self._update(entry, index, {"area": restated(row["area"], new[2] * new[3])})

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        row = _rows(self.record(entry)["objects"])[index]
        self._update(entry, index, {_class_key(row): id_of(names, entry.place.ids)[1]})

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        objects, box = self.record(entry)["objects"], restated([0] * 4, xywh(corners))
        known = {"bbox": box, "area": box[2] * box[3], **dict.fromkeys(_CLASS_KEYS, id_of(names, entry.place.ids)[1])}
        columns = objects if isinstance(objects, dict) else next(iter(objects or []), None)
        if not columns:
            raise UnwritableError("its line has no columns to add a box to")
        row = {key: known.get(key) for key in columns}
        if isinstance(objects, list):
            objects.append(row)
        else:
            objects |= {key: [*values, row[key]] for key, values in objects.items() if isinstance(values, list)}

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        self.record(entry)["objects"] = deepcopy(source.record(donor)["objects"])
