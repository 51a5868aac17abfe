"""YOLO text labels: `class x y width height` rows, or polygon rows, in fractions of the image."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.formats.editing import RowsEditor, Shift, UnwritableError, centred, id_of
from gapguard.data.formats.listing import (
    LARGEST_FRACTION,
    Corners,
    Entry,
    Listing,
    corners_from_centre,
    limit_boxes,
    number,
    shapes_digest,
)
from gapguard.data.formats.yolo_layout import ClassList, is_class_file, is_data_yaml, read_layout
from gapguard.data.split_names import split_named
from gapguard.data.tree import AnnotationError, Tree, ancestors, stem
from gapguard.results import SCHEMA_VERSION

WEIGHTS_SUFFIX = ".weights"


def recognises(tree: Tree) -> bool:
    return any(_label_of(tree, image) for image in tree.images) or any(
        is_class_file(name) or is_data_yaml(tree, name) or _in_labels_folder(name) for name in tree.files
    )


def read(tree: Tree) -> Listing:
    layout = read_layout(tree)
    class_lists = layout.class_lists
    labels = {image: _label_of(tree, image) for image in tree.images}
    listing = Listing(classes=[name for each in class_lists.values() for _, name in sorted(each.names.items())])

    # Masks and previews are not frames: they lie outside `images` folders, where no image has a label.
    frame_folders = {posixpath.dirname(image) for image, label in labels.items() if label}
    frames = {
        image: split
        for image, split in layout.images.items()
        if not frame_folders or posixpath.dirname(image) in frame_folders or "images" in image.lower().split("/")
    }
    listing.others = {image: "unlisted" for image in tree.images if image not in layout.images}

    owners = defaultdict(list)
    unnamed = []
    for image, split in frames.items():
        entry = Entry(image, labels[image], split=split, normalised=True, split_is_listed=image in layout.listed)
        listing.entries.append(entry)
        folders = (*ancestors(posixpath.dirname(entry.annotation or image)), *ancestors(posixpath.dirname(image)))
        entry.place = classes = next((class_lists[folder] for folder in folders if folder in class_lists), None)
        if entry.annotation is None:
            continue
        owners[entry.annotation].append(image)
        entry.side_files = [name for name in [_weights_file(entry.annotation)] if name in tree.files]
        with tree.reading(entry.annotation):
            entry.boxes, entry.shapes = _read_boxes(tree, entry.annotation, classes)
        if classes is None and entry.boxes:
            unnamed.append(entry.annotation)

    for label, sharing in owners.items():
        if len(sharing) > 1:
            problem = f"belongs to both {tree.shown(sharing[0])} and {tree.shown(sharing[1])}, which share a stem."
            tree.report("ambiguous_stem", label, f"{problem} Rename one, or move it out.")
    if unnamed:
        problem = "has class numbers but no class names. Add a classes.txt, one name a line, or a data.yaml."
        tree.report("no_class_names", unnamed[0], problem, "warning")
    listing.orphans = _orphans(tree, set(filter(None, labels.values())))
    return listing


def _label_of(tree: Tree, image: str) -> str | None:
    *folders, _ = image.split("/")
    file = f"{stem(image)}.txt"
    swapped = [
        [*folders[:depth], "labels", *folders[depth + 1 :]]
        for depth in reversed(range(len(folders)))
        if folders[depth].lower() in ("images", "jpegimages")
    ]
    found = (tree.find(posixpath.join(*place, file)) for place in (*swapped, folders, [*folders, "labels"]))
    return next((name for name in found if name and not is_class_file(name)), None)


def _in_labels_folder(name: str) -> bool:
    return name.lower().endswith(".txt") and "labels" in name.lower().split("/")


def _orphans(tree: Tree, used: set[str]) -> list[str]:
    label_folders = set(map(posixpath.dirname, used))
    return [
        name
        for name in tree.ending(".txt")
        if name not in used
        and (_in_labels_folder(name) or posixpath.dirname(name) in label_folders)
        and not (is_class_file(name) or split_named(stem(name)) or stem(name).lower().startswith(("readme", "lic")))
    ]


def _read_boxes(tree: Tree, label: str, classes: ClassList | None) -> tuple[list[Box], str]:
    """The boxes, and the digest of the polygons and keypoints."""
    rows = [(line, text.split()) for line, text in enumerate(tree.lines(label), 1) if text.strip()]
    limit_boxes(len(rows))
    weights = _read_weights(tree, label, len(rows))
    boxes, shapes = [], []
    for (line, words), weight in zip(rows, weights, strict=True):
        if box := _plain_box(words, classes, weight, line):
            boxes.append(box)
            continue
        with tree.reading(label, line):
            index, *values = map(number, words[:-1] if _ends_in_track_id(words, classes) else words)
            boxes.append(parse_row(index, values, classes)._replace(weight=weight, line=line))
            shapes += [values] if len(values) > 4 else []
    return boxes, shapes_digest(shapes)


def _plain_box(words: list[str], classes: ClassList | None, weight: float, line: int) -> Box | None:
    """Nearly every row is one, and a large set has millions. The rest take the slow way, which names their faults."""
    try:
        index, x, y, width, height = int(words[0]), *map(float, words[1:])
    except ValueError:
        return None
    is_sound = 0 <= x <= 1 and 0 <= y <= 1 and 0 <= width <= 1 and 0 <= height <= 1
    name = classes.names.get(index) if classes and is_sound and index >= 0 else None
    return Box(name, corners_from_centre((x, y, width, height)), weight, line=line) if name else None


def _ends_in_track_id(words: list[str], classes: ClassList | None) -> bool:
    """CVAT and Ultralytics' tracker add a whole number after the last pair."""
    return len(words) >= 6 and len(words) % 2 == 0 and words[-1].isdecimal() and not (classes and classes.keypoints)


