"""Omniverse Replicator's BasicWriter: an array of boxes and an id-to-class file for each frame."""

import io
import posixpath
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.formats import editing
from gapguard.data.formats.editing import JsonFile, Shift, UnwritableError
from gapguard.data.formats.listing import Corners, Entry, Listing, class_name, limit_boxes, number, value_of
from gapguard.data.images import IMAGE_SUFFIXES
from gapguard.data.masks import Occluded
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import AnnotationError, Tree

_BOXES = re.compile(r"(?P<folder>.*/|)(?P<camera>[^/]*)bounding_box_2d_(?P<kind>tight|loose)_(?P<frame>[\d_]+)\.npy$")
_FRAME = re.compile(r"(^|[/_])rgb_[\d_]+\.\w+$")
_FIELDS = ["semanticId", "x_min", "y_min", "x_max", "y_max"]
_HIDDEN_FROM = {"tight": 1.0, "loose": 0.95}  # occlusion; a tight box holds only what is left to see


def recognises(tree: Tree) -> bool:
    return any(map(_BOXES.match, tree.ending(".npy")))


def read(tree: Tree) -> Listing:
    listing = Listing()
    annotations: dict[str, re.Match[str]] = {}
    # Sorted names put loose before tight, so the boxes around what is visible win.
    for match in filter(None, map(_BOXES.match, tree.ending(".npy"))):
        if image := _frame_of(tree, match):
            annotations[image] = match
        else:
            listing.orphans.append(match.string)
    folders = set(map(posixpath.dirname, annotations))
    for image in tree.images:
        if image in annotations or (_FRAME.search(image) and posixpath.dirname(image) in folders):
            entry = Entry(image, split=split_from_path(image))
            listing.entries.append(entry)
            if image in annotations:
                entry.annotation, entry.place = annotations[image].string, annotations[image]
                beside = (_json_beside(entry.place, what) for what in ("labels", "prim_paths"))
                entry.side_files = [name for name in beside if name in tree.files]
                with tree.reading(entry.annotation, expected="BasicWriter's format"):
                    entry.boxes = _read_boxes(tree, image, annotations[image])
    return listing


def _frame_of(tree: Tree, match: re.Match[str]) -> str | None:
    # With several cameras, each annotator has a folder of its own.
    folders = match["folder"], posixpath.join(posixpath.dirname(match["folder"].rstrip("/")), "rgb/")
    names = (f"{folder}{match['camera']}rgb_{match['frame']}{end}" for folder in folders for end in IMAGE_SUFFIXES)
    return next(filter(None, map(tree.find, names)), None)


def _json_beside(match: re.Match[str], what: str) -> str:
    return f"{match['folder']}{match['camera']}bounding_box_2d_{match['kind']}_{what}_{match['frame']}.json"


def _read_rows(content: bytes) -> np.ndarray:
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _read_boxes(tree: Tree, image: str, match: re.Match[str]) -> list[Box]:
    labels_file = _json_beside(match, "labels")
    if labels_file not in tree.files:
        raise AnnotationError(f"has no {posixpath.basename(labels_file)} beside it to name its classes. Add it.")
    try:
        rows = _read_rows(tree.read(match.string))
    except MemoryError:
        raise AnnotationError("claims more boxes than it holds. Export it again.", "too_many_boxes") from None
    limit_boxes(rows.size)
    if rows.size == 0:
        return []
    boxes = []
    records = [(str(identifier), list(map(number, pixels))) for identifier, *pixels in rows[_FIELDS].tolist()]
    occlusions = rows["occlusionRatio"] if "occlusionRatio" in (rows.dtype.names or ()) else np.zeros(len(rows))
    with tree.reading(labels_file, expected="BasicWriter's format", image=image):
        labels = tree.json(labels_file)
        for (identifier, (left, top, right, bottom)), occlusion in zip(records, occlusions, strict=True):
            if identifier not in labels:
                raise AnnotationError(f"the id `{identifier}` is missing. Add it, with its class.", "unknown_class")
            label = value_of(labels, identifier, _class_of, '{"class": NAME}')
            mask = Occluded() if occlusion >= _HIDDEN_FROM[match["kind"]] else None
            boxes.append(Box(label, (left, top, right + 1, bottom + 1), mask=mask))  # maxima are inclusive
    return boxes


def _class_of(semantics: Any) -> str:
    is_map = isinstance(semantics, dict)
    return class_name(semantics.get("class") or ",".join(semantics.values()) if is_map else semantics)


class Editor(editing.Editor):
    """An entry's side files are its classes and, if they were written, the path of each row's prim."""

    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._side_files = entry.side_files
        self._open(entry)

    def _open(self, entry: Entry) -> None:
        self._rows = _read_rows(self.tree.read(entry.annotation or "")).copy()
        self._sides = [JsonFile(self.tree.read(name)) for name in entry.side_files]

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        for field, value in zip(_FIELDS[1:], np.subtract(shift.new, (0, 0, 1, 1)), strict=True):
            self._rows[field][index] = round(value) if self._rows.dtype[field].kind in "iu" else value

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        labels = self._sides[0].document
        ids = {_class_of(semantics): int(identifier) for identifier, semantics in labels.items()}
        name = next((each for each in names if each in ids), names[0])
        self._rows["semanticId"][index] = identifier = ids.get(name, max(map(int, labels), default=-1) + 1)
        labels.setdefault(str(identifier), {"class": name})

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        if not self._rows.dtype.names:
            raise UnwritableError("its array has no columns to add a box to")
        self._rows = np.append(self._rows, np.zeros(1, self._rows.dtype))
        self.move(entry, -1, Shift(corners, corners))
        self.rename(entry, -1, names)
        for paths in self._sides[1:]:
            paths.document.append("")

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        if len(donor.side_files) != len(entry.side_files):
            raise UnwritableError("only one of two frames has the paths of its prims")
        self._open(donor)

    def contents(self) -> dict[str, bytes]:
        np.save(array := io.BytesIO(), self._rows)
        sides = zip(self._side_files, self._sides, strict=True)
        return {self.name: array.getvalue(), **{name: each.content() for name, each in sides}}
