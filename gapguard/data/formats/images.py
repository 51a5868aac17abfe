"""A plain folder of images, for the measures that need no labels."""

from gapguard.data.companions import find_companions, names_a_kind
from gapguard.data.formats.listing import Entry, Listing
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import Tree


def read(tree: Tree) -> Listing:
    others = set(filter(names_a_kind, tree.images))
    masks = find_companions(others, [image for image in tree.images if image not in others])
    return Listing([Entry(image, split=split_from_path(image)) for image in tree.images if image not in masks])
