"""The tables that the contract is checked on. docs/data.md lists their columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gapguard.cache import Cache
from gapguard.data.crops import find_crops
from gapguard.data.dataset import Box, Dataset, Sample, corners, training_samples
from gapguard.data.duplicates import find_copies
from gapguard.params import ContractParams

_ROUNDING_PX = 0.01
_VISIBLE_LEVELS = 12  # of grey; more than JPEG and dithering add to one colour
_FACTS = ("width", "height", "brightness", "contrast", "sharpness", "rescaled", "transparent")
_WHEN_UNREADABLE = {
    **dict.fromkeys([*_FACTS, "boxes", "repeated_boxes"], np.nan),
    **dict.fromkeys(["rescaled", "augmented", "boxes_on_blank"], False),
}


@dataclass(frozen=True)
class Table:
    """Held by column, with each text shared among its rows: there may be millions of boxes."""

    rows: pd.DataFrame  # with an integer index, since Data Docs does not escape index columns
    # For a row that breaks a rule: where it is, for the message; and its content, if it is only a part of its file.
    about: Callable[[int], tuple[str, Hashable]]


def build_tables(
    datasets: Sequence[Dataset], real: Dataset | None, params: ContractParams, cache: Cache
) -> Iterator[tuple[str, Table]]:
    """`real` is among `datasets` if it is given; its held-out images must not be in any training data."""
    boxes = [_Boxes.of(dataset.samples) for dataset in datasets]
    meant = (_meant_to_be_labelled(each, real, len(datasets) > 1) for each in datasets)
    yield "datasets", _datasets(datasets, boxes, list(meant))
    yield (
        "images",
        _images(datasets, find_leaks(datasets, real, params.duplicate_tolerance, cache) if real else {}, params),
    )
    yield "boxes", _boxes(datasets, boxes)
    yield "labels", _labels(datasets)


def _frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Texts stay Python's own, which pandas would copy for each row."""
    arrays = {
        name: np.asarray(each) if isinstance(each, np.ndarray) else _column(each) for name, each in columns.items()
    }
    return pd.DataFrame({name: pd.Series(each, dtype=each.dtype) for name, each in arrays.items()}, copy=False)


def _column(values: Iterable[Any]) -> np.ndarray:
    values = list(values)
    return np.array(values, None if set(map(type, values)) in ({bool}, {int}, {float}, {int, float}) else object)


class _Boxes(NamedTuple):
    """Those of single objects, as they are written."""

    image: np.ndarray  # the row of each one's image
    each: list[Box]
    xyxy: np.ndarray
    size: np.ndarray  # of its image

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "_Boxes":
        written = [box for sample in samples for box in sample.boxes_as_written]
        image = np.repeat(np.arange(len(samples)), [len(sample.boxes_as_written) for sample in samples])
        image, each = image[[not box.crowd for box in written]], [box for box in written if not box.crowd]
        size = np.reshape([(sample.facts.width, sample.facts.height) for sample in samples], (-1, 2))[image]
        return cls(image, each, corners(each) * np.tile(size, 2), size)

    @property
    def is_sliver(self) -> np.ndarray:
        """An object that is just entering the frame: a pixel of it at most lies inside, along an edge."""
        start, end = self.xyxy[:, :2], self.xyxy[:, 2:]
        is_at_an_edge = ((end <= 1 + _ROUNDING_PX) | (start >= self.size - 1 - _ROUNDING_PX)).any(axis=1)
        touches = ((start <= end) & (end >= -_ROUNDING_PX) & (start <= self.size + _ROUNDING_PX)).all(axis=1)
        return is_at_an_edge & touches & (start < end).any(axis=1)


def _meant_to_be_labelled(dataset: Dataset, real: Dataset | None, is_beside_others: bool) -> np.ndarray:
    """Real data may have splits without any label file."""
    if dataset is not real or not is_beside_others or dataset.orphans:
        return np.ones(len(dataset), bool)
    labelled = {sample.split for sample in dataset.samples if sample.annotation}
    return np.array([sample.split in labelled for sample in dataset.samples], bool)


def _datasets(datasets: Sequence[Dataset], boxes: Sequence[_Boxes], meant: Sequence[np.ndarray]) -> Table:
    objects = [
        np.bincount(each.image[~each.is_sliver], minlength=len(counts))[counts]
        for each, counts in zip(boxes, meant, strict=True)
    ]
    columns = {
        "file": (each.name for each in datasets),
        "format": (each.format for each in datasets),
        "images": map(len, objects),
        "boxes": (int(each.sum()) for each in objects),
        "unlabelled_share": (float((each == 0).sum() / max(len(each), 1)) for each in objects),
    }
    places = [
        f"{each.name} ({(own == 0).sum()} of {len(own)} images)" for each, own in zip(datasets, objects, strict=True)
    ]
    return Table(_frame(columns), lambda row: (places[row], None))


