"""The mended copy of a dataset: the same files, but for those that gapguard-repair.json lists."""

import shutil
import stat
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from gapguard import results
from gapguard.audit.mending import Mended, origin_of, relabelled
from gapguard.audit.result import Audit, Mend
from gapguard.data.dataset import Box, Dataset
from gapguard.data.inventory import SET_ASIDE
from gapguard.data.load import without_ignored
from gapguard.data.retouching import retouched_file
from gapguard.data.tree import Tree
from gapguard.errors import RepairError
from gapguard.files import new_folder, write_file
from gapguard.params import DataParams
from gapguard.repair.plan import Plan, plan_repair
from gapguard.repair.result import Repair
from gapguard.repair.rewriting import Labels

_CHANGES_VERSION = 2


def write_repair(dataset: Dataset, audit: Audit, out: Path, add_boxes: bool, params: DataParams) -> Repair | None:
    """None if no image would be left."""
    mends = {mend.before.name: _with_found_boxes(mend) if add_boxes else mend for mend in audit.mends.values()}
    tree, _ = without_ignored(Tree(dataset.name, {file.name: file.path for file in dataset.inventory}), params)
    mended = {image: mend.after for image, mend in mends.items() if isinstance(mend.after, Mended)}
    plan = plan_repair(Labels(tree, dataset, params), mended, mends.keys() - mended.keys(), params.format)
    mends |= {image: replace(mends[image], after=None) for image in plan.refused}
    left_out = sum(mend.after is None for mend in mends.values())
    if left_out == len(dataset):
        return None
    aside, changes_file = _unused_names(dataset.root)
    changes = [_change(mend, aside, plan.refused.get(image)) for image, mend in sorted(mends.items())]
    listing = {
        "schema_version": _CHANGES_VERSION,
        "faults": [{"source": f.source, "kind": f.kind, "correction": f.correction} for f in audit.summary.faults],
        "changes": changes,
        "edited": sorted({*plan.edited, *plan.retouched}),
        "set_aside": {name: f"{aside}/{name}" for name in sorted({*plan.moved, *plan.saved, *plan.retouched})},
    }
    try:
        with new_folder(out) as folder:
            _carry_out(plan, dataset, folder, aside)
            results.save(folder / changes_file, listing)
    except OSError as error:
        cause = f"{error.filename or out}: {error.strerror}"
        raise RepairError(f"No copy was written. {cause}. Fix that, and run this again.") from error
    added = sum(len(change["model_labelled"]) for change in changes)
    kept = len(mends) - left_out
    folder_aside = str(out / aside) if listing["set_aside"] else None
    return Repair(str(out), str(out / changes_file), len(dataset) - len(mends), kept, left_out, added, folder_aside)


def _with_found_boxes(mend: Mend) -> Mend:
    if mend.why not in ("missing", "class_dropped") or not mend.found:
        return mend
    found = (Box(label, (x1, y1, x2, y2)) for label, (x1, y1, x2, y2) in mend.found)
    return replace(mend, after=relabelled(mend.so_far, [*mend.so_far.boxes_as_written, *found]))


def _unused_names(root: Path) -> tuple[str, str]:
    """What an earlier repair left is the user's data too."""
    ends = (f"-{number}" if number > 1 else "" for number in count(1))
    names = ((f"{SET_ASIDE}{end}", f"gapguard-repair{end}.json") for end in ends)
    return next(pair for pair in names if not any((root / name).exists() for name in pair))


def _carry_out(plan: Plan, dataset: Dataset, out: Path, aside: str) -> None:
    root = dataset.root.absolute()
    on_disk = {file.name: file.path.relative_to(root) for file in dataset.inventory}
    _copy(root, out, {root / each for path in on_disk.values() for each in (path, *path.parents)})
    for name in (*plan.moved, *plan.retouched):
        (out / aside / on_disk[name]).parent.mkdir(parents=True, exist_ok=True)
        (out / on_disk[name]).rename(out / aside / on_disk[name])
    for name, sample in plan.retouched.items():
        write_file(out / on_disk[name], retouched_file(sample, sample.retouches))
    for folder, contents in ((out, plan.edited), (out / aside, plan.saved)):
        for name, content in contents.items():
            write_file(folder / on_disk.get(name, name), content)


def _copy(source: Path, target: Path, read: Collection[Path]) -> None:
    """A link that was `read` as data becomes what it points to, which may be in DVC's cache. Any other stays a link."""
    for path in source.iterdir():
        copy = target / path.name
        if path.is_symlink() and path not in read:
            copy.symlink_to(path.readlink())
        elif path.is_dir():
            copy.mkdir()
            _copy(path, copy, read)
        elif path.is_file():
            shutil.copy2(path, copy)
            copy.chmod(copy.stat().st_mode | stat.S_IWUSR)  # DVC's links are read-only


def _change(mend: Mend, aside: str, refusal: str | None) -> dict[str, Any]:
    def listed(boxes: Sequence[Box]) -> list[dict[str, Any]]:
        return [{"class": box.label, "xyxyn": [round(value, 6) for value in box.xyxyn]} for box in boxes]

    before, after = mend.before, mend.after
    return {
        "file": before.file,
        "fault": mend.why,
        "copy": before.name if after else None,
        "set_aside": None if after else f"{aside}/{before.name}",
        "unwritable": refusal,
        "before": listed(before.boxes_as_written),
        "after": listed(after.objects) if after else None,
        "model_labelled": listed(after.boxes_as_written[len(origin_of(after).boxes) :] if after else ()),
    }
