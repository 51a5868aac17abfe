"""The tables that the contract is checked on. docs/data.md lists their columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gapguard.data.crops import find_crops
from gapguard.data.dataset import Box, Dataset, Sample, training_samples
from gapguard.data.duplicates import find_copies
from gapguard.params import ContractParams

_ROUNDING_PX = 0.01
_VISIBLE_LEVELS = 12  # of grey; more than JPEG and dithering add to one colour

# Beside its columns, each row has `file` for the finding, `place` for its message, and `fault` for what it is about.
_COLUMNS = {
    "datasets": ["format", "images", "boxes", "unlabelled_share"],
    "images": [
        *("dataset", "split", "problem", "width", "height", "boxes", "repeated_boxes", "brightness"),
        *("contrast", "sharpness", "rescaled", "augmented", "duplicate_of", "near_duplicate_of", "leaks"),
        *("leak", "transparent", "boxes_on_blank"),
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
        "sliver",
    ],
    "labels": ["has_image"],
}


def build_tables(datasets: Sequence[Dataset], real: Dataset | None, params: ContractParams) -> dict[str, pd.DataFrame]:
    """`real` is among `datasets` if it is given; its held-out images must not be in any training data."""
    rows = {
        "datasets": [_dataset_row(_meant_to_be_labelled(each, real, len(datasets) > 1)) for each in datasets],
        "images": _image_rows(datasets, real, params),
        "boxes": [row for dataset in datasets for sample in dataset.samples for row in _box_rows(dataset, sample)],
        "labels": [row for dataset in datasets for row in _label_rows(dataset)],
    }
    # Integer indices: Data Docs does not escape index columns.
    return {name: pd.DataFrame(rows[name], columns=["file", "place", "fault", *_COLUMNS[name]]) for name in rows}


def _meant_to_be_labelled(dataset: Dataset, real: Dataset | None, is_beside_others: bool) -> Dataset:
    """RW may have splits without any label file."""
    if dataset is not real or not is_beside_others or dataset.orphans:
        return dataset
    labelled = {sample.split for sample in dataset.samples if sample.annotation}
    return dataset.with_samples(sample for sample in dataset.samples if sample.split in labelled)


def _dataset_row(dataset: Dataset) -> dict[str, Any]:
    objects = [
        sum(not (box.crowd or _is_sliver(box, sample)) for box in sample.boxes_as_written) for sample in dataset.samples
    ]
    unlabelled = objects.count(0)
    return {
        "file": dataset.name,
        "place": f"{dataset.name} ({unlabelled} of {len(dataset)} images)",
        "format": dataset.format,
        "images": len(dataset),
        "boxes": sum(objects),
        "unlabelled_share": unlabelled / max(len(dataset), 1),
    }


def _label_rows(dataset: Dataset) -> list[dict[str, Any]]:
    used = dict.fromkeys((sample.annotation for sample in dataset.samples if sample.annotation), True)
    files = used | dict.fromkeys(dataset.orphans, False)
    return [{"file": file, "place": file, "has_image": has_image} for file, has_image in files.items()]


def find_leaks(datasets: Sequence[Dataset], real: Dataset, tolerance: float) -> dict[Sample, str]:
    training, held_out = training_samples(datasets), real.split("val") + real.split("test")
    leaks = {training[i]: held_out[j].file for i, j in find_copies(training, held_out, tolerance)}
    added = [
        sample for sample in training_samples(each for each in datasets if each is not real) if sample not in leaks
    ]
    # RW train is searched too: a fixed camera's background is in every split, and a crop of it need be no leak.
    crops = find_crops(added, real.samples if held_out else (), tolerance)
    return leaks | {crop: original.file for crop, original in crops.items() if original.split in ("val", "test")}


def _image_rows(datasets: Sequence[Dataset], real: Dataset | None, params: ContractParams) -> list[dict[str, Any]]:
    tolerance = params.duplicate_tolerance
    leaks = find_leaks(datasets, real, tolerance) if real else {}

    originals = [s for dataset in datasets for s in dataset.samples if not s.augmented and s not in leaks]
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
        shared = {"dataset": dataset.name, "augmented": False, "boxes_on_blank": False}
        rows += [{"file": file, "place": file, "problem": cause} | shared for file, cause in dataset.unreadable.items()]
        rows += [
            shared
            | {
                "file": sample.file,
                "place": sample.file,
                "fault": sample.digest,
                "augmented": sample.augmented,
                "rescaled": sample.facts.rescaled,
                "split": sample.split or "train",
                "width": sample.facts.width,
                "height": sample.facts.height,
                "boxes": len(sample.objects),
                "repeated_boxes": len(sample.objects) - len({(box.label, box.xyxyn) for box in sample.objects}),
                "brightness": sample.facts.brightness,
                "contrast": sample.facts.contrast,
                "sharpness": sample.facts.sharpness,
                "duplicate_of": duplicates.get(sample),
                "near_duplicate_of": near.get(sample),
                "leaks": leaks.get(sample),
                "leak": f"{sample.file} (a copy of {leaks[sample]})" if sample in leaks else None,
                "transparent": sample.facts.transparent,
                "boxes_on_blank": _has_boxes_on_blank(sample, params.min_contrast),
            }
            for sample in dataset.samples
        ]
    return rows


def _has_boxes_on_blank(sample: Sample, min_contrast: float) -> bool:
    """A speck in an empty sky has little contrast too, but stands out."""
    return bool(sample.objects) and sample.facts.contrast < min_contrast and sample.facts.grey_range < _VISIBLE_LEVELS


def _box_rows(dataset: Dataset, sample: Sample) -> list[dict[str, Any]]:
    width, height = sample.facts.width, sample.facts.height
    file = sample.annotation or sample.file
    rows = []
    for position, box in enumerate(sample.boxes_as_written, 1):
        if box.crowd:
            continue
        left, top, right, bottom = (v * side for v, side in zip(box.xyxyn, (width, height) * 2, strict=True))
        rows.append(
            {
                "file": file,
                "place": f"{file}, line {box.line}" if box.line else f"{file}, box {position} of {sample.name}",
                "fault": (sample.md5, box.label, box.xyxyn),
                "image": sample.file,
                "dataset": dataset.name,
                "class": box.label,
                "weight": box.weight,
                "width_px": right - left,
                "height_px": bottom - top,
                "side_px": min(right - left, bottom - top),
                "overshoot_px": max(0.0, -left, -top, right - width, bottom - height),
                "centre_inside": 0 <= left + right <= 2 * width and 0 <= top + bottom <= 2 * height,
                "sliver": _is_sliver(box, sample),
            }
        )
    return rows


def _is_sliver(box: Box, sample: Sample) -> bool:
    """An object that is just entering the frame: a pixel of it at most lies inside, along an edge."""
    (left, top, right, bottom), width, height = box.xyxyn, sample.facts.width, sample.facts.height
    axes = (left * width, right * width, width), (top * height, bottom * height, height)
    return (
        any(end <= 1 + _ROUNDING_PX or start >= side - 1 - _ROUNDING_PX for start, end, side in axes)
        and all(start <= end and end >= -_ROUNDING_PX and start <= side + _ROUNDING_PX for start, end, side in axes)
        and (left < right or top < bottom)
    )
