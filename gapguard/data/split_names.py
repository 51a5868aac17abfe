"""Splits as the names of folders and files tell them."""

import posixpath
import re
from collections.abc import Iterator

from gapguard.data.dataset import SPLITS, Split
from gapguard.data.tree import Tree, stem

_SPLIT_WORD = re.compile(r"(?:^|[_-])(?:(train(?:ing)?)|(val(?:id|idation)?)|(test(?:ing)?))[_-]?\d*$")


def split_named(word: str) -> Split | None:
    match = _SPLIT_WORD.search(word.lower())
    return SPLITS[match.lastindex - 1] if match and match.lastindex else None


def is_split(folder: str) -> bool:
    """`val2017` is, and `fog_test` is not."""
    return bool(_SPLIT_WORD.match(folder.lower()))


def split_from_path(name: str) -> Split | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


class DeclaredSplits:
    """A name declares a held-out split only beside its twin for training: `val2017` beside `train2017`.

    `fog_test` is as likely a release, which a trainer that takes the whole folder would learn from.
    """

    def __init__(self, tree: Tree) -> None:
        names = (*(f"{folder}/" for folder in tree.folders), *tree.ending(".json"))
        self._training = {twin for name in names for split, twin in _named_parts(name) if split == "train"}

    def of(self, name: str) -> Split | None:
        return next((split for split, twin in _named_parts(name) if twin in self._training), None)


def _named_parts(name: str) -> Iterator[tuple[Split, str]]:
    """Each split in a path, with the path up to there less the split's word."""
    *parts, file = name.lower().split("/")
    parts += [stem(file)] if file.endswith(".json") else []
    for depth, part in enumerate(parts):
        if (match := _SPLIT_WORD.search(part)) and match.lastindex:
            start, end = match.span(match.lastindex)
            yield SPLITS[match.lastindex - 1], posixpath.join(*parts[:depth], f"{part[:start]}*{part[end:]}")
