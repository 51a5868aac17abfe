"""COCO JSON, as CVAT, Roboflow, Label Studio and BlenderProc write it."""

import posixpath
import re
from collections import defaultdict
from typing import Any

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.readers.listing import (
    Entry,
    Listing,
    class_name,
    corners_from_xywh,
    images_beside,
    limit_boxes,
    nearest_image,
    number,
    report_unlisted,
    split_from_path,
    split_named,
)
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree, path_parts, stem

_MARKS = re.compile(rb'"(file_name|category_id|categories|image_id)"\s*:')
_USUAL_NAME = re.compile(r"coco|^instances|^annotations$")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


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
    report_unlisted(tree, images_beside(tree, listing.entries), "the COCO file")
    return listing


def _by_id(items: list[dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    by_id = {_key(item["id"]): item for item in items}
    if len(by_id) < len(items):
        raise AnnotationError(f"gives two {kind} one id. Number them apart.")
    return by_id


def _key(identifier: Any) -> str:
    """Spreadsheets and scripts turn the id 1 into 1.0 or "1"."""
    return str(identifier).removesuffix(".0")


def _read_file(tree: Tree, name: str, listing: Listing) -> None:
    document = tree.json(name, MAX_INDEX_BYTES)
    categories = {key: class_name(c["name"]) for key, c in _by_id(document["categories"], "categories").items()}
    images = _by_id(document["images"], "images")
    annotations = defaultdict(list)
    for annotation in document["annotations"]:
        annotations[_key(annotation["image_id"])].append(annotation)
    if strays := sorted(annotations.keys() - images.keys()):
        problem = f"has annotations for image id {strays[0]}, which it does not list. List it, or remove them."
        tree.report("missing_image", name, problem)

    # Roboflow adds the project as a parent category that nothing belongs to.
    parents = {category.get("supercategory") for category in document["categories"]}
    used = {_key(annotation["category_id"]) for annotation in document["annotations"]}
    listing.classes += [label for key, label in categories.items() if key in used or label not in parents]

    for key, image in images.items():
        with tree.reading(name, expected=f"the COCO format at image id {key}"):
            file = _find_image(tree, name, image["file_name"])
            limit_boxes(len(annotations[key]))
            width, height = number(image.get("width") or 0), number(image.get("height") or 0)
            listing.entries.append(
                Entry(
                    file,
                    name,
                    [_box(annotation, categories) for annotation in annotations[key]],
                    split_named(stem(name)) or split_from_path(name) or split_from_path(file),
                    stated_size=(width, height),
                )
            )


def _find_image(tree: Tree, annotation: str, reference: str) -> str:
    parts = path_parts(reference)
    found = tree.locate(reference, posixpath.dirname(annotation))
    if found not in tree.files and parts:
        candidates = tree.images_with_stem(stem(parts[-1]))
        tails = (f"/{'/'.join(parts[start:])}".casefold() for start in range(len(parts)))
        matches = ([image for image in candidates if f"/{image}".casefold().endswith(tail)] for tail in tails)
        found = nearest_image(next(filter(None, matches), []), annotation)
    if found is None:
        problem = f"lists '{reference}', which is not in this folder. Add the image, or remove its entry."
        raise AnnotationError(problem, "missing_image")
    return found


def _box(annotation: dict[str, Any], categories: dict[str, str]) -> Box:
    category = _key(annotation["category_id"])
    if category not in categories:
        problem = f"uses category id {category}, which is not under `categories`. Add it there."
        raise AnnotationError(problem, "unknown_class")
    segmentation = annotation.get("segmentation")
    polygons = segmentation if isinstance(segmentation, list) else []  # a dict is a run-length mask
    points = [np.array(polygon, dtype=float).reshape(-1, 2) for polygon in polygons if len(polygon) >= 6]
    if annotation.get("bbox") or not points:
        xyxy = corners_from_xywh(annotation["bbox"])
    else:
        xs, ys = np.concatenate(points).T
        xyxy = number(xs.min()), number(ys.min()), number(xs.max()), number(ys.max())
    outline = points[0] if len(points) == 1 and np.isfinite(points[0]).all() else None
    return Box(categories[category], xyxy, crowd=bool(number(annotation.get("iscrowd") or 0)), outline=outline)
