"""COCO JSON, as CVAT, Roboflow, Label Studio and BlenderProc write it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.findings import Severity
from gapguard.data.readers.listing import (
    Corners,
    Entry,
    Listing,
    class_name,
    corners_from_xywh,
    images_beside,
    limit_boxes,
    nearest_image,
    number,
    shapes_digest,
    upright,
    value_of,
)
from gapguard.data.split_names import split_from_path, split_named
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree, path_parts, stem

_MARKS = re.compile(rb'"(file_name|category_id|categories|image_id)"\s*:')
_USUAL_NAME = re.compile(r"coco|^instances|^annotations$")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_BLENDER_COPY = re.compile(r"\.\d{3,}$")
_SLACK_PX, _SLACK_SHARE = 2.0, 0.1  # by which two ways to measure one object may differ
_BBOX = "[left, top, width, height]"


def _annotation_files(tree: Tree) -> list[str]:
    return [
        name
        for name in tree.ending(".json")
        if not stem(name).startswith(_OTHER_TASKS)
        and stem(name) != "notes"  # Label Studio's list of categories, beside YOLO labels
        and (_USUAL_NAME.search(stem(name).lower()) or _MARKS.search(tree.peek(name, 1 << 16)))
    ]


def recognises(tree: Tree) -> bool:
    return bool(_annotation_files(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name in _annotation_files(tree):
        with tree.reading(name, expected="the COCO format"):
            _read_file(tree, name, listing)
    leftovers = _leftovers(listing.entries)
    listing.unlisted = {
        image: "leftover" if posixpath.splitext(image)[0] in leftovers else "unlisted"
        for image in images_beside(tree, listing.entries)
    }
    return listing


def _leftovers(entries: list[Entry]) -> set[str]:
    """BlenderProc saves a frame and then lists it, so a run that is stopped leaves the next number unlisted."""
    last = {
        entry.annotation: posixpath.splitext(entry.image)[0]
        for entry in sorted(entries, key=lambda entry: entry.image)
        if stem(entry.annotation or "") == "coco_annotations" and re.fullmatch(r"\d{6}", stem(entry.image))
    }
    return {f"{image[:-6]}{int(image[-6:]) + 1:06}" for image in last.values()}


def _by_id(document: Any, kind: str) -> dict[str, list[Any]]:
    by_id = defaultdict(list)
    for position, item in enumerate(value_of(document, kind, list, "a list"), 1):
        if not isinstance(item, dict) or "id" not in item:
            raise AnnotationError(f"entry {position} of `{kind}` has no `id`. Give it one.")
        by_id[_key(item["id"])].append(item)
    return by_id


def _category_name(key: str, listed: list[Any]) -> str:
    """Blender names the copies of an object `car.001` and so on, and BlenderProc lists their one id for each."""
    names = {value_of(category, "name", class_name, "text") for category in listed}
    names = {_BLENDER_COPY.sub("", name) for name in names} if len(names) > 1 else names
    if len(names) > 1:
        first, second = sorted(names)[:2]
        raise AnnotationError(f"gives the category id {key} to '{first}' and '{second}'. Give each class one id.")
    return names.pop()


def _key(identifier: Any) -> str:
    """Spreadsheets and scripts turn the id 1 into 1.0 or "1"."""
    return str(identifier).removesuffix(".0")


def _read_file(tree: Tree, name: str, listing: Listing) -> None:
    document = tree.json(name, MAX_INDEX_BYTES)
    categories = {key: _category_name(key, listed) for key, listed in _by_id(document, "categories").items()}
    images = _by_id(document, "images")
    annotations = defaultdict(list)
    for position, annotation in enumerate(value_of(document, "annotations", list, "a list"), 1):
        if not isinstance(annotation, dict) or "image_id" not in annotation:
            raise AnnotationError(f"entry {position} of `annotations` has no `image_id`. Give it one.")
        annotations[_key(annotation["image_id"])].append(annotation)
    for key in sorted(annotations.keys() - images.keys()):
        problem = f"has annotations for image id {key}, which it does not list. List it, or remove them."
        tree.report("missing_image", name, problem, record=annotations[key])

    # Roboflow adds the project as a parent category that nothing belongs to.
    parents = {category.get("supercategory") for category in document["categories"]}
    used = {_key(annotation.get("category_id")) for annotation in document["annotations"]}
    listing.classes += [label for key, label in categories.items() if key in used or label not in parents]

    for key, (image, *others) in images.items():
        if others:
            both = f"'{image.get('file_name')}' and '{others[0].get('file_name')}'"
            raise AnnotationError(f"gives the `id` {key} to the images {both}. Number them apart.")
        shown, record = image.get("file_name", f"id {key}"), (image, annotations[key])
        with tree.reading(name, expected="the COCO format", image=shown, record=record):
            listing.entries.append(_entry(tree, name, image, annotations[key], categories))


def _entry(tree: Tree, name: str, image: Any, annotations: list[Any], categories: dict[str, str]) -> Entry:
    file = value_of(image, "file_name", lambda reference: _find_image(tree, name, reference), "a path")
    limit_boxes(len(annotations))
    width, height = (value_of(image, side, _or_zero, "a number", optional=True) for side in ("width", "height"))
    boxes = []
    for annotation in annotations:
        polygons = value_of(annotation, "segmentation", _polygons, "lists of x, y, x, y...", optional=True)
        boxes.append(_box(annotation, polygons, categories))
        for severity, problem in _disagreements(annotation, polygons, boxes[-1].xyxyn):
            message = f"for the image '{image['file_name']}', {problem}. Check that `bbox` is {_BBOX} in pixels."
            tree.report("box_disagrees", name, message, severity, record=(file, annotation))
    return Entry(
        file,
        name,
        boxes,
        split_named(stem(name)) or split_from_path(name) or split_from_path(file),
        stated_size=(width, height),
        shapes=shapes_digest(each.get(key) for each in annotations for key in ("segmentation", "keypoints")),
    )


def _or_zero(value: Any) -> float:
    return number(value or 0)


def _find_image(tree: Tree, annotation: str, reference: str) -> str:
    parts = path_parts(reference)
    found = tree.locate(reference, posixpath.dirname(annotation))
    if found not in tree.files and parts:
        candidates = tree.images_with_stem(stem(parts[-1]))
        tails = (f"/{'/'.join(parts[start:])}".casefold() for start in range(len(parts)))
        matches = ([image for image in candidates if f"/{image}".casefold().endswith(tail)] for tail in tails)
        found = nearest_image(next(filter(None, matches), []), annotation)
    if found is None:
        problem = "that file is not in this folder. Add the image, or remove its entry."
        raise AnnotationError(problem, "missing_image")
    return found


def _polygons(segmentation: Any) -> list[np.ndarray]:
    if not segmentation or isinstance(segmentation, dict):  # a dict is a run-length mask
        return []
    # CVAT has written a lone polygon without the list around it, and some scripts write points as pairs.
    is_lone = not isinstance(segmentation[0], list) or len(segmentation[0]) == 2
    polygons = (np.array(polygon, dtype=float) for polygon in ([segmentation] if is_lone else segmentation))
    return [polygon.reshape(-1, 2) for polygon in polygons if polygon.size >= 6]


def _around(polygons: list[np.ndarray]) -> Corners:
    xs, ys = np.concatenate(polygons).T
    return number(xs.min()), number(ys.min()), number(xs.max()), number(ys.max())


def _box(annotation: dict[str, Any], polygons: list[np.ndarray], categories: dict[str, str]) -> Box:
    category = value_of(annotation, "category_id", _key, "an id under `categories`")
    if category not in categories:
        problem = f"`category_id` is {category}, which is not under `categories`. Add it there."
        raise AnnotationError(problem, "unknown_class")
    if annotation.get("bbox") or not polygons:
        attributes = annotation.get("attributes")
        degrees = value_of(attributes if isinstance(attributes, dict) else {}, "rotation", _or_zero, "degrees", True)
        xyxy = upright(value_of(annotation, "bbox", corners_from_xywh, _BBOX), degrees)
    else:
        xyxy = _around(polygons)
    outline = polygons[0] if len(polygons) == 1 and np.isfinite(polygons[0]).all() else None
    crowd = value_of(annotation, "iscrowd", _or_zero, "0 or 1", optional=True)
    return Box(categories[category], xyxy, crowd=bool(crowd), outline=outline)


def _disagreements(annotation: Any, polygons: list[np.ndarray], xyxy: Corners) -> Iterator[tuple[Severity, str]]:
    """A polygon may cover only what is visible of an object, so one that is too small is no proof of a fault."""
    left, top, right, bottom = xyxy
    width, height = right - left, bottom - top
    slack = _SLACK_PX + _SLACK_SHARE * max(width, height)
    area = annotation.get("area")
    if polygons and all(np.isfinite(polygon).all() for polygon in polygons):
        x1, y1, x2, y2 = _around(polygons)
        if max(left - x1, top - y1, x2 - right, y2 - bottom) > slack:
            yield "error", "`segmentation` reaches outside `bbox`"
        elif 2 * (x2 - x1 + _SLACK_PX) * (y2 - y1 + _SLACK_PX) < width * height:
            yield "warning", "`bbox` is over twice as large as `segmentation`"
    elif isinstance(area, int | float) and area > (width + slack) * (height + slack):
        yield "warning", "`area` is larger than `bbox` can hold"
