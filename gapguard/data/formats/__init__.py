"""One module a format. Each has `recognises(tree)`, `read(tree)`, and an `Editor` for repairs."""

import posixpath
from types import ModuleType

from gapguard.data.formats import (
    coco,
    imagefolder,
    images,
    kitti,
    kubric,
    labelme,
    ndjson,
    replicator,
    unity,
    voc,
    yolo,
)
from gapguard.data.formats.listing import Entry, Listing
from gapguard.data.tree import Tree, stem

# From the most telling file names to the least.
FORMATS: dict[str, ModuleType] = {
    "unity": unity,
    "replicator": replicator,
    "kubric": kubric,
    "coco": coco,
    "voc": voc,
    "kitti": kitti,
    "ndjson": ndjson,
    "imagefolder": imagefolder,
    "labelme": labelme,
    "yolo": yolo,
}


def read_tree(tree: Tree, format: str | None) -> tuple[str, Listing]:
    """The formats' names and what the folder holds. Any part of it may be another tool's export."""
    if format:
        return format, _read(tree, format)
    listings: dict[str, Listing] = {}
    labelled: dict[str, Entry] = {}
    claimed: set[str] = set()
    for name, reader in FORMATS.items():
        view = tree.without(claimed)
        if not reader.recognises(view):
            continue
        listing = _read(view, name)
        if reader is yolo and listings and not any(entry.annotation for entry in listing.entries):
            continue  # only a class list, which other tools write too
        listings[name] = listing
        claimed |= {entry.annotation for entry in listing.entries if entry.annotation} | set(listing.orphans)
        claimed |= {finding.files[0].removeprefix(tree.shown("")) for finding in view.findings}
        _take_findings(tree, view, labelled)
        labelled = {entry.image: entry for entry in listing.entries if entry.annotation} | labelled
    if not listings:
        return "images", _read(tree, "images")
    return _merge(listings, labelled)


def _read(tree: Tree, format: str) -> Listing:
    listing: Listing = FORMATS.get(format, images).read(tree)
    for entry in listing.entries:
        entry.format = format
    return listing


def _take_findings(tree: Tree, view: Tree, labelled: dict[str, Entry]) -> None:
    """A file that fails as a second opinion on an image is some other kind of file, and is left unread."""

    def is_second(file: str) -> bool:
        alike = tree.images_with_stem(stem(file))
        return bool(alike) and all(image in labelled for image in alike)

    failed = {each.files[0] for each in view.findings if each.severity == "error" and is_second(each.files[0])}
    tree.findings += [finding for finding in view.findings if not is_second(finding.files[0])]
    tree.opened |= {name for name in view.opened if tree.shown(name) not in failed}


def _merge(listings: dict[str, Listing], labelled: dict[str, Entry]) -> tuple[str, Listing]:
    """An image belongs to the first format that labels it. One without labels belongs with its neighbours."""
    merged, used = Listing(), []
    labelled_folders = set(map(posixpath.dirname, labelled))
    taken: set[str] = set()
    for name, listing in listings.items():
        own_folders = {posixpath.dirname(entry.image) for entry in listing.entries if entry.annotation}
        entries = []
        for entry in listing.entries:
            folder = posixpath.dirname(entry.image)
            if entry.annotation and entry.image in taken:
                labelled[entry.image].second_to(entry)
            elif entry.annotation or (
                entry.image not in labelled
                and entry.image not in taken
                and (folder in own_folders or folder not in labelled_folders)
            ):
                entries.append(entry)
        taken |= {entry.image for entry in entries}
        merged.entries += entries
        merged.orphans += listing.orphans
        merged.others = listing.others | merged.others
        if entries:
            used.append(name)
            merged.classes += listing.classes
    return "+".join(sorted(used or listings)), merged