def _labels(datasets: Sequence[Dataset]) -> Table:
    files = [
        each
        for dataset in datasets
        for each in (
            {sample.annotation: True for sample in dataset.samples if sample.annotation}
            | dict.fromkeys(dataset.orphans, False)
        ).items()
    ]
    columns = {"file": (file for file, _ in files), "has_image": (has_image for _, has_image in files)}
    return Table(_frame(columns), lambda row: (files[row][0], None))


def find_leaks(datasets: Sequence[Dataset], real: Dataset, tolerance: float, cache: Cache) -> dict[Sample, str]:
    training, held_out = training_samples(datasets), real.split("val") + real.split("test")
    leaks = {training[i]: held_out[j].file for i, j in find_copies(training, held_out, tolerance)}
    added = [
        sample for sample in training_samples(each for each in datasets if each is not real) if sample not in leaks
    ]
    crops = find_crops(added, held_out, real.split("train"), tolerance, cache)
    return leaks | {crop: original.file for crop, original in crops.items()}


def _images(datasets: Sequence[Dataset], leaks: Mapping[Sample, str], params: ContractParams) -> Table:
    originals = [s for dataset in datasets for s in dataset.samples if not s.augmented and s not in leaks]
    first_with_hash: dict[str, Sample] = {}
    duplicates = {
        sample: first.file
        for sample in originals
        if (first := first_with_hash.setdefault(sample.md5, sample)) is not sample
    }
    distinct = list(first_with_hash.values())
    pairs = find_copies(distinct, distinct, params.duplicate_tolerance)
    near = {distinct[max(pair)]: distinct[min(pair)].file for pair in pairs}
    values: dict[str, Callable[[Sample], Any]] = {
        "split": lambda sample: sample.split or "train",
        **{name: attrgetter(f"facts.{name}") for name in _FACTS},
        "boxes": lambda sample: len(sample.objects),
        "repeated_boxes": lambda sample: len(sample.objects) - len({box[:2] for box in sample.objects}),
        "augmented": attrgetter("augmented"),
        "duplicate_of": duplicates.get,
        "near_duplicate_of": near.get,
        "leaks": leaks.get,
        "leak": lambda sample: f"{sample.file} (a copy of {leaks[sample]})" if sample in leaks else None,
        "boxes_on_blank": lambda sample: _has_boxes_on_blank(sample, params.min_contrast),
    }
    # An image that cannot be read is its file's name.
    rows: list[tuple[Dataset, Any]] = [
        (each, image) for each in datasets for image in (*each.unreadable, *each.samples)
    ]
    files = [image if isinstance(image, str) else image.file for _, image in rows]
    columns = {
        "file": files,
        "dataset": (each.name for each, _ in rows),
        "problem": (each.unreadable.get(file) for (each, _), file in zip(rows, files, strict=True)),
        **{
            name: _column(_WHEN_UNREADABLE.get(name) if isinstance(image, str) else value(image) for _, image in rows)
            for name, value in values.items()
        },
    }
    return Table(_frame(columns), lambda row: (files[row], getattr(rows[row][1], "digest", None)))


def _has_boxes_on_blank(sample: Sample, min_contrast: float) -> bool:
    """A speck in an empty sky has little contrast too, but stands out."""
    return bool(sample.objects) and sample.facts.contrast < min_contrast and sample.facts.grey_range < _VISIBLE_LEVELS


def _boxes(datasets: Sequence[Dataset], parts: Sequence[_Boxes]) -> Table:
    samples, starts = [s for each in datasets for s in each.samples], np.cumsum([0, *map(len, datasets)])
    boxes = _Boxes(
        np.concatenate([part.image + start for part, start in zip(parts, starts, strict=False)]),
        [box for part in parts for box in part.each],
        np.vstack([part.xyxy for part in parts]),
        np.vstack([part.size for part in parts]),
    )
    start, end, image, each = boxes.xyxy[:, :2], boxes.xyxy[:, 2:], boxes.image, boxes.each
    columns = {
        "file": _column(sample.annotation or sample.file for sample in samples)[image],
        "image": _column(sample.file for sample in samples)[image],
        "dataset": _column(dataset.name for dataset in datasets for _ in dataset.samples)[image],
        "class": (box.label for box in each),
        "weight": (box.weight for box in each),
        "width_px": (end - start)[:, 0],
        "height_px": (end - start)[:, 1],
        "side_px": (end - start).min(axis=1),
        "overshoot_px": np.maximum(-start, end - boxes.size).max(axis=1, initial=0),
        "centre_inside": ((start + end >= 0) & (start + end <= 2 * boxes.size)).all(axis=1),
        "sliver": boxes.is_sliver,
    }

    def about(row: int) -> tuple[str, Hashable]:
        sample, box = samples[image[row]], each[row]
        positions = (position for position, other in enumerate(sample.boxes_as_written, 1) if other is box)
        place = f"line {box.line}" if box.line else f"box {next(positions)} of {sample.name}"
        return f"{sample.annotation or sample.file}, {place}", (sample.md5, box.label, box.xyxyn)

    return Table(_frame(columns), about)
