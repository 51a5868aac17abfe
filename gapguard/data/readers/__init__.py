"""One reader a format. Each has `recognises(tree)` and `read(tree)`."""

from types import ModuleType

from gapguard.data.readers import coco, images, kitti, replicator, unity, voc, yolo
from gapguard.data.readers.listing import Listing
from gapguard.data.tree import Tree

# From the most telling file names to the least.
READERS: dict[str, ModuleType] = {
    "unity": unity,
    "replicator": replicator,
    "coco": coco,
    "voc": voc,
    "kitti": kitti,
    "yolo": yolo,
    "images": images,
}


def recognise(tree: Tree) -> str:
    return next(name for name, reader in READERS.items() if reader.recognises(tree))


def read_tree(tree: Tree, format: str | None) -> tuple[str, Listing]:
    """The format's name and what the folder holds. Subfolders may be exports of different tools."""
    if format is None:
        subtrees = [tree.within(folder) for folder in sorted(tree.folders) if folder and "/" not in folder]
        parts = [(recognise(subtree), subtree) for subtree in subtrees if subtree.images]
        if len({name for name, _ in parts} - {"images"}) > 1:
            listings = [READERS[name].read(subtree) for name, subtree in parts]
            return "+".join(sorted({name for name, _ in parts})), Listing(
                [entry for listing in listings for entry in listing.entries],
                [label for listing in listings for label in listing.classes],
                [orphan for listing in listings for orphan in listing.orphans],
            )
        format = recognise(tree)
    return format, READERS[format].read(tree)
