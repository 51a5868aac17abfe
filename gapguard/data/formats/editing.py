"""What a format must do to have its boxes mended, and the steps that the formats share."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gapguard.data.formats.json_text import REMOVED, rewritten
from gapguard.data.formats.listing import Corners, Entry
from gapguard.data.tree import MAX_INDEX_BYTES, Tree

Axes = tuple[tuple[int, int], tuple[int, int]]  # the matrix of a flip, or of a swap of x and y
UNTURNED: Axes = ((1, 0), (0, 1))

_WORD = re.compile(r'"(?:[^"]|"")*"|[^\s\ufeff]+')


class UnwritableError(Exception):
    """The format has no way to say this. The message ends a sentence about the image."""


@dataclass(frozen=True)
class Shift:
    """A box's corners before and after, in its file's units."""

    old: Corners
    new: Corners
    axes: Axes = UNTURNED

    def carry(self, points: Any) -> np.ndarray:
        """Takes the points of an outline along."""
        (low, high), (new_low, new_high) = np.reshape(self.old, (2, 2)), np.reshape(self.new, (2, 2))
        within = (np.array(points, float).reshape(-1, 2) - (low + high) / 2) / np.maximum(high - low, 1e-12)
        return (new_low + new_high) / 2 + within @ np.transpose(self.axes) * (new_high - new_low)

    @property
    def growth(self) -> float:
        return math.prod(xywh(self.new)[2:]) / max(math.prod(xywh(self.old)[2:]), 1e-12)


class Editor(ABC):
    """One annotation file, in memory. `index` counts an image's boxes as its reader listed them.

    `names` are the ways to write one class, the likeliest first, since data.classes may have merged several.
    """

    def __init__(self, tree: Tree, entry: Entry) -> None:
        self.tree, self.name = tree, entry.annotation or ""

    @abstractmethod
    def move(self, entry: Entry, index: int, shift: Shift) -> None: ...

    @abstractmethod
    def rename(self, entry: Entry, index: int, names: Sequence[str]) -> None: ...

    @abstractmethod
    def add(self, entry: Entry, names: Sequence[str], corners: Corners) -> None: ...

    @abstractmethod
    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        """In the place of the image's objects, all that `source`, which is unedited, says of the donor's."""

    def drop(self, entry: Entry) -> None:
        """Only a file about several images is asked to."""
        raise NotImplementedError

    @abstractmethod
    def contents(self) -> dict[str, bytes]:
        """By file."""


class RowsEditor(Editor):
    """For a text file with a row of words for each object. It need not exist yet."""

    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self.lines = tree.read(self.name).decode().splitlines(keepends=True) if self.name in tree.files else []
        self.rows = [box.line - 1 for box in entry.boxes]

    def words(self, index: int) -> list[str]:
        return _WORD.findall(self.lines[self.rows[index]])

    def set_words(self, index: int, first: int, words: Sequence[str]) -> None:
        row, old = self.rows[index], self.words(index)
        new = iter([*old[:first], *words, *old[first + len(words) :]])
        self.lines[row] = _WORD.sub(lambda _: next(new), self.lines[row])

    def set_numbers(self, index: int, first: int, values: Any) -> None:
        self.set_words(index, first, restated(self.words(index)[first : first + np.size(values)], values))

    def append(self, row: str) -> None:
        ending = "\r\n" if self.lines and self.lines[0].endswith("\r\n") else "\n"
        self.lines += [ending] if self.lines and not self.lines[-1].endswith(("\n", "\r")) else []
        self.lines.append(row + ending)

    def take(self, entry: Entry, donor: Entry, source: Self) -> None:
        self.lines, self.rows = list(source.lines), source.rows

    def contents(self) -> dict[str, bytes]:
        return {self.name: "".join(self.lines).encode()}


class JsonFile:
    def __init__(self, content: bytes) -> None:
        self._encoding = json.detect_encoding(content)
        self._text = content.decode(self._encoding, "surrogatepass")
        self.document = json.loads(self._text)

    def content(self) -> bytes:
        return rewritten(self._text, self.document).encode(self._encoding, "surrogatepass")


class JsonEditor(Editor):
    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._file = JsonFile(tree.read(self.name, MAX_INDEX_BYTES))
        self.document = self._file.document

    def contents(self) -> dict[str, bytes]:
        return {self.name: self._file.content()}


class JsonLinesEditor(Editor):
    """For a file with a line of JSON for each image. An entry's `place.line` is its number."""

    def __init__(self, tree: Tree, entry: Entry) -> None:
        super().__init__(tree, entry)
        self._lines = dict(enumerate(tree.read(self.name, MAX_INDEX_BYTES).splitlines(keepends=True), 1))
        self._records = {line: json.loads(text) for line, text in self._lines.items() if text.strip()}

    def record(self, entry: Entry) -> Any:
        return self._records[entry.place.line]

    def drop(self, entry: Entry) -> None:
        self._records[entry.place.line] = REMOVED

    def contents(self) -> dict[str, bytes]:
        lines = (
            rewritten(text.decode(), self._records[line]).encode() if line in self._records else text
            for line, text in self._lines.items()
            if self._records.get(line) is not REMOVED
        )
        return {self.name: b"".join(lines)}


def id_of(names: Sequence[str], ids: Mapping[str, Any]) -> tuple[str, Any]:
    for name in names:
        if name in ids:
            return name, ids[name]
    raise UnwritableError(f"its list of classes lacks '{names[0]}'")


def xywh(corners: Corners) -> Corners:
    left, top, right, bottom = corners
    return left, top, right - left, bottom - top


def centred(corners: Corners) -> Corners:
    left, top, right, bottom = corners
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def restated(old: Any, values: Any) -> Any:
    """The values in the shape and spelling of `old`, a number or nested lists of them. Equal ones stay as they are."""
    remaining = iter(np.ravel(values).tolist())

    def restate(each: Any) -> Any:
        return list(map(restate, each)) if isinstance(each, list) else _like(each, next(remaining))

    return restate(old)


def _like(old: Any, value: float) -> Any:
    if math.isclose(float(old), value, rel_tol=1e-8, abs_tol=1e-8):
        return old
    value = float(f"{round(value, 8):.8g}") + 0.0
    if isinstance(old, str):
        texts = old.strip(), np.format_float_positional(value, trim="-")
        return f"{value:.{max(len(text.partition('.')[2]) for text in texts)}f}"
    return int(value) if isinstance(old, int) and value.is_integer() else value
