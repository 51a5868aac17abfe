"""COCO JSON, as CVAT, Roboflow, Label Studio, BlenderProc and Replicator write it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any, Self

import numpy as np

from gapguard.data.dataset import Box
from gapguard.data.findings import Severity, name_some
from gapguard.data.formats.editing import JsonEditor, Shift, UnwritableError, id_of, restated, xywh
from gapguard.data.formats.json_text import REMOVED
from gapguard.data.formats.listing import (
    Corners,
    Entry,
    Listing,
    around,
    class_name,
    corners_from_xywh,
    find_image,
    images_beside,
    is_marked_to_ignore,
    limit_boxes,
    number,
    shapes_digest,
    upright,
    value_of,
)
from gapguard.data.inventory import FORMAT_NOT_READ
from gapguard.data.masks import RunLengths
from gapguard.data.split_names import split_from_path, split_named
from gapguard.data.tree import MAX_INDEX_BYTES, AnnotationError, Tree, ancestors, stem
from gapguard.measures.boxes import iou

_MARKS = re.compile(rb'"(file_name|category_id|categories|image_id)"\s*:')
_USUAL_NAME = re.compile(r"coco|^instances|^annotations$")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_BLENDERPROC = "coco_annotations"  # its file's name, and its description
_BLENDER_COPY = re.compile(r"\.\d{3,}$")
_BOP_POSES = re.compile(r"(scene_(gt|gt_info|camera)|camera)(_\w+)?\.json")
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
    for image in images_beside(tree, listing.entries):
        listing.others[image] = "leftover" if posixpath.splitext(image)[0] in leftovers else "unlisted"
    files = {entry.annotation or "" for entry in listing.entries}
    scenes = {above for name in files if "scene_gt_coco" in name for above in ancestors(posixpath.dirname(name))}
    for name in tree.ending(".json"):
        if posixpath.dirname(name) in scenes and _BOP_POSES.fullmatch(posixpath.basename(name)):
            listing.others[name] = "companion"
    return listing


def _leftovers(entries: list[Entry]) -> set[str]:
    """BlenderProc saves a frame before it lists it, so a stopped run leaves the next number."""
    frames = defaultdict(list)
    for entry in entries:
        if stem(entry.annotation or "") == _BLENDERPROC and re.search(r"\d{6}$", stem(entry.image)):
            frames[entry.annotation].append(posixpath.splitext(entry.image)[0])
    return {f"{last[:-6]}{int(last[-6:]) + 1:06}" for last in map(max, frames.values())}


def _by_id(document: Any, kind: str) -> dict[str, list[Any]]:
    by_id = defaultdict(list)
    for position, item in enumerate(value_of(document, kind, list, "a list"), 1):
        if not isinstance(item, dict) or "id" not in item:
            raise AnnotationError(f"entry {position} of `{kind}` has no `id`. Give it one.")
        by_id[_key(item["id"])].append(item)
    return by_id


def _description(document: Any) -> str:
    return str(info.get("description")) if isinstance(info := document.get("info"), dict) else ""


def _last_pixel(document: Any) -> int:
    """What a width or a height lacks. Replicator's CocoWriter subtracts corners that are both included."""
    return int("Omniverse Replicator" in _description(document))


def _categories(tree: Tree, name: str, document: Any) -> dict[str, str]:
    """BlenderProc names an id after an object that has it, such as `car.001`, and anew in each run that it appends."""
    by_blenderproc, categories = _BLENDERPROC in (stem(name), _description(document)), {}
    for key, listed in _by_id(document, "categories").items():
        names = [value_of(category, "name", class_name, "text") for category in listed]
        if by_blenderproc or len(set(names)) > 1:
            names = [_BLENDER_COPY.sub("", each) for each in names]
        categories[key] = names[0]
        if len(set(names)) > 1 and not by_blenderproc:
            first, second = sorted(set(names))[:2]
            raise AnnotationError(f"gives the category id {key} to '{first}' and '{second}'. Give each class one id.")
        if len(set(names)) > 1:
            problem = f"calls the category id {key} {name_some(names)}. It is read as one class, '{names[0]}'."
            tree.report("classes_disagree", name, f"{problem} Give the writer a label mapping.", "warning")
    return categories


