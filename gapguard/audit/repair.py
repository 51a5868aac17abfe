"""The mended copy of a dataset, in YOLO format, with a list of every change."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from gapguard import results
from gapguard.audit.mending import as_mended
from gapguard.audit.result import Audit, Mend, Repair
from gapguard.audit.run import by_source
from gapguard.data.dataset import SPLITS, Box, Dataset, Sample
from gapguard.data.geometry import clipped
from gapguard.data.write import YoloWriter
from gapguard.errors import GapguardError
from gapguard.files import new_folder
from gapguard.progress import log

if TYPE_CHECKING:
    from gapguard.workspace import Workspace

CHANGES_FILE = "gapguard-repair.json"


def write_repair(dataset: Dataset, audit: Audit, out: Path, add_boxes: bool, workspace: Workspace) -> Repair | None:
    """None if no image would be left."""
    mends = {file: _with_found_boxes(mend) if add_boxes else mend for file, mend in audit.mends.items()}
    left_out = sum(mend.after is None for mend in mends.values())
    if left_out == len(dataset):
        return None
    with new_folder(out) as folder:
        rewritten = _write_sources(dataset, mends, folder, workspace)
        copies = {sample.file: name for sample, name in rewritten.items()}
        changes = [_change(mend, audit.mends[file], copies.get(file)) for file, mend in sorted(mends.items())]
        faults = [{"source": f.source, "kind": f.kind, "correction": f.correction} for f in audit.result.faults]
        lost = [each.file for each in rewritten if each.shapes or len(each.objects) < len(each.boxes)]
        others = [each.shown for each in dataset.inventory if each.role != "read" and not (folder / each.name).exists()]
        used = {file for sample in dataset.samples for file in (sample.file, sample.annotation)}
        listing = {"boxes_only": lost, "not_copied": [file for file in others if file not in used]}
        results.save(folder / CHANGES_FILE, {"faults": faults, "changes": changes, **listing})
    if lost:
        log.warning(f"The copy holds boxes only: {len(lost):,} images lose outlines, keypoints or regions to ignore.")
    if workspace.params.data.format not in (None, "yolo"):
        log.warning("The copy is in YOLO format. To read it, leave out --format and data.format.")
    added = sum(len(change["model_labelled"]) for change in changes)
    return Repair(str(out), str(out / CHANGES_FILE), len(dataset) - len(mends), len(mends) - left_out, left_out, added)


def _write_sources(dataset: Dataset, mends: dict[str, Mend], out: Path, workspace: Workspace) -> dict[Sample, str]:
    """Returns where each image went, but for the sources that were copied whole."""
    sources = by_source(dataset.samples)
    written: dict[Sample, str] = {}
    for source, samples in sources.items():
        own = samples[0].name.partition("/")[0] if source != dataset.name else ""
        if own and not any(each.file in mends for each in samples) and _stands_alone(dataset, own, samples, workspace):
            _copy_whole(dataset, own, out)
            continue
        own = own or ("" if len(sources) == 1 else "_top")  # or its class list would seem to be the others' too
        kept = as_mended(samples, mends)
        written |= {each: (own / name).as_posix() for each, name in _write(kept, out / own, dataset).items()}
    return written


def _with_found_boxes(mend: Mend) -> Mend:
    if mend.why not in ("missing", "class_dropped") or not mend.found:
        return mend
    boxes = (*mend.so_far.boxes, *(Box(label, (x1, y1, x2, y2)) for label, (x1, y1, x2, y2) in mend.found))
    return replace(mend, after=replace(mend.so_far, boxes=boxes, boxes_as_written=boxes))


def _stands_alone(dataset: Dataset, folder: str, samples: Sequence[Sample], workspace: Workspace) -> bool:
    """Whether a source needs no file from outside its folder, such as a list of classes."""
    try:
        return workspace.load(dataset.root / folder).digest == dataset.with_samples(samples).digest
    except GapguardError:
        return False


def _copy_whole(dataset: Dataset, source: str, out: Path) -> None:
    for file in dataset.inventory:
        if file.name.startswith(f"{source}/"):
            (out / file.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.path, out / file.name)


def _write(samples: Sequence[Sample], root: Path, dataset: Dataset) -> dict[Sample, PurePosixPath]:
    """Returns where each image went. Names stay, unless two folders of one split used the same."""
    if not samples:
        return {}
    splits = [split for split in SPLITS if any((sample.split or "train") == split for sample in samples)]
    writer = YoloWriter(root, dataset.classes, splits if splits != ["train"] else ())
    stems = Counter((sample.split or "train", PurePosixPath(sample.name).stem.casefold()) for sample in samples)
    written, taken = {}, set()
    for number, sample in enumerate(samples):
        path, split = PurePosixPath(sample.name), (sample.split or "train") if splits != ["train"] else None
        alone = stems[split or "train", path.stem.casefold()] == 1
        name = path.stem if alone else "_".join([*path.parent.parts, path.stem])[-200:]
        name += f"_{number}" * ((split, name.casefold()) in taken)
        taken.add((split, name.casefold()))
        writer.copy(name, sample.path, path.suffix, _yolo_boxes(sample), split)
        written[sample] = PurePosixPath(split or "", "images", name + path.suffix)
    return written


def _yolo_boxes(sample: Sample) -> list[Box]:
    """As they were written, even past the image's edge, wherever YOLO's numbers can say so."""

    def fits(box: Box) -> bool:
        left, top, right, bottom = box.xyxyn
        return all(0 < each <= 1 for each in ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top))

    return list(filter(None, (box if fits(box) else clipped(box) for box in sample.boxes_as_written if not box.crowd)))


def _change(mend: Mend, without_additions: Mend, copy: str | None) -> dict[str, Any]:
    def listed(boxes: Sequence[Box]) -> list[dict[str, Any]]:
        return [{"class": box.label, "xyxyn": [round(value, 6) for value in box.xyxyn]} for box in boxes]

    added = mend.after.boxes[-len(mend.found) :] if mend.after and not without_additions.after else ()
    return {
        "file": mend.before.file,
        "fault": mend.why,
        "copy": copy,
        "before": listed(mend.before.boxes_as_written),
        "after": listed(mend.after.objects) if mend.after else None,
        "model_labelled": listed(added),
    }
