"""What a reader hands back, and the steps that the readers share."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gapguard.data.dataset import SPLITS, Box, Split
from gapguard.data.findings import Finding, name_some
from gapguard.data.tree import AnnotationError, Tree, normal_name, stem

MAX_BOXES_PER_IMAGE = 20_000

_SPLIT_WORD = re.compile(r"(?:^|[_-])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)[_-]?\d*$")


@dataclass
class Entry:
    """One image as its annotation gives it. Boxes are in pixels unless `normalised`."""

    image: str
    annotation: str | None = None
    boxes: list[Box] = field(default_factory=list)
    split: Split | None = None
    normalised: bool = False
    stated_size: tuple[float, float] | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)


def split_named(word: str) -> Split | None:
    match = _SPLIT_WORD.search(word.lower())
    return SPLITS[match.lastindex - 1] if match and match.lastindex else None


def split_from_path(name: str) -> Split | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def splits_from_image_sets(tree: Tree) -> dict[str, Split]:
    """Image stems by split, from the ImageSets lists of VOC and KITTI."""
    splits: dict[str, Split] = {}
    for name in tree.ending(".txt"):
        for split in SPLITS:
            if re.search(rf"(^|/)imagesets/(main/)?{split}\.txt$", name.lower()):
                with tree.reading(name):
                    splits |= {normal_name(line.strip()): split for line in tree.lines(name)}
    return splits


def number(value: Any) -> float:
    if isinstance(value, str) and "," in value:
        mend = "Write decimals with a point, and separate values with spaces."
        raise AnnotationError(f"'{value[:40]}' holds a comma. {mend}", "decimal_comma")
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise AnnotationError(f"{str(value)[:40]!r} is not a number. Correct it, or remove that box.")
    return parsed


def corners_from_xywh(values: Sequence[Any]) -> tuple[float, float, float, float]:
    left, top, width, height = map(number, values)
    return left, top, left + width, top + height


def class_name(value: Any) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise AnnotationError("has a class without a name. Give every class one.")
    return normal_name(str(value).strip())


def limit_boxes(count: int) -> None:
    if count > MAX_BOXES_PER_IMAGE:
        limit = f"the limit is {MAX_BOXES_PER_IMAGE:,}"
        raise AnnotationError(f"gives one image {count:,} boxes; {limit}. Tile the image.", "too_many_boxes")


def nearest_image(candidates: Sequence[str], annotation: str) -> str | None:
    """Of images with one name, the one whose folders are most like the annotation's."""
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    folders = set(annotation.split("/")[:-1])
    split = split_from_path(annotation) or split_named(stem(annotation))

    def likeness(image: str) -> tuple[int, bool, bool]:
        parts = image.split("/")[:-1]
        is_mask = re.search(r"segmentation|mask|depth|image_3", posixpath.dirname(image).lower())
        return len(folders.intersection(parts)), split_from_path(image) == split, not is_mask

    best, second = sorted(candidates, key=likeness, reverse=True)[:2]
    if likeness(best) == likeness(second):
        raise AnnotationError(f"could belong to {best} or to {second}. Rename or remove one.", "ambiguous_stem")
    return best


def report_unlisted(tree: Tree, images: Sequence[str], by: str) -> None:
    if images:
        files = tuple(map(tree.shown, images))
        message = f"Left out, as {by} does not list them: {name_some(files)}. List them, or remove them."
        tree.findings.append(Finding("unlisted_image", "warning", message, files))


def images_beside(tree: Tree, entries: Sequence[Entry]) -> list[str]:
    """Images without an entry that share a folder with one that has."""
    listed = {entry.image for entry in entries}
    folders = set(map(posixpath.dirname, listed))
    return [name for name in tree.images if name not in listed and posixpath.dirname(name) in folders]


def complete_per_image_listing(tree: Tree, listing: Listing) -> Listing:
    """For formats with one annotation file an image: add the images that have none, then the splits."""
    listing.entries += [Entry(image) for image in images_beside(tree, listing.entries)]
    listed_splits = splits_from_image_sets(tree)
    for entry in listing.entries:
        entry.split = listed_splits.get(stem(entry.image)) or split_from_path(entry.image)
    return listing