def _key(identifier: Any) -> str:
    """Spreadsheets and scripts turn the id 1 into 1.0 or "1"."""
    return str(identifier).removesuffix(".0")


def _read_file(tree: Tree, name: str, listing: Listing) -> None:
    document = tree.json(name, MAX_INDEX_BYTES)
    if not isinstance(document, dict) or not {"images", "annotations"} & document.keys():
        raise AnnotationError(f"is not COCO, which has `images`. If it holds labels, {FORMAT_NOT_READ}")
    categories, extra = _categories(tree, name, document), _last_pixel(document)
    images = _by_id(document, "images")
    annotations = defaultdict(list)
    for position, annotation in enumerate(value_of(document, "annotations", list, "a list"), 1):
        if not isinstance(annotation, dict) or "image_id" not in annotation:
            raise AnnotationError(f"entry {position} of `annotations` has no `image_id`. Give it one.")
        annotations[_key(annotation["image_id"])].append(annotation)
    for key in sorted(annotations.keys() - images.keys()):
        problem = f"has annotations for image id {key}, which it does not list. List it, or correct their `image_id`."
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
            listing.entries.append(_entry(tree, name, image, annotations[key], categories, extra))


def _entry(tree: Tree, name: str, image: Any, annotations: list[Any], categories: dict[str, str], extra: int) -> Entry:
    file = value_of(image, "file_name", partial(find_image, tree, name), "a path")
    limit_boxes(len(annotations))
    width, height = (value_of(image, side, _or_zero, "a number", optional=True) for side in ("width", "height"))
    boxes = []
    for annotation in annotations:
        polygons = value_of(annotation, "segmentation", _polygons, "lists of x, y, x, y...", optional=True)
        boxes.append(_box(annotation, polygons, categories, extra))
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
        place=_key(image["id"]),
    )


def _or_zero(value: Any) -> float:
    return number(value or 0)


def _polygons(segmentation: Any) -> list[np.ndarray]:
    if not segmentation or isinstance(segmentation, dict):  # a dict is a run-length mask
        return []
    # CVAT has written a lone polygon without the list around it, and some scripts write points as pairs.
    is_lone = not isinstance(segmentation[0], list) or len(segmentation[0]) == 2
    polygons = (np.array(polygon, dtype=float) for polygon in ([segmentation] if is_lone else segmentation))
    return [polygon.reshape(-1, 2) for polygon in polygons if polygon.size >= 6]


def _rotation(annotation: dict[str, Any]) -> float:
    attributes = annotation.get("attributes")
    return value_of(attributes if isinstance(attributes, dict) else {}, "rotation", _or_zero, "degrees", optional=True)


def _box(annotation: dict[str, Any], polygons: list[np.ndarray], categories: dict[str, str], extra: int) -> Box:
    category = value_of(annotation, "category_id", _key, "an id under `categories`")
    if category not in categories:
        problem = f"`category_id` is {category}, which is not under `categories`. Add it there."
        raise AnnotationError(problem, "unknown_class")
    if annotation.get("bbox") or not polygons:
        left, top, right, bottom = value_of(annotation, "bbox", corners_from_xywh, _BBOX)
        xyxy = upright((left, top, right + extra, bottom + extra), _rotation(annotation))
    else:
        xyxy = around(np.concatenate(polygons))
    outline = polygons[0] if len(polygons) == 1 and np.isfinite(polygons[0]).all() else None
    crowd = value_of(annotation, "iscrowd", _or_zero, "0 or 1", optional=True)
    ignored = bool(crowd) or is_marked_to_ignore(annotation, annotation.get("attributes"))
    mask = RunLengths(runs) if isinstance(runs := annotation.get("segmentation"), dict) else None
    return Box(categories[category], xyxy, crowd=ignored, outline=outline, mask=mask)