def _weights_file(label: str) -> str:
    return posixpath.splitext(label)[0] + WEIGHTS_SUFFIX


def _read_weights(tree: Tree, label: str, count: int) -> list[float]:
    sidecar = _weights_file(label)
    if sidecar in tree.files:
        with tree.reading(sidecar, expected="the weights format"):
            stored = tree.json(sidecar)
            if stored["schema_version"] != SCHEMA_VERSION:
                raise AnnotationError("was written by a newer gapguard. Upgrade.")
            weights = [number(weight) for weight in stored["weights"]]
            if len(weights) != count or not all(0 < weight <= 1 for weight in weights):
                raise AnnotationError(f"must hold one weight in (0, 1] for each of the label file's {count} rows.")
            return weights
    return [1.0] * count


def parse_row(index: float, values: list[float], classes: ClassList | None) -> Box:
    if classes and classes.keypoints:
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        hint = " If the last is a confidence, remove it." if len(values) == 5 else ""
        raise AnnotationError(
            f"has {len(values) + 1} values. Write `class x y width height`, or a class and polygon points.{hint}"
        )
    if index < 0 or not index.is_integer():
        raise AnnotationError(f"the class is {index:g}. Write a whole number from 0 first.")
    if classes and int(index) not in classes.names:
        raise AnnotationError(
            f"class {index:g} is not in {classes.file}, which names {len(classes.names)}. "
            "Add it there, or correct the row.",
            "unknown_class",
        )
    if len(values) == 6 and max(values[:5]) <= LARGEST_FRACTION and values[5] > 1 and values[5].is_integer():
        raise AnnotationError("seems to end in a confidence and a track id. Remove the confidence.")
    if max(values) > LARGEST_FRACTION:
        raise AnnotationError(
            f"{max(values):g} looks like pixel coordinates. Divide x by the image's width and y by its height.",
            "pixel_coordinates",
        )
    label = classes.names[int(index)] if classes else str(int(index))
    if len(values) == 4:
        return Box(label, corners_from_centre(values))
    xs, ys = values[::2], values[1::2]
    return Box(label, (min(xs), min(ys), max(xs), max(ys)), outline=np.array(values).reshape(-1, 2))


def class_number(names: Sequence[str], classes: ClassList | None) -> int:
    numbered = {name: index for index, name in classes.names.items()} if classes else {}
    return id_of(names, numbered or {name: int(name) for name in names if name.isdecimal()})[1]


def moved_row(box: Box, shift: Shift) -> Corners | np.ndarray:
    """The values that follow the class. A polygon is all that its row says of the box, so it goes along."""
    return centred(shift.new) if box.outline is None else shift.carry(box.outline)


def require_plain_rows(boxes: Sequence[Box], classes: ClassList | None) -> None:
    if (classes and classes.keypoints) or any(box.outline is not None for box in boxes):
        raise UnwritableError("a new box would need a polygon or keypoints")


class Editor(RowsEditor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._boxes = entry.boxes

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        self.set_numbers(index, 1, moved_row(self._boxes[index], shift))

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        self.set_numbers(index, 0, [class_number(names, entry.place)])

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        require_plain_rows(self._boxes, entry.place)
        _require_unweighted(entry)
        self.append(" ".join([str(class_number(names, entry.place)), *(f"{each:.6f}" for each in centred(corners))]))

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        _require_unweighted(entry, donor)
        super().take(entry, donor, source)
        self._boxes = donor.boxes


def _require_unweighted(*entries: Entry) -> None:
    if any(entry.side_files for entry in entries):
        raise UnwritableError(f"its rows would no longer match its {WEIGHTS_SUFFIX} file")
