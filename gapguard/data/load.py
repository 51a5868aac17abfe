"""From a folder to a Dataset: read the annotations, look at the images, apply the class mapping."""

import heapq
import operator
import posixpath
import re
import sys
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pathspec import GitIgnoreSpec

from gapguard.cache import Cache
from gapguard.data.companions import find_companions
from gapguard.data.dataset import Box, Dataset, Sample
from gapguard.data.findings import Finding, condense, errors
from gapguard.data.formats import read_tree
from gapguard.data.formats.listing import Entry, Listing
from gapguard.data.geometry import agree, clipped, normalised_boxes, stated_units
from gapguard.data.images import IMAGE_SUFFIXES
from gapguard.data.inventory import CODES, NOT_JUDGED, SET_ASIDE, File, Role, unread_findings
from gapguard.data.scan import Frame, scan
from gapguard.data.split_names import DeclaredSplits, is_split
from gapguard.data.tree import MAX_INDEX_BYTES, Tree, normal_name
from gapguard.errors import BadDataError, UsageError
from gapguard.params import DataParams
from gapguard.progress import log
from gapguard.results import SCHEMA_VERSION, digest

MANIFEST = "gapguard-manifest.json"
PULL = "dvc pull --allow-missing"  # without the flag it fails on the outputs of stages that never ran


def load_folder(
    root: Path,
    params: DataParams,
    cache: Cache,
    is_release: bool = False,
    on_ray: bool = False,
    most: int | None = None,
) -> Dataset:
    """A release needs no image that can be read: its other files get a verdict too."""
    if not root.is_dir():
        mend = "Give the folder that holds it." if root.exists() else f"Check the path, or run `{PULL}`."
        raise UsageError(f"{root} is not a folder. {mend}")
    dataset = load_tree(Tree.from_folder(root, params.link_roots), root, params, cache, on_ray=on_ray, most=most)
    unread = [file.name for file in dataset.inventory if file.role in NOT_JUDGED]
    if dataset.samples or dataset.unreadable or errors(dataset.findings) or (is_release and unread):
        return dataset
    if params.format and any(name.lower().endswith(IMAGE_SUFFIXES) for name in unread):
        raise UsageError(f"{root} holds no images in the {dataset.format} format. Name its format with --format.")
    problem = f"{root} holds no images ({', '.join(IMAGE_SUFFIXES)}) to read. Check the path."
    raise UsageError(" ".join([problem, *(finding.message for finding in dataset.findings)]))


def without_ignored(whole: Tree, params: DataParams) -> tuple[Tree, set[str]]:
    """What readers may see, and the files that data.ignore names."""
    rules = GitIgnoreSpec.from_lines(params.ignore)
    ignored = set(rules.match_files(whole.every_file))
    tree = Tree(whole.name, whole.every_file, ignored)
    tree.findings = [
        each for each in whole.findings if not rules.match_file(each.files[0].removeprefix(tree.shown("")))
    ]
    return tree, ignored


def class_mapping(params: DataParams) -> dict[str, str | None]:
    return {normal_name(old): new and normal_name(new) for old, new in params.classes.items()}


def load_tree(
    whole: Tree,
    root: Path,
    params: DataParams,
    cache: Cache,
    md5s: Mapping[Path, str] = {},
    on_ray: bool = False,
    like: Sequence[Sample] = (),
    most: int | None = None,
) -> Dataset:
    """`md5s` are the hashes that are known already, by absolute path. It shares memory with what it is `like`.

    With `most`, only so many images are read, which their names choose.
    """
    tree, ignored = without_ignored(whole, params)
    augmented = _augmented_images(tree)
    format, listing = read_tree(tree, params.format)
    entries, declared = _one_entry_an_image(tree, listing.entries), DeclaredSplits(tree)
    sources = _source_folders(entries)
    if most and len(entries) > most:
        entries = heapq.nsmallest(most, entries, key=lambda entry: digest(entry.image))
    renames, earlier = class_mapping(params), {sample.md5: sample for sample in like}
    samples, unreadable = [], {}
    roles: dict[str, Role] = dict.fromkeys(ignored, "ignored")
    roles |= {name: "set_aside" for name in tree.every_file if f"/{SET_ASIDE}" in f"/{posixpath.dirname(name)}"}
    surveys = scan([_frame(tree, entry) for entry in entries], tree.name, cache, md5s, on_ray)
    for entry, survey in zip(entries, surveys, strict=True):
        if isinstance(survey, str):
            unreadable[tree.shown(entry.image)] = survey
            continue
        md5, facts = survey
        boxes = normalised_boxes(tree, entry, facts)
        for second in entry.seconds:
            if second.annotation and not agree(boxes, normalised_boxes(tree, second, facts), facts):
                roles[second.annotation] = "disputed"
        written = tuple(_renamed(boxes, renames) if renames else boxes)
        inside = tuple(filter(None, map(clipped, written)))
        is_declared = entry.split_is_listed or entry.split in (
            "train",
            declared.of(entry.image),
            declared.of(entry.annotation or ""),
        )
        sample = Sample(
            name=entry.image,
            file=tree.shown(entry.image),
            path=tree.files[entry.image].absolute(),
            md5=md5,
            facts=facts,
            boxes=written if len(inside) == len(written) and all(map(operator.is_, inside, written)) else inside,
            boxes_as_written=written,
            annotation=entry.annotation and tree.shown(entry.annotation),
            split=entry.split if is_declared else None,
            source=sys.intern(tree.shown(top)) if (top := entry.image.partition("/")[0]) in sources else tree.name,
            named_split=entry.split,
            shapes=entry.shapes + "".join(second.shapes for second in entry.seconds),
            augmented=entry.image in augmented,
            made_from=augmented.get(entry.image, ()),
        )
        samples.append(_sharing(sample, earlier.get(md5)))
    inventory = _take_inventory(tree, listing, samples, declared, roles, md5s)
    named = (renames.get(label, label) for label in listing.classes)
    used = sorted({box.label for sample in samples for box in sample.boxes_as_written if not box.ignores_all})
    return Dataset(
        name=tree.name,
        root=root,
        format=format,
        samples=tuple(samples),
        classes=tuple(dict.fromkeys(filter(None, (*named, *used)))),
        findings=(*tree.findings, *unread_findings(inventory)),
        unreadable=unreadable,
        orphans=tuple(map(tree.shown, listing.orphans)),
        augmented=bool(samples) and all(sample.augmented for sample in samples),
        inventory=inventory,
    )


