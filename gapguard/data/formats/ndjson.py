"""Ultralytics' NDJSON: a line about the dataset, then a line for each image, with YOLO's rows as lists."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.formats.editing import JsonLinesEditor, Shift, centred, restated
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    find_image,
    images_beside,
    json_lines,
    limit_boxes,
    number,
    shapes_digest,
    value_of,
)
from gapguard.data.formats.yolo import class_number, moved_row, parse_row, require_plain_rows
from gapguard.data.formats.yolo_layout import ClassList, class_names
from gapguard.data.split_names import split_named
from gapguard.data.tree import Tree

_HEADER = re.compile(rb'"type"\s*:\s*"dataset"')
_TASKS = ("boxes", "bboxes", "segments", "pose", "obb")


class _Place(NamedTuple):
    line: int
    classes: ClassList


def _dataset_files(tree: Tree) -> list[str]:
    return [name for name in tree.ending(".ndjson", ".jsonl") if _HEADER.search(tree.peek(name, 1 << 16))]


def recognises(tree: Tree) -> bool:
    return bool(_dataset_files(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in _dataset_files(tree):
        with tree.reading(name, expected="Ultralytics' NDJSON format"):
            (_, header), *images = json_lines(tree, name)
            names = value_of(header, "class_names", lambda each: class_names({"names": each}), "names by number")
            classes = ClassList(name, names, header.get("task") == "pose")
            listing.classes += names.values()
            for line, record in images:
                with tree.reading(name, line, "Ultralytics' NDJSON format", record=record):
                    listing.entries.append(_entry(tree, name, record, _Place(line, classes)))
    # As in a data.yaml, one split for all images is no split.
    if len({entry.split for entry in listing.entries}) == 1:
        for entry in listing.entries:
            entry.split_is_listed = False
    listing.others = dict.fromkeys(images_beside(tree, listing.entries), "unlisted")
    return listing


def _rows(record: Any) -> list[list[Any]]:
    """Of the first task that it has, as Ultralytics takes them."""
    return next((rows for task, rows in (record.get("annotations") or {}).items() if task in _TASKS), None) or []


def _box(row: Any, classes: ClassList) -> Box:
    index, *values = map(number, row)
    return parse_row(index, values, classes)


def _entry(tree: Tree, name: str, record: Any, place: _Place) -> Entry:
    """An image's `url` is never opened."""
    word, rows = record.get("split") or "", _rows(record)
    image = value_of(record, "file", lambda file: find_image(tree, name, f"images/{word}/{file}"), "a file's name")
    limit_boxes(len(rows))
    boxes, split = [_box(row, place.classes) for row in rows], split_named(word)
    shapes = shapes_digest(list(map(number, row[1:])) for row in rows if len(row) > 5)
    return Entry(image, name, boxes, split, True, split_is_listed=split is not None, shapes=shapes, place=place)


class Editor(JsonLinesEditor):
    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        row = _rows(self.record(entry))[index]
        values = moved_row(_box(row, entry.place.classes), shift)
        row[1 : 1 + np.size(values)] = restated(row[1 : 1 + np.size(values)], values)

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        _rows(self.record(entry))[index][0] = class_number(names, entry.place.classes)

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        record, classes = self.record(entry), entry.place.classes
        require_plain_rows([_box(row, classes) for row in _rows(record)], classes)
        annotations = record.get("annotations") or {}
        task = next((each for each in annotations if each in _TASKS), _TASKS[0])
        row = [class_number(names, classes), *(round(each, 6) for each in centred(corners))]
        record["annotations"] = annotations | {task: [*_rows(record), row]}

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        self.record(entry)["annotations"] = deepcopy(source.record(donor).get("annotations") or {})
