"""A plain folder of images, for the measures that need no labels."""

from gapguard.data.readers.listing import Entry, Listing
from gapguard.data.split_names import split_from_path
from gapguard.data.tree import Tree


def read(tree: Tree) -> Listing:
    return Listing([Entry(image, split=split_from_path(image)) for image in tree.images])