def _take_inventory(
    tree: Tree,
    listing: Listing,
    samples: Sequence[Sample],
    declared: DeclaredSplits,
    known: dict[str, Role],
    md5s: Mapping[Path, str],
) -> tuple[File, ...]:
    """Whatever no reader opened, and nothing else explains, is unread: a new reader cannot lose a file."""
    training = {file for each in samples if each.split in (None, "train") for file in (each.file, each.annotation)}
    held_out = {file for each in samples for file in (each.file, each.annotation)} - training
    read = tree.opened | {entry.image for entry in listing.entries}
    roles: dict[str, Role] = {name: "held_out" if tree.shown(name) in held_out else "read" for name in read}
    roles |= dict.fromkeys(listing.orphans, "orphan")
    roles |= known
    rest = [name for name in tree.every_file if name not in roles]
    companions = companions_of(listing.entries, rest)
    for name in rest:
        if name in companions:
            roles[name] = "companion"
        else:
            roles[name] = "held_out" if declared.of(name) in ("val", "test") else listing.others.get(name, "unread")
    is_unread = any(each.code == "bad_annotation" for each in tree.findings)
    hashes, shown = {each.name: each.md5 for each in samples}, {each.name: each.file for each in samples}
    return tuple(
        File(
            name,
            shown.get(name) or tree.shown(name),
            str(path.absolute()),
            roles[name],
            hashes.get(name) or tree.hashes.get(name) or md5s.get(path.absolute()),
            is_unread,
        )
        for name, path in tree.every_file.items()
    )


def companions_of(entries: Sequence[Entry], names: Sequence[str]) -> dict[str, set[str]]:
    """Those of the names that are, each with the images that it belongs to."""
    companions = find_companions(names, [entry.image for entry in entries])
    for entry in entries:
        companions |= {name: {entry.image} for each in (entry, *entry.seconds) for name in each.side_files}
    return companions


def _source_folders(entries: Sequence[Entry]) -> set[str]:
    """The first-level subfolders that hold both images and their labels, and are no split and no part of a SOLO run."""
    tops = ((entry.image.partition("/"), entry.annotation or "") for entry in entries)
    folders = {top for (top, _, _), labels in tops if labels.startswith(f"{top}/")}
    return {top for top in folders if not (is_split(top) or re.fullmatch(r"sequence\.\d+", top))}


def _augmented_images(tree: Tree) -> dict[str, tuple[str, ...]]:
    """Those that a manifest lists, each with the hashes of its real sources."""
    images = {}
    for name in tree.files:
        if posixpath.basename(name) == MANIFEST:
            view = tree.without(())
            with view.reading(name):
                stored = view.json(name, MAX_INDEX_BYTES)
                if stored["schema_version"] == SCHEMA_VERSION:
                    for each in stored["images"]:
                        real = (str(source["md5"]) for source in each.get("sources", ()) if source["domain"] == "real")
                        images[posixpath.join(posixpath.dirname(name), each["file"])] = tuple(real)
                    tree.opened.add(name)
    return images


def require_readable(datasets: Iterable[Dataset]) -> None:
    """Stop before a figure is computed from part of the data."""
    problems: list[Finding] = []
    for dataset in datasets:
        problems += errors(dataset.findings)
        for finding in dataset.findings:
            if finding.code in CODES.values():
                log.warning(finding.message)
        for file, cause in dataset.unreadable.items():
            message = f"{file} cannot be read: {cause}. Export it again."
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


def _sharing(sample: Sample, twin: Sample | None) -> Sample:
    """Two versions of a large set are mostly alike."""
    boxes = sample.boxes_as_written
    if not twin or any(box.outline is not None or box.mask for box in (*boxes, *twin.boxes_as_written)):
        return sample
    if boxes != twin.boxes_as_written:
        return sample
    shared = replace(sample, facts=twin.facts, boxes=twin.boxes, boxes_as_written=twin.boxes_as_written)
    object.__setattr__(shared, "known_digest", twin.digest)
    return shared


def _frame(tree: Tree, entry: Entry) -> Frame:
    corners = array("f", chain.from_iterable(box.xyxyn for box in entry.boxes if not box.crowd))
    return Frame(tree.files[entry.image].absolute(), corners.tobytes(), stated_units(entry))


def _renamed(boxes: Iterable[Box], renames: Mapping[str, str | None]) -> Iterable[Box]:
    return (box._replace(label=label) for box in boxes if (label := renames.get(box.label, box.label)))
