"""Which files of a dataset a repair changes, and which it sets aside. A plan is read back before it is used."""

import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gapguard.audit.mending import Mended
from gapguard.data.findings import errors
from gapguard.data.formats import read_tree
from gapguard.data.formats.editing import Editor, UnwritableError
from gapguard.data.formats.listing import Entry
from gapguard.data.geometry import agree
from gapguard.data.load import companions_of
from gapguard.data.retouching import retouched_file
from gapguard.data.tree import MAX_INDEX_BYTES, Tree, normal_name, stem
from gapguard.errors import RepairError
from gapguard.repair.rewriting import Labels, contents_of

_IMAGE_SET = re.compile(r"(.*/|)imagesets/.*", re.IGNORECASE)


@dataclass
class Plan:
    """Everything is by its name in the dataset."""

    edited: dict[str, bytes] = field(default_factory=dict)
    moved: set[str] = field(default_factory=set)  # aside, whole
    saved: dict[str, bytes] = field(default_factory=dict)  # aside too: what an edited file no longer says
    retouched: dict[str, Mended] = field(default_factory=dict)  # images, each of which also goes aside as it was
    refused: dict[str, str] = field(default_factory=dict)  # images whose mend cannot be written, and why


def plan_repair(labels: Labels, mended: Mapping[str, Mended], unmendable: Collection[str], format: str | None) -> Plan:
    refused: dict[str, str] = {}
    for image, sample in mended.items():
        try:
            if sample.retouches:
                retouched_file(
                    sample, sample.retouches
                )  # and again when it is written, since all would not fit in memory
        except UnwritableError as error:
            refused[image] = str(error)
    while True:
        kept = {image: sample for image, sample in mended.items() if image not in refused}
        aside, editors, more = {*unmendable, *refused}, dict[str, Editor](), {}
        for image, sample in kept.items():
            try:
                labels.write(sample, editors)
            except UnwritableError as error:
                more[image] = str(error)
        if not more:
            plan = _with_the_rest_aside(labels, editors, aside, _overwritten(kept))
            more = _misread(labels, plan, kept, aside, format)
            if not more:
                plan.refused, plan.retouched = refused, {image: each for image, each in kept.items() if each.retouches}
                return plan
        refused |= more  # their edits may be half done, so all begins again


def _overwritten(mended: Mapping[str, Mended]) -> set[str]:
    """The images that get another's labels, while no image gets theirs."""
    donors = {image: sample.origin.donor for image, sample in mended.items() if sample.origin.donor}
    return donors.keys() - donors.values()


def _with_the_rest_aside(labels: Labels, editors: dict[str, Editor], aside: set[str], overwritten: set[str]) -> Plan:
    tree, plan, to_save = labels.tree, Plan(moved=set(aside)), aside | overwritten
    for name, entries in labels.by_file.items():
        images = {entry.image for entry in entries}
        if images <= aside:
            plan.moved.add(name)
        elif images <= to_save:
            own = [name, *(side for entry in entries for side in entry.side_files if side in tree.opened)]
            plan.saved |= {each: tree.files[each].read_bytes() for each in own}
        elif images & to_save:
            plan.saved |= _without(labels.editor(entries[0]), entries, images - to_save).contents()
        if images & aside and name not in plan.moved:
            editors[name] = _without(editors.get(name) or labels.editor(entries[0]), entries, aside)
    others = [name for name in tree.files if name not in labels.entries and name not in labels.by_file]
    companions = companions_of(list(labels.entries.values()), others)
    plan.moved |= {name for name, owners in companions.items() if owners and owners <= aside}
    plan.edited = contents_of(editors, tree)
    for name in others if aside else ():
        if name.lower().endswith(".txt") and not companions.get(name):
            _drop_lines(tree, name, aside, plan)
    return plan


def _without(editor: Editor, entries: Iterable[Entry], images: Collection[str]) -> Editor:
    for entry in entries:
        if entry.image in images:
            editor.drop(entry)
    return editor


def _drop_lines(tree: Tree, name: str, aside: set[str], plan: Plan) -> None:
    """From a list of images, by their paths or, under ImageSets, their stems."""
    if tree.files[name].stat().st_size > MAX_INDEX_BYTES:
        return
    root = _IMAGE_SET.fullmatch(name)
    stems = {stem(image) for image in aside if image.startswith(root[1])} if root else set()
    lines: dict[bool, list[bytes]] = {True: [], False: []}
    for line in tree.files[name].read_bytes().splitlines(keepends=True):
        text = normal_name(line.decode("utf-8-sig", "replace").strip())
        is_aside = text in stems or text.partition(" ")[0] in stems
        lines[is_aside or tree.locate(text, posixpath.dirname(name)) in aside].append(line)
    if lines[True]:
        plan.edited[name], plan.saved[name] = b"".join(lines[False]), b"".join(lines[True])


def _misread(
    labels: Labels, plan: Plan, mended: Mapping[str, Mended], aside: set[str], format: str | None
) -> dict[str, str]:
    """The mended images to give up, since with them the copy would not say what it should."""
    with tempfile.TemporaryDirectory(prefix="gapguard-") as folder:
        edited = {name: Path(folder, str(number)) for number, name in enumerate(plan.edited)}
        for name, path in edited.items():
            path.write_bytes(plan.edited[name])
        copy = Tree(labels.tree.name, labels.tree.files | edited, plan.moved)
        entries = {entry.image: entry for entry in read_tree(copy, format)[1].entries}
    wrong = set()
    for image in labels.samples.keys() - aside:
        sample, entry = mended.get(image) or labels.samples[image], entries.get(image)
        boxes = [box for box in labels.as_classes(entry) if box.label] if entry else None
        expected = sample.boxes_as_written
        if boxes is None or len(boxes) != len(expected) or not agree(boxes, expected, sample.facts):
            wrong.add(image)
    files = {labels.entries[image].annotation for image in wrong}
    # In Kubric, for one, an object has the same class in all frames.
    blamed = (wrong & mended.keys()) or {image for image in mended if labels.entries[image].annotation in files}
    if not blamed and (wrong or errors(copy.findings)):
        cause = f"{min(wrong)} would get other boxes." if wrong else errors(copy.findings)[0].message
        raise RepairError(f"No copy was written, since it would not be read as it should: {cause}")
    return dict.fromkeys(blamed, "its label file cannot say so for this image alone")
