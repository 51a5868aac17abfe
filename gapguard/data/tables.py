"""The tables that the contract is checked on. docs/data.md lists their columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gapguard.data.dataset import Dataset, Sample
from gapguard.data.duplicates import find_copies

# Beside its columns, each row has `file` for the finding, and `place` for its message.
_COLUMNS = {
    "datasets": ["format", "images", "boxes", "unlabelled_share"],
    "images": [
        *("dataset", "split", "problem", "width", "height", "boxes", "repeated_boxes", "brightness"),
        *("contrast", "sharpness", "augmented", "duplicate_of", "near_duplicate_of", "leaks"),
    ],
    "boxes": [
        "image",
        "dataset",
        "class",
        "weight",
        "width_px",
        "height_px",
        "side_px",
        "overshoot_px",
        "centre_inside",
    ],
    "labels": ["has_image"],
}


def build_tables(datasets: Sequence[Dataset], real: Dataset | None, tolerance: float) -> dict[str, pd.DataFrame]:
    """`real` is among `datasets` if it is given; its held-out images must not be in any training data."""
    rows = {
        "datasets": [_dataset_row(dataset) for dataset in datasets],
        "images": _image_rows(datasets, real, tolerance),
        "boxes": [row for dataset in datasets for sample in dataset.samples for row in _box_rows(dataset, sample)],
        "labels": [row for dataset in datasets for row in _label_rows(dataset)],
    }
    # Integer indices: Data Docs does not escape index columns.
    return {name: pd.DataFrame(rows[name], columns=["file", "place", *_COLUMNS[name]]) for name in rows}


def _dataset_row(dataset: Dataset) -> dict[str, Any]:
    unlabelled = sum(not sample.boxes_as_written for sample in dataset.samples)
    return {
        "file": dataset.name,
        "place": f"{dataset.name} ({unlabelled} of {len(dataset)} images)",
        "format": dataset.format,
        "images": len(dataset),
        "boxes": sum(len(sample.boxes_as_written) for sample in dataset.samples),
        "unlabelled_share": unlabelled / max(len(dataset), 1),
    }


def _label_rows(dataset: Dataset) -> list[dict[str, Any]]:
    used = dict.fromkeys((sample.annotation for sample in dataset.samples if sample.annotation), True)
    files = used | dict.fromkeys(dataset.orphans, False)
    return [{"file": file, "place": file, "has_image": has_image} for file, has_image in files.items()]


def _image_rows(datasets: Sequence[Dataset], real: Dataset | None, tolerance: float) -> list[dict[str, Any]]:
    training = [sample for dataset in datasets for sample in dataset.split("train")]
    held_out = (real.split("val") + real.split("test")) if real else ()
    leaks = {training[i]: held_out[j].file for i, j in find_copies(training, held_out, tolerance)}

    originals = [s for dataset in datasets if not dataset.augmented for s in dataset.samples if s not in leaks]
    first_with_hash: dict[str, Sample] = {}
    duplicates = {
        sample: first.file
        for sample in originals
        if (first := first_with_hash.setdefault(sample.md5, sample)) is not sample
    }
    distinct = list(first_with_hash.values())
    near = {distinct[max(pair)]: distinct[min(pair)].file for pair in find_copies(distinct, distinct, tolerance)}

    rows: list[dict[str, Any]] = []
    for dataset in datasets:
        shared = {"dataset": dataset.name, "augmented": dataset.augmented}
        rows += [{"file": file, "place": file, "problem": cause} | shared for file, cause in dataset.unreadable.items()]
        rows += [
            {
                "file": sample.file,
                "place": sample.file,
                "split": sample.split or "train",
                "width": sample.facts.width,
                "height": sample.facts.height,
                "boxes": len(sample.boxes),
                "repeated_boxes": len(sample.boxes) - len({(box.label, box.xyxyn) for box in sample.boxes}),
                "brightness": sample.facts.brightness,
                "contrast": sample.facts.contrast,
                "sharpness": sample.facts.sharpness,
                "duplicate_of": duplicates.get(sample),
                "near_duplicate_of": near.get(sample),
                "leaks": leaks.get(sample),
            }
            | shared
            for sample in dataset.samples
        ]
    return rows


def _box_rows(dataset: Dataset, sample: Sample) -> list[dict[str, Any]]:
    width, height = sample.facts.width, sample.facts.height
    file = sample.annotation or sample.file
    rows = []
    for position, box in enumerate(sample.boxes_as_written, 1):
        left, top, right, bottom = (v * side for v, side in zip(box.xyxyn, (width, height) * 2, strict=True))
        rows.append(
            {
                "file": file,
                "place": f"{file}, line {box.line}" if box.line else f"{file}, box {position} of {sample.name}",
                "image": sample.file,
                "dataset": dataset.name,
                "class": box.label,
                "weight": box.weight,
                "width_px": right - left,
                "height_px": bottom - top,
                "side_px": min(right - left, bottom - top),
                "overshoot_px": max(0.0, -left, -top, right - width, bottom - height),
                "centre_inside": 0 <= left + right <= 2 * width and 0 <= top + bottom <= 2 * height,
            }
        )
    return rows
