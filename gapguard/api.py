"""gapguard from Python. docs/python.md has examples.

Wherever a dataset is asked for, a folder will do. `params` defaults to `Params()`; `load_params()` reads
params.yaml as the commands do. Faults that a user can mend raise `GapguardError`.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gapguard.cache import Cache, cache_home
from gapguard.data.contract import Validation, validate_dataset
from gapguard.data.dataset import Box, Dataset, Sample
from gapguard.data.findings import Finding
from gapguard.data.load import load_folder, require_readable
from gapguard.data.split import ensure_split
from gapguard.errors import GapguardError, UsageError
from gapguard.files import require_outside
from gapguard.gate.result import CheckResult
from gapguard.measures.values import Measure
from gapguard.params import Method, Params, load_params
from gapguard.results import to_json

# These import torch, which `validate` and most augmentations never need.
if TYPE_CHECKING:
    from gapguard.augment.methods import AugmentResult
    from gapguard.models.evaluation import TrainResult
    from gapguard.models.gap import GapResult, Space
    from gapguard.study.ranking import StudyResult

_IMPORTED_ON_USE = {
    "AugmentResult": "gapguard.augment.methods",
    "GapResult": "gapguard.models.gap",
    "StudyResult": "gapguard.study.ranking",
    "TrainResult": "gapguard.models.evaluation",
}

__all__ = [
    "AugmentResult",
    "Box",
    "CheckResult",
    "Dataset",
    "Finding",
    "GapResult",
    "GapguardError",
    "Measure",
    "Params",
    "Sample",
    "StudyResult",
    "TrainResult",
    "Validation",
    "augment",
    "check",
    "check_base",
    "load_dataset",
    "load_params",
    "measure",
    "measure_arrays",
    "study",
    "to_json",
    "train",
    "validate",
]

Source = Dataset | Path | str
_DEFAULTS = Params()


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name]), name)


def load_dataset(source: Source, params: Params = _DEFAULTS, *, real: bool = False) -> Dataset:
    """Read a folder in any format. Bad files become `findings`. With `real`, unsplit data is split."""
    cache = Cache(params.cache.max_gb)
    dataset = source if isinstance(source, Dataset) else load_folder(Path(source), params.data, cache)
    return ensure_split(dataset, params.data, params.contract.duplicate_tolerance) if real else dataset


def validate(
    dataset: Source, params: Params = _DEFAULTS, *, real: Source | None = None, docs: Path | str | None = None
) -> Validation:
    """Check the data contract; with `real`, also its classes and leaks of its held-out images."""
    dataset = load_dataset(dataset, params)
    real = None if real is None else load_dataset(real, params, real=True)
    if docs:
        require_outside(Path(docs), [dataset.root, *([real.root] if real else [])])
    return validate_dataset(dataset, real, params.contract, Path(docs) if docs else None)


def measure(
    dataset: Source,
    params: Params = _DEFAULTS,
    *,
    against: Source | None = None,
    spaces: Sequence[Space] | None = None,
) -> GapResult:
    """Gap measures within a dataset's training images and, with `against`, across the two."""
    [dataset] = _readable([dataset], params)
    real = None if against is None else _readable([load_dataset(against, params, real=True)], params)[0]
    from gapguard.models.gap import SPACES, measure_gap, measured_images

    if unknown := set(spaces or ()) - set(SPACES):
        raise UsageError(f"There is no space '{unknown.pop()}'. Choose from {', '.join(SPACES)}.")
    if real is None and spaces and set(spaces) == {"labels"}:
        raise UsageError("Label drift is measured between two datasets. Name the other with --against.")
    samples = measured_images(dataset)
    return measure_gap(samples, samples, real, spaces or SPACES, params)


def measure_arrays(
    space: Literal["image", "latent"],
    rows: np.ndarray,
    against: np.ndarray | None = None,
    params: Params = _DEFAULTS,
) -> dict[str, Measure]:
    """The same measures on n × d latent vectors, or on n × height × width × 3 images in [0, 1]."""
    from gapguard.measures.catalogue import measure_space, require_arrays

    require_arrays(space, rows, against)
    return measure_space(space, rows, against, params.measures.max_pairs, params.measures.seed)


def augment(
    method: Method,
    real: Source,
    synthetic: Source,
    params: Params = _DEFAULTS,
    *,
    count: int,
    out: Path | str,
) -> AugmentResult:
    """Write `count` augmented images to the new folder `out`, as a YOLO dataset."""
    from gapguard.augment.methods import require_methods, write_augmented

    require_methods([method])
    real, synthetic = _readable([load_dataset(real, params, real=True), synthetic], params)
    return write_augmented(method, real, synthetic, count, Path(out), params.augment, Cache(params.cache.max_gb))


def train(real: Source, params: Params = _DEFAULTS, *, add: Sequence[Source] = ()) -> TrainResult:
    """Train the neck and head on RW train and the added data, and score on RW test."""
    real, *added = _readable([load_dataset(real, params, real=True), *add], params)
    from gapguard.models.backbone import Backbone
    from gapguard.models.evaluation import train_and_score

    return train_and_score(real, added, params.train, Backbone.of(params))


def check(
    real: Source,
    release: Source,
    params: Params = _DEFAULTS,
    *,
    baseline: Sequence[Source] = (),
    replaces: bool = False,
    trial: bool = True,
) -> CheckResult:
    """Judge a release that is added to the accepted VW data or, with `replaces`, takes its place."""
    real = load_dataset(real, params, real=True)
    accepted = [load_dataset(source, params) for source in baseline]
    if not isinstance(release, Dataset):
        release = load_folder(Path(release), params.data, Cache(params.cache.max_gb), is_release=True)
    # Images are told apart by identity, so a dataset that is given twice needs images of its own.
    release = release.with_samples(replace(sample) for sample in release.samples)
    from gapguard.gate.check import check_release
    from gapguard.gate.release import Release

    return check_release(real, Release(accepted, [release] if replaces else [*accepted, release]), params, trial)


def check_base(
    revision: str, params_file: Path | None = None, overrides: Sequence[str] = (), *, trial: bool = True
) -> CheckResult:
    """Judge the VW data of the project in the current folder against a Git revision's, by that revision's rules."""
    from gapguard.tracking.base_check import check_against_base

    return check_against_base(revision, params_file, overrides, trial)


def study(
    real: Source, synthetic: Source, params: Params = _DEFAULTS, *, methods: Sequence[Method] | None = None
) -> StudyResult:
    """Rank the augmentations (default: all seven) on RW val."""
    real, synthetic = _readable([load_dataset(real, params, real=True), synthetic], params)
    from gapguard.augment.methods import METHODS, require_methods
    from gapguard.models.evaluation import require_shared_classes
    from gapguard.study.run import run_study

    require_methods(methods or ())
    require_shared_classes(real, [synthetic])
    cache_home().mkdir(parents=True, exist_ok=True)
    # Beside the cache, which the nodes of a Ray cluster can share.
    with tempfile.TemporaryDirectory(prefix="study-", dir=cache_home()) as scratch:
        return run_study(real, synthetic, list(dict.fromkeys(methods or METHODS)), Path(scratch), params)


def _readable(sources: Sequence[Source], params: Params) -> list[Dataset]:
    datasets = [load_dataset(source, params) for source in sources]
    require_readable(datasets)
    return datasets
