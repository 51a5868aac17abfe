"""KITTI object labels: `type truncated occluded alpha left top right bottom` and seven 3D values."""

import csv
import posixpath
import re
from collections.abc import Sequence

from gapguard.data.dataset import ANY_CLASS, Box
from gapguard.data.formats.editing import RowsEditor, Shift
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    class_name,
    complete_per_image_listing,
    limit_boxes,
    nearest_image,
    number,
)
from gapguard.data.tree import AnnotationError, Tree, stem

_ROW = re.compile(rb"""\s*("[^"\n]+"|[^\s\d:#-][^\s:]*)(\s+-?[\d.,eE+-]+){14}""")
_OMNIVERSE_CLASS = re.compile(r"""\{.*?['"]class['"]: *['"](.*?)['"].*\}""")
_FILES_TO_SNIFF = 200


def _label_files(tree: Tree) -> list[str]:
    texts = tree.ending(".txt")
    folders: dict[str, list[str]] = {}
    for name in texts:
        folders.setdefault(posixpath.dirname(name), []).append(name)
    return [
        name
        for folder, names in folders.items()
        if posixpath.basename(folder) == "label_2"
        or any(_ROW.match(tree.peek(name, 512).removeprefix(b"\xef\xbb\xbf")) for name in names[:_FILES_TO_SNIFF])
        for name in names
    ]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in _label_files(tree):
        with tree.reading(name):
            image = nearest_image(tree.images_with_stem(stem(name)), name)
            if image is None:
                listing.orphans.append(name)
            else:
                listing.entries.append(Entry(image, name, _read_boxes(tree, name)))
    complete_per_image_listing(tree, listing)
    # KITTI's `training` folder means "labelled", and is not a split.
    if all(not e.split_is_listed and "training" in e.image.split("/") for e in listing.entries):
        for entry in listing.entries:
            entry.split = None
    return listing


def _read_boxes(tree: Tree, name: str) -> list[Box]:
    rows = [(line, _fields(text)) for line, text in enumerate(tree.lines(name), 1) if text.strip()]
    limit_boxes(len(rows))
    boxes = []
    for line, fields in rows:
        with tree.reading(name, line):
            if len(fields) not in (15, 16):
                raise AnnotationError(f"has {len(fields)} values. A KITTI row has 15, or 16 with a score.")
            _, _, _, left, top, right, bottom = map(number, fields[1:8])
            semantics, ignored = _OMNIVERSE_CLASS.fullmatch(fields[0]), fields[0].lower() == "dontcare"
            label = ANY_CLASS if ignored else class_name(semantics[1] if semantics else fields[0])
            boxes.append(Box(label, (left, top, right, bottom), crowd=ignored, line=line))
    return boxes


def _fields(row: str) -> list[str]:
    """Omniverse's KittiWriter writes CSV, in which a class with spaces is quoted."""
    return next(csv.reader([" ".join(row.split())], delimiter=" ")) if '"' in row else row.split()


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if re.search(r'[\s"]', name) else name


class Editor(RowsEditor):
    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        self.set_numbers(index, 4, shift.new)

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        [old] = _fields(self.words(index)[0])
        start, end = semantics.span(1) if (semantics := _OMNIVERSE_CLASS.fullmatch(old)) else (0, len(old))
        self.set_words(index, 0, [_quoted(old[:start] + names[0] + old[end:])])

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        """The other values are KITTI's own for what is not known."""
        box = " ".join(f"{each:.2f}" for each in corners)
        self.append(f"{_quoted(names[0])} 0.00 3 -10 {box} -1 -1 -1 -1000 -1000 -1000 -10")
