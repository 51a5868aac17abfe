"""Kubric: a folder of frames for each scene, and a metadata.json with each object's box in each frame."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

from gapguard.data.dataset import Box
from gapguard.data.formats.editing import JsonEditor, Shift, UnwritableError, restated
from gapguard.data.formats.listing import Corners, Entry, Listing, class_name, limit_boxes, number, value_of
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import MAX_ANNOTATION_BYTES, Tree, stem

_FRAME = re.compile(r"rgba?_(\d+)")
_CLASS_KEYS = ("category", "shape_label", "shape", "asset_id")


def _scenes(tree: Tree) -> dict[str, dict[int, str]]:
    """Each metadata file's frames, by number."""
    scenes: dict[str, dict[int, str]] = defaultdict(dict)
    for image in tree.images:
        if match := _FRAME.fullmatch(stem(image)):
            scenes[posixpath.join(posixpath.dirname(image), "metadata.json")][int(match[1])] = image
    starts = ((name, tree.peek(name, MAX_ANNOTATION_BYTES)) for name in scenes if name in tree.files)
    return {name: scenes[name] for name, start in starts if re.search(rb'"bbox_frames"|"instances": *\[\]', start)}


def recognises(tree: Tree) -> bool:
    return bool(_scenes(tree))


def read(tree: Tree) -> Listing:
    listing = Listing()
    for name, frames in _scenes(tree).items():
        with tree.reading(name, expected="Kubric's format"):
            boxes: dict[int, list[Box]] = defaultdict(list)
            for instance in value_of(tree.json(name), "instances", list, "a list"):
                label = value_of(instance, _class_key(instance), class_name, "text")
                for frame, bbox in _bboxes(instance).items():
                    boxes[frame] += [Box(label, _transposed(bbox))] if _is_in_view(bbox) else []
            limit_boxes(max(map(len, boxes.values()), default=0))
            if missing := sorted(frame for frame in boxes if frame not in frames):
                problem = f"has boxes for frame {missing[0]}, which is not in its folder. Add the image."
                tree.report("missing_image", name, problem)
            listing.entries += (
                Entry(image, name, boxes[frame], split_from_path(image), normalised=True, place=frame)
                for frame, image in frames.items()
            )
    return listing


def _class_key(instance: Any) -> str:
    return next((key for key in _CLASS_KEYS if key in instance), _CLASS_KEYS[0])


def _bboxes(instance: Any) -> dict[int, Any]:
    frames = value_of(instance, "bbox_frames", lambda each: list(map(int, each)), "a list of frame numbers")
    expected = "one [top, left, bottom, right] for each of `bbox_frames`"
    return value_of(instance, "bboxes", lambda each: dict(zip(frames, each, strict=True)), expected)


def _is_in_view(bbox: Any) -> bool:
    return max(map(number, bbox)) >= 0


def _transposed(values: Any) -> Corners:
    """Kubric puts y first."""
    first, second, third, fourth = map(number, values)
    return second, first, fourth, third


class Editor(JsonEditor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._tracks = [(instance, _bboxes(instance)) for instance in self.document["instances"]]

    def _track(self, entry: Entry, index: int) -> tuple[Any, dict[int, Any]]:
        return [each for each in self._tracks if _is_in_view(each[1].get(entry.place, [-1]))][index]

    def move(self, entry: Entry, index: int, shift: Shift) -> None:
        _, bboxes = self._track(entry, index)
        bboxes[entry.place] = restated(bboxes[entry.place], _transposed(shift.new))

    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None:
        instance, _ = self._track(entry, index)
        instance[_class_key(instance)] = names[0]

    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None:
        raise UnwritableError("a new box would need an object in the scene")

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        if source.name != self.name:
            raise UnwritableError("its labels are those of another scene")
        self.drop(entry)
        for (_, bboxes), (_, theirs) in zip(self._tracks, source._tracks, strict=True):
            bboxes |= {entry.place: theirs[donor.place]} if donor.place in theirs else {}

    def drop(self, entry: Entry) -> None:
        for _, bboxes in self._tracks:
            bboxes.pop(entry.place, None)

    def contents(self) -> dict[str, bytes]:
        for instance, bboxes in self._tracks:
            if bboxes != _bboxes(instance):
                instance |= {"bbox_frames": sorted(bboxes), "bboxes": [bboxes[frame] for frame in sorted(bboxes)]}
        return super().contents()
