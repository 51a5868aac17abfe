"""Omniverse Replicator's BasicWriter: an array of boxes and an id-to-class file for each frame."""

import io
import posixpath
import re
from typing import Any

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.images import IMAGE_SUFFIXES
from gapguard.data.readers.listing import Entry, Listing, class_name, limit_boxes, number, value_of
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import AnnotationError, Tree

_BOXES = re.compile(r"(?P<folder>.*/|)(?P<camera>[^/]*)bounding_box_2d_(?P<kind>tight|loose)_(?P<frame>[\d_]+)\.npy$")
_FRAME = re.compile(r"(^|[/_])rgb_[\d_]+\.\w+$")
_FIELDS = ["semanticId", "x_min", "y_min", "x_max", "y_max"]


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
                entry.annotation = annotations[image].string
                with tree.reading(entry.annotation, expected="BasicWriter's format"):
                    entry.boxes = _read_boxes(tree, image, annotations[image])
    return listing


def _frame_of(tree: Tree, match: re.Match[str]) -> str | None:
    # With several cameras, each annotator has a folder of its own.
    folders = match["folder"], posixpath.join(posixpath.dirname(match["folder"].rstrip("/")), "rgb/")
    names = (f"{folder}{match['camera']}rgb_{match['frame']}{end}" for folder in folders for end in IMAGE_SUFFIXES)
    return next(filter(None, map(tree.find, names)), None)


def _read_boxes(tree: Tree, image: str, match: re.Match[str]) -> list[Box]:
    labels_file = f"{match['folder']}{match['camera']}bounding_box_2d_{match['kind']}_labels_{match['frame']}.json"
    if labels_file not in tree.files:
        raise AnnotationError(f"has no {posixpath.basename(labels_file)} beside it to name its classes. Add it.")
    try:
        rows = np.lib.format.read_array(io.BytesIO(tree.read(match.string)), allow_pickle=False)
    except MemoryError:
        raise AnnotationError("claims more boxes than it holds. Export it again.", "too_many_boxes") from None
    limit_boxes(rows.size)
    if rows.size == 0:
        return []
    boxes = []
    records = [(str(identifier), list(map(number, pixels))) for identifier, *pixels in rows[_FIELDS].tolist()]
    with tree.reading(labels_file, expected="BasicWriter's format", image=image):
        labels = tree.json(labels_file)
        for identifier, (left, top, right, bottom) in records:
            if identifier not in labels:
                raise AnnotationError(f"the id `{identifier}` is missing. Add it, with its class.", "unknown_class")
            label = value_of(labels, identifier, _class_of, '{"class": NAME}')
            boxes.append(Box(label, (left, top, right + 1, bottom + 1)))  # maxima are inclusive
    return boxes


def _class_of(semantics: Any) -> str:
    is_map = isinstance(semantics, dict)
    return class_name(semantics.get("class") or ",".join(semantics.values()) if is_map else semantics)
