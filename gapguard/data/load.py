"""From a folder to a Dataset: read the annotations, look at the images, apply the class mapping."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gapguard.cache import Cache
from gapguard.data.dataset import Box, Dataset, Sample
from gapguard.data.findings import Finding, condense, errors
from gapguard.data.images import (
    IMAGE_SUFFIXES,
    MAX_IMAGE_BYTES,
    ImageFacts,
    UnreadableImageError,
    image_facts,
)
from gapguard.data.readers import read_tree
from gapguard.data.readers.listing import Entry
from gapguard.data.tree import Tree, normal_name
from gapguard.errors import BadDataError, UsageError
from gapguard.params import DataParams
from gapguard.progress import in_threads, track

MANIFEST = "gapguard-manifest.json"


def load_folder(root: Path, params: DataParams, cache: Cache) -> Dataset:
    if not root.is_dir():
        mend = "Give the folder that holds it." if root.exists() else "Check the path, or run `dvc pull`."
        raise UsageError(f"{root} is not a folder. {mend}")
    tree = Tree.from_folder(root, params.link_roots)
    if not tree.images and not tree.findings:
        raise UsageError(f"{root} holds no images ({', '.join(IMAGE_SUFFIXES)}). Check the path.")
    dataset = load_tree(tree, root, params, cache)
    if not (dataset.samples or dataset.unreadable or errors(dataset.findings)):
        raise UsageError(f"{root} holds no images in the {dataset.format} format. Name its format with --format.")
    return dataset


def load_tree(tree: Tree, root: Path, params: DataParams, cache: Cache) -> Dataset:
    format, listing = read_tree(tree, params.format)
    entries = _one_entry_an_image(tree, listing.entries)
    renames = {normal_name(old): new and normal_name(new) for old, new in params.classes.items()}
    samples, unreadable = [], {}
    surveys = in_threads(lambda entry: _survey(tree.files[entry.image], cache), entries)
    for entry, survey in track(zip(entries, surveys, strict=True), f"Reading {tree.name}", len(entries)):
        if isinstance(survey, str):
            unreadable[tree.shown(entry.image)] = survey
            continue
        md5, facts = survey
        written = tuple(
            box._replace(label=label)
            for box in _normalised_boxes(tree, entry, facts)
            if (label := renames.get(box.label, box.label))
        )
        samples.append(
            Sample(
                name=entry.image,
                file=tree.shown(entry.image),
                path=tree.files[entry.image].absolute(),
                md5=md5,
                facts=facts,
                boxes=tuple(filter(None, map(_clipped, written))),
                boxes_as_written=written,
                annotation=entry.annotation and tree.shown(entry.annotation),
                split=entry.split,
            )
        )
    declared = (renames.get(label, label) for label in listing.classes)
    used = sorted({box.label for sample in samples for box in sample.boxes_as_written})
    return Dataset(
        name=tree.name,
        root=root,
        format=format,
        samples=tuple(samples),
        classes=tuple(dict.fromkeys(filter(None, (*declared, *used)))),
        findings=tuple(tree.findings),
        unreadable=unreadable,
        orphans=tuple(map(tree.shown, listing.orphans)),
        augmented=MANIFEST in tree.files,
    )


def require_readable(datasets: Iterable[Dataset]) -> None:
    """Stop before a figure is computed from part of the data."""
    problems: list[Finding] = []
    for dataset in datasets:
        problems += errors(dataset.findings)
        for file, cause in dataset.unreadable.items():
            message = f"{file} cannot be read: {cause}. Export it again, or remove it."
            problems.append(Finding("unreadable_image", "error", message, (file,)))
    if problems:
        raise BadDataError("\n".join(finding.message for finding in condense(problems)))


def _one_entry_an_image(tree: Tree, entries: list[Entry]) -> list[Entry]:
    by_image: dict[str, Entry] = {}
    for entry in entries:
        first = by_image.setdefault(entry.image, entry)
        if first is not entry:
            problem = f"is annotated twice, in {first.annotation} and in {entry.annotation}. Keep one."
            tree.report("annotated_twice", entry.image, problem)
    return [by_image[image] for image in sorted(by_image)]


def _survey(path: Path, cache: Cache) -> tuple[str, ImageFacts] | str:
    """An image's hash and facts, or why it has none."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            return f"it is larger than {MAX_IMAGE_BYTES // 10**6:,} MB"
        content = path.read_bytes()
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()  # the hash that DVC uses
        return md5, image_facts(content, md5, cache)
    except (UnreadableImageError, OSError) as error:
        return str(error)


def _normalised_boxes(tree: Tree, entry: Entry, facts: ImageFacts) -> list[Box]:
    if entry.normalised:
        return entry.boxes
    width, height = float(facts.width), float(facts.height)
    if entry.stated_size and min(entry.stated_size) > 0 and entry.stated_size != (width, height):
        stated_width, stated_height = entry.stated_size
        sizes = f"is {width:g}×{height:g} upright, but {entry.annotation} says {stated_width:g}×{stated_height:g}"
        if abs(stated_width / stated_height * height / width - 1) < 0.02:
            tree.report("size_mismatch", entry.image, f"{sizes}. Its boxes were scaled to fit.", "warning")
        else:
            cause = "labelled without its EXIF rotation" if entry.stated_size == (height, width) else "cropped"
            tree.report("size_mismatch", entry.image, f"{sizes}. Was it {cause}? Export both again.")
        width, height = entry.stated_size
    return [
        box._replace(
            xyxyn=(box.xyxyn[0] / width, box.xyxyn[1] / height, box.xyxyn[2] / width, box.xyxyn[3] / height),
            outline=None if box.outline is None else box.outline / (width, height),
        )
        for box in entry.boxes
    ]


def _clipped(box: Box) -> Box | None:
    left, top, right, bottom = (min(max(value, 0.0), 1.0) for value in box.xyxyn)
    if right <= left or bottom <= top:
        return None
    if (left, top, right, bottom) == box.xyxyn:
        return box
    outline = None if box.outline is None else np.clip(box.outline, 0, 1)
    return box._replace(xyxyn=(left, top, right, bottom), outline=outline)