def _disagreements(annotation: Any, polygons: list[np.ndarray], xyxy: Corners) -> Iterator[tuple[Severity, str]]:
    """A polygon may cover only what is visible of an object, so one that is too small is no proof of a fault."""
    left, top, right, bottom = xyxy
    width, height = right - left, bottom - top
    slack = _SLACK_PX + _SLACK_SHARE * max(width, height)
    area = annotation.get("area")
    if polygons and all(np.isfinite(polygon).all() for polygon in polygons):
        x1, y1, x2, y2 = around(np.concatenate(polygons))
        if max(left - x1, top - y1, x2 - right, y2 - bottom) > slack:
            yield "error", "`segmentation` reaches outside `bbox`"
        elif 2 * (x2 - x1 + _SLACK_PX) * (y2 - y1 + _SLACK_PX) < width * height:
            yield "warning", "`bbox` is over twice as large as `segmentation`"
    elif isinstance(area, int | float) and area > (width + slack) * (height + slack):
        yield "warning", "`area` is larger than `bbox` can hold"


class Editor(JsonEditor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._annotations = self.document["annotations"]
        ids = {_key(each["id"]): each["id"] for each in self.document["categories"]}
        self._ids = {label: ids[key] for key, label in reversed(_categories(tree, self.name, self.document).items())}
        self._images = {_key(image["id"]): (at, image["id"]) for at, image in enumerate(self.document["images"])}
        self._positions = defaultdict(list)  # of each image's annotations
        for position, annotation in enumerate(self._annotations):
            self._positions[_key(annotation["image_id"])].append(position)
        self._handed_on: set[int] = set()
        numbers = (int(key) for each in self._annotations if (key := _key(each.get("id"))).isdecimal())
        self._new_ids = count(max(numbers, default=0) + 1)

    def _bbox(self, corners: Corners) -> np.ndarray:
        return np.subtract(xywh(corners), [0, 0, *[_last_pixel(self.document)] * 2])

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        annotation = self._annotations[self._positions[entry.place][index]]
        if _rotation(annotation):
            raise UnwritableError("it has a rotated box")
        area, bbox = annotation.get("area"), annotation.get("bbox")
        new_area = area
        if _shares_the_fault(annotation, shift):
            points = _flat(annotation["segmentation"])
            annotation["segmentation"] = restated(annotation["segmentation"], shift.carry(points).round(2))
            new_area = area and number(area) * shift.growth
        if bbox:
            annotation["bbox"] = restated(bbox, self._bbox(shift.new))
            if area and abs(number(area) - number(bbox[2]) * number(bbox[3])) <= 1:  # the box's, and no mask's
                new_area = self._bbox(shift.new)[2:].prod()
        if area:
            annotation["area"] = restated(area, round(new_area) if isinstance(area, int) else new_area)

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        self._annotations[self._positions[entry.place][index]]["category_id"] = id_of(names, self._ids)[1]

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        bbox = restated([0] * 4, self._bbox(corners))
        box = {"category_id": id_of(names, self._ids)[1], "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0}
        self._annotations.append({"id": next(self._new_ids), "image_id": self._images[entry.place][1], **box})

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        """An annotation stays where it is in the file, and gets another `image_id`."""
        if source.name != self.name:
            raise UnwritableError("its labels are in another file, whose ids are its own")
        self._clear(entry)
        for position in source._positions[donor.place]:
            annotation = deepcopy(source._annotations[position]) | {"image_id": self._images[entry.place][1]}
            if position in self._handed_on:  # to a copy of this image
                position, annotation = len(self._annotations), annotation | {"id": next(self._new_ids)}
            self._annotations[position : position + 1] = [annotation]
            self._positions[entry.place].append(position)
            self._handed_on.add(position)

    def drop(self, entry: Entry) -> None:
        self._clear(entry)
        self.document["images"][self._images[entry.place][0]] = REMOVED

    def _clear(self, entry: Entry) -> None:
        for position in set(self._positions.pop(entry.place, ())) - self._handed_on:
            self._annotations[position] = REMOVED


def _flat(values: Any) -> list[Any]:
    return [each for value in values for each in _flat(value)] if isinstance(values, list) else [values]


def _shares_the_fault(annotation: dict[str, Any], shift: Shift) -> bool:
    """Whether it has a polygon that must move with its box. One that suits the mended box better was right."""
    if not (polygons := _polygons(annotation.get("segmentation"))):
        return False
    [[with_old, with_new]] = iou(np.array([around(np.concatenate(polygons))]), np.array([shift.old, shift.new]))
    return with_new <= with_old + 1e-6 or "error" in dict(_disagreements({}, polygons, shift.new))
