"""From boxes as a file gives them to fractions of the image that they are about."""

from collections.abc import Sequence

import numpy as np

from gapguard.data.dataset import Box, corners
from gapguard.data.formats.listing import LARGEST_FRACTION, Entry
from gapguard.data.images import ImageFacts
from gapguard.data.tree import Tree

ROUNDING_PX = 2.0


def stated_units(entry: Entry) -> tuple[float, float] | None:
    """The image's width and height, as its label file measures them; None for its own pixels."""
    if entry.normalised:
        return 1.0, 1.0
    return entry.stated_size if entry.stated_size and min(entry.stated_size) > 0 else None


def units_of(entry: Entry, facts: ImageFacts) -> tuple[float, float]:
    return stated_units(entry) or (facts.width, facts.height)


def normalised_boxes(tree: Tree, entry: Entry, facts: ImageFacts) -> list[Box]:
    if entry.normalised or entry.annotation is None:
        return entry.boxes
    values = corners([box for box in entry.boxes if not box.crowd])
    if values.size and values.max() <= LARGEST_FRACTION and (values % 1).any():
        problem = (
            f"for the image '{entry.image}', the boxes look like fractions of the image, where this format has pixels. "
            "Multiply x by the image's width and y by its height."
        )
        tree.report("fractional_coordinates", entry.annotation, problem, record=(entry.image, values.tolist()))
    width, height = float(facts.width), float(facts.height)
    stated_width, stated_height = stated = units_of(entry, facts)
    if stated != (width, height):
        sizes = f"is {width:g}×{height:g} upright, but {entry.annotation} says {stated_width:g}×{stated_height:g}"
        if abs(stated_width / stated_height * height / width - 1) < 0.02:
            tree.report("size_mismatch", entry.image, f"{sizes}. Its boxes were scaled to fit.", "warning")
        else:
            cause = "labelled without its EXIF rotation" if stated == (height, width) else "cropped"
            tree.report("size_mismatch", entry.image, f"{sizes}. Was it {cause}? Export both again.")
        width, height = stated
    return [
        box._replace(
            xyxyn=(box.xyxyn[0] / width, box.xyxyn[1] / height, box.xyxyn[2] / width, box.xyxyn[3] / height),
            outline=None if box.outline is None else box.outline / (width, height),
        )
        for box in entry.boxes
    ]


def clipped(box: Box) -> Box | None:
    left, top, right, bottom = box.xyxyn
    if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
        return box
    left, top, right, bottom = (min(max(value, 0.0), 1.0) for value in box.xyxyn)
    if right <= left or bottom <= top:
        return None
    outline = None if box.outline is None else np.clip(box.outline, 0, 1)
    return box._replace(xyxyn=(left, top, right, bottom), outline=outline)


def agree(first: Sequence[Box], second: Sequence[Box], facts: ImageFacts) -> bool:
    """Whether two formats give an image the same objects. Converters round, and drop regions to ignore."""
    ours, theirs = (corners(boxes).clip(0, 1) * ((facts.width, facts.height) * 2) for boxes in (first, second))

    def has_twin(box: Box, place: np.ndarray, others: Sequence[Box], places: np.ndarray) -> bool:
        near = np.flatnonzero(np.abs(places - place).max(axis=1) <= ROUNDING_PX).tolist()
        # A label that is a number has lost its name, and may be any class.
        return box.crowd or any(
            others[i].label == box.label or others[i].label.isdigit() or box.label.isdigit() for i in near
        )

    return all(has_twin(box, place, second, theirs) for box, place in zip(first, ours, strict=True)) and all(
        has_twin(box, place, first, ours) for box, place in zip(second, theirs, strict=True)
    )
