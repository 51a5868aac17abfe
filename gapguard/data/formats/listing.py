"""What a reader hands back, and the steps that the readers share."""

import hashlib
import json
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gapguard.data.companions import kinds_in_folders
from gapguard.data.dataset import SPLITS, Box, Split
from gapguard.data.inventory import Role
from gapguard.data.split_names import split_from_path, split_named
from gapguard.data.tree import (
    MALFORMED,
    MAX_INDEX_BYTES,
    AnnotationError,
    Tree,
    ancestors,
    normal_name,
    path_parts,
    stem,
)

Value = TypeVar("Value")
Corners = tuple[float, float, float, float]

MAX_BOXES_PER_IMAGE = 20_000
# No fraction of an image comes near this, even for a box that hangs over the edge.
LARGEST_FRACTION = 2.0

_IMAGE_SET = re.compile(rf"(?:(.*)/)?imagesets/(?:main/)?({'|'.join(SPLITS)})\.txt", re.IGNORECASE)


@dataclass
class Entry:
    """One image as its annotation gives it. Boxes are in pixels unless `normalised`."""

    image: str
    annotation: str | None = None
    boxes: list[Box] = field(default_factory=list)
    split: Split | None = None
    normalised: bool = False
    stated_size: tuple[float, float] | None = None
    split_is_listed: bool = False  # by a file, and not only by a name
    shapes: str = ""
    format: str = ""
    place: Any = None  # what its format's editor needs to find it again
    side_files: list[str] = field(default_factory=list)  # of this image alone, which its annotation names or needs
    seconds: list["Entry"] = field(default_factory=list)  # the same image in other formats

    def second_to(self, other: "Entry") -> None:
        self.seconds.append(other)
        if other.split_is_listed and not self.split_is_listed:
            self.split, self.split_is_listed = other.split, True


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)
    others: dict[str, Role] = field(default_factory=dict)  # files that it knows, and does not read


def splits_from_image_sets(tree: Tree) -> dict[tuple[str, str], Split]:
    """By the folder that holds the ImageSets lists of VOC or KITTI, and an image's stem."""
    splits: dict[tuple[str, str], Split] = {}
    for name in tree.ending(".txt"):
        if (match := _IMAGE_SET.fullmatch(name)) and (split := split_named(match[2])):
            with tree.reading(name):
                splits |= {(match[1] or "", normal_name(line.strip())): split for line in tree.lines(name)}
    return splits


def value_of(record: Any, key: str, parse: Callable[[Any], Value], expected: str, optional: bool = False) -> Value:
    """One field of a JSON object, which an error names."""
    if not isinstance(record, dict) or not (optional or key in record):
        raise AnnotationError(f"`{key}` is missing. Add it, as {expected}.")
    try:
        return parse(record.get(key))
    except AnnotationError as error:
        raise AnnotationError(f"in `{key}`, {error}", error.code) from None
    except MALFORMED:
        raise AnnotationError(f"`{key}` is {repr(record.get(key))[:60]}. Write it as {expected}.") from None


def json_lines(tree: Tree, name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. One that cannot be parsed becomes a finding."""
    lines: list[bytes] = []
    with tree.reading(name):
        lines = tree.read(name, MAX_INDEX_BYTES).splitlines()
    for line, text in enumerate(lines, 1):
        records = []
        with tree.reading(name, line, "JSON Lines"):
            records = [json.loads(text.decode("utf-8-sig"))] if text.strip() else []
        yield from ((line, record) for record in records)


def is_marked_to_ignore(*records: Any) -> bool:
    """By any of the names that COCO, BOP, CrowdHuman and the labelling tools have for it."""
    marks = (each.get(key) for each in records if isinstance(each, dict) for key in ("iscrowd", "ignore", "difficult"))
    return any(str(mark).strip().lower() in ("1", "1.0", "true") for mark in marks)


def shapes_digest(shapes: Iterable[Any]) -> str:
    """Only boxes are judged, so a change to anything finer has to be noticed apart."""
    texts = sorted(repr(shape) for shape in shapes if shape)
    return hashlib.sha256("".join(texts).encode(errors="replace")).hexdigest()[:32] if texts else ""


def number(value: Any) -> float:
    if isinstance(value, str) and "," in value:
        mend = "Write decimals with a point, and separate values with spaces."
        raise AnnotationError(f"'{value[:40]}' holds a comma. {mend}", "decimal_comma")
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise AnnotationError(f"{str(value)[:40]!r} is not a number. Correct it.")
    return parsed


def corners_from_xywh(values: Sequence[Any]) -> Corners:
    left, top, width, height = map(number, values)
    return left, top, left + width, top + height


def corners_from_centre(values: Sequence[float]) -> Corners:
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around(points: Any) -> Corners:
    xs, ys = zip(*(map(number, point) for point in points), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def upright(corners: Corners, degrees: float) -> Corners:
    """The box around one that is turned about its centre, as CVAT's `rotation` has it."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    cosine, sine = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    across, down = (width * cosine + height * sine) / 2, (width * sine + height * cosine) / 2
    return x - across, y - down, x + across, y + down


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

    def likeness(image: str) -> tuple[int, bool, int, bool]:
        shared = folders.intersection(image.split("/")[:-1])
        return len(shared), split_from_path(image) == split, -kinds_in_folders(image), "jpegimages/" in image.lower()

    best, second = sorted(candidates, key=likeness, reverse=True)[:2]
    if likeness(best) == likeness(second):
        raise AnnotationError(f"could belong to {best} or to {second}. Rename one, or move it out.", "ambiguous_stem")
    return best


def find_image(tree: Tree, annotation: str, reference: str) -> str:
    """The image that a file about many names, perhaps by its path on another machine."""
    parts = path_parts(reference)
    found = tree.locate(reference, posixpath.dirname(annotation))
    if found not in tree.files and parts:
        candidates = tree.images_with_stem(stem(parts[-1]))
        tails = (f"/{'/'.join(parts[start:])}".casefold() for start in range(len(parts)))
        matches = ([image for image in candidates if f"/{image}".casefold().endswith(tail)] for tail in tails)
        found = nearest_image(next(filter(None, matches), []), annotation)
    if found is None:
        raise AnnotationError("that file is not in this folder. Add the image, or correct its entry.", "missing_image")
    return found


def image_of(tree: Tree, annotation: str, stated: str) -> str | None:
    """The image of a file about one. The file's own name comes first: renaming a pair leaves the `stated` one stale."""
    stated_name = (path_parts(stated) or [""])[-1]
    candidates = tree.images_with_stem(stem(annotation)) or tree.images_with_stem(stem(stated_name))
    named = [image for image in candidates if posixpath.basename(image) == stated_name]
    return nearest_image(named or candidates, annotation)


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
        listed = (listed_splits.get((folder, stem(entry.image))) for folder in ancestors(entry.image))
        split = next(filter(None, listed), None)
        entry.split, entry.split_is_listed = split or split_from_path(entry.image), split is not None
    return listing
