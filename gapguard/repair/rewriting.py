"""A mended image's boxes, written into its own label files, in whatever formats they are."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from gapguard.audit.mending import Mended
from gapguard.data.dataset import Box, Dataset, Sample, corners
from gapguard.data.formats import FORMATS, read_tree
from gapguard.data.formats.editing import Editor, RowsEditor, Shift, UnwritableError
from gapguard.data.formats.listing import Corners, Entry
from gapguard.data.geometry import ROUNDING_PX, normalised_boxes, units_of
from gapguard.data.load import class_mapping
from gapguard.data.tree import Tree, stem
from gapguard.params import DataParams


class Labels:
    """A dataset's label files as they are stored."""

    def __init__(self, tree: Tree, dataset: Dataset, params: DataParams) -> None:
        self.tree, self.samples = tree, {sample.name: sample for sample in dataset.samples}
        self.entries = {entry.image: entry for entry in read_tree(tree, params.format)[1].entries}
        self._renames = class_mapping(params)
        self._disputed = {file.name for file in dataset.inventory if file.role == "disputed"}
        self._unedited: dict[str | None, Editor] = {}
        self.by_file: dict[str, list[Entry]] = defaultdict(list)
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)  # of each source's classes
        self._label_folders = {}  # by the folder of the images
        for image, first in self.entries.items():
            for entry in (first, *first.seconds):
                if image in self.samples:
                    self._spellings[self.samples[image].source].update(box.label for box in entry.boxes)
                if entry.annotation:
                    self.by_file[entry.annotation].append(entry)
                    self._label_folders[entry.format, posixpath.dirname(image)] = posixpath.dirname(entry.annotation)

    def editor(self, entry: Entry) -> Editor:
        kind: type[Editor] = FORMATS[entry.format].Editor if entry.format in FORMATS else Editor
        if entry.annotation not in self.tree.files and not issubclass(kind, RowsEditor):
            raise UnwritableError("it, or the frame with its labels, has no label file")
        return kind(self.tree, entry)

    def of(self, image: str) -> list[Entry]:
        """One for each format that labels it. A file that contradicts the first is not the repair's to settle."""
        first = self.entries[image]
        return [first, *(each for each in first.seconds if each.annotation and each.annotation not in self._disputed)]

    def as_classes(self, entry: Entry) -> list[Box]:
        """As fractions, and with data.classes applied. A dropped class has no label."""
        boxes = normalised_boxes(self.tree, entry, self.samples[entry.image].facts)
        return [box._replace(label=self._renames.get(box.label, box.label) or "") for box in boxes]

    def write(self, sample: Mended, editors: dict[str, Editor]) -> None:
        """`editors` are by file, and gain those that it needs."""
        for entry in self.of(sample.name):
            donor = self._donor(sample, entry)
            if entry.annotation is None:
                if not sample.boxes_as_written:
                    continue
                entry = self._with_a_new_file(entry)
            if (name := entry.annotation or "") not in editors:
                editors[name] = self.editor(entry)
            if donor:
                if donor.annotation not in self._unedited:
                    self._unedited[donor.annotation] = self.editor(donor)
                editors[name].take(entry, donor, self._unedited[donor.annotation])
            self._edit(editors[name], entry, donor or entry, sample)

    def _donor(self, sample: Mended, entry: Entry) -> Entry | None:
        if sample.origin.donor is None:
            return None
        donor = next((each for each in self.of(sample.origin.donor) if each.format == entry.format), None)
        if donor is None:
            raise UnwritableError("the frame with its labels is in another format")
        return donor

    def _with_a_new_file(self, entry: Entry) -> Entry:
        folder = self._label_folders.get((entry.format, posixpath.dirname(entry.image)))
        name = posixpath.join(folder or "", f"{stem(entry.image)}.txt")
        if folder is None or name in self.tree.every_file:
            raise UnwritableError("it has no label file")
        return replace(entry, annotation=name)

    def _edit(self, editor: Editor, entry: Entry, stored: Entry, sample: Mended) -> None:
        """`stored` has the boxes that the mend began from."""
        size, was, now = np.tile(units_of(entry, sample.facts), 2), sample.origin.boxes, sample.boxes_as_written
        for index, position in _partners(self.as_classes(stored), was, sample):
            if not np.allclose(was[position].xyxyn, now[position].xyxyn, rtol=0, atol=1e-9):
                old = stored.boxes[index].xyxyn
                new = _in_the_manner_of(old, np.multiply(now[position].xyxyn, size), size, entry.normalised)
                editor.move(entry, index, Shift(old, new, sample.origin.axes))
            if was[position].label != now[position].label:
                editor.rename(entry, index, self._ways_to_write(now[position].label, sample.source))
        for box in now[len(was) :]:
            left, top, right, bottom = np.multiply(box.xyxyn, size).round(6 if entry.normalised else 0).tolist()
            editor.add(entry, self._ways_to_write(box.label, sample.source), (left, top, right, bottom))

    def _ways_to_write(self, label: str, source: str) -> list[str]:
        names = [name for name in dict.fromkeys([label, *self._renames]) if self._renames.get(name, name) == label]
        return sorted(names, key=lambda name: -self._spellings[source][name])


def _partners(stored: Sequence[Box], judged: Sequence[Box], sample: Sample) -> Iterator[tuple[int, int]]:
    """By their place: a copy of the image, or a second format, may list the same objects in another order."""
    ours, theirs = (
        [index for index, box in enumerate(boxes) if box.label and not box.crowd] for boxes in (stored, judged)
    )
    size = (sample.facts.width, sample.facts.height) * 2
    first, second = corners(stored)[ours, None], corners(judged)[theirs]
    if np.array_equal(first[:, 0], second) and [stored[i].label for i in ours] == [judged[i].label for i in theirs]:
        yield from zip(ours, theirs, strict=True)
        return
    apart = (np.abs(first.clip(0, 1) - second.clip(0, 1)) * size).max(axis=2)
    renamed = np.array([[stored[i].label != judged[j].label for j in theirs] for i in ours]).reshape(apart.shape)
    for row, column in zip(*linear_sum_assignment(apart + renamed + np.abs(first - second).max(axis=2)), strict=True):
        if apart[row, column] <= ROUNDING_PX:
            yield ours[row], theirs[column]


def _in_the_manner_of(old: Corners, new: np.ndarray, size: np.ndarray, normalised: bool) -> Corners:
    """Whole pixels stay whole, and a side that did not move keeps its value, even beyond the image's edge."""
    if not normalised and np.array_equal(old, np.round(old)):
        new = new.round()
        new[2:] = np.maximum(new[2:], new[:2] + 1)
    unmoved = np.abs(np.clip(old, 0, size) - new) < 1e-9 * size
    left, top, right, bottom = np.where(unmoved, old, new if normalised else new.round(2)).tolist()
    return left, top, right, bottom


def contents_of(editors: Mapping[str, Editor], tree: Tree) -> dict[str, bytes]:
    """Of the files that differ from the tree's."""
    contents = {name: content for editor in editors.values() for name, content in editor.contents().items()}
    return {
        name: each for name, each in contents.items() if name not in tree.files or each != tree.files[name].read_bytes()
    }
