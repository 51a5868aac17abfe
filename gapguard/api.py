"""gapguard from Python. docs/json.md has an example.

Wherever a dataset is asked for, a folder will do. Without real data, `real` is None. `params` defaults to `Params()`;
`load_params()` reads params.yaml as the commands do. Faults that a user can mend raise `GapguardError`.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gapguard.cache import cache_home
from gapguard.data.contract import Validation, validate_dataset
from gapguard.data.dataset import Box, Dataset, Sample, training_samples
from gapguard.data.detections import Detections
from gapguard.data.findings import Finding
from gapguard.data.load import require_readable
from gapguard.errors import GapguardError, UsageError
from gapguard.files import require_empty, require_outside
from gapguard.measures.values import Measure
from gapguard.params import Method, Params, load_params
from gapguard.report.advice_result import AdviceResult
from gapguard.report.results import AuditResult, CheckResult
from gapguard.results import digest, to_json
from gapguard.search.recipe_result import RecipeResult
from gapguard.training.engines.base import Detector, Engine
from gapguard.training.recipe import Recipe
from gapguard.training.team import Team, with_classes
from gapguard.workspace import Source, Workspace

# These import torch, which `validate` and most augmentations never need.
if TYPE_CHECKING:
    from gapguard.augment.methods import AugmentResult
    from gapguard.gap.gauge import GapResult, Space
    from gapguard.search.ranking import StudyResult
    from gapguard.training.evaluation import TrainResult

_IMPORTED_ON_USE = {
    "AugmentResult": "gapguard.augment.methods",
    "GapResult": "gapguard.gap.gauge",
    "StudyResult": "gapguard.search.ranking",
    "TrainResult": "gapguard.training.evaluation",
}

__all__ = [
    "AdviceResult",
    "AuditResult",
    "AugmentResult",
    "Box",
    "CheckResult",
    "Dataset",
    "Detections",
    "Detector",
    "Engine",
    "Finding",
    "GapResult",
    "GapguardError",
    "Measure",
    "Params",
    "Recipe",
    "RecipeResult",
    "Sample",
    "StudyResult",
    "TrainResult",
    "Validation",
    "advise",
    "audit",
    "augment",
    "check",
    "check_base",
    "load_dataset",
    "load_params",
    "measure",
    "measure_arrays",
    "recipe",
    "study",
    "to_json",
    "train",
    "validate",
]

_DEFAULTS = Params()
_IMAGES_FOR_ADVICE = 1000  # of each folder, so that its time does not grow with them


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name]), name)


def load_dataset(source: Source, params: Params = _DEFAULTS, *, real: bool = False) -> Dataset:
    """Read a folder in any format. Bad files become `findings`. With `real`, unsplit data is split."""
    return Workspace(params).load(source, real)


def validate(
    dataset: Source, params: Params = _DEFAULTS, *, real: Source | None = None, docs: Path | str | None = None
) -> Validation:
    """Check the data contract; with `real`, also its classes and leaks of its held-out images."""
    workspace = Workspace(params)
    dataset, real = workspace.load(dataset), None if real is None else workspace.load(real, real=True)
    if docs:
        require_outside(Path(docs), [dataset.root, *([real.root] if real else [])])
    return validate_dataset(dataset, real, params.contract, workspace.cache, Path(docs) if docs else None)


def measure(
    dataset: Source,
    params: Params = _DEFAULTS,
    *,
    against: Source | None = None,
    spaces: Sequence[Space] | None = None,
) -> GapResult:
    """Gap measures within a dataset's training images and, with `against`, across the two."""
    workspace = Workspace(params)
    dataset, real = workspace.load(dataset), None if against is None else workspace.load(against, real=True)
    require_readable([dataset] if real is None else [dataset, real])
    from gapguard.gap.gauge import SPACES, measure_gap, measured_images

    if unknown := set(spaces or ()) - set(SPACES):
        raise UsageError(f"There is no space '{unknown.pop()}'. Choose from {', '.join(SPACES)}.")
    if real is None and spaces and set(spaces) == {"labels"}:
        raise UsageError("Label drift is measured between two datasets. Name the other with --against.")
    samples = measured_images(dataset)
    return measure_gap(samples, samples, real, spaces or SPACES, workspace)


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
    workspace = Workspace(params)
    real, synthetic = workspace.load_readable(real, synthetic)
    return write_augmented(method, real, synthetic, count, Path(out), params.augment, workspace.cache)


def train(
    real: Source,
    params: Params = _DEFAULTS,
    *,
    add: Sequence[Source] = (),
    export: Path | str | None = None,
    compare: bool = True,
) -> TrainResult:
    """Train on real and added data, and score on the real test split. With `export`, keep the detector in that file.

    With `compare`, real data alone is trained too, and a lower score with the added data is warned of. The command
    engine runs only once.
    """
    workspace = Workspace(params)
    real, *added = workspace.load_readable(real, *add)
    if export:
        require_outside(Path(export), [dataset.root for dataset in (real, *added)])
        if Path(export).exists():
            raise UsageError(f"{export} already exists. Choose another file to export to.")
    from gapguard.training.evaluation import train_and_score

    # A user's own trainer may keep what it made last, which must not be real data alone.
    compare = compare and params.train.engine != "command"
    return train_and_score(real, added, workspace, Path(export) if export else None, compare)


def recipe(
    real: Source | None,
    synthetic: Source | Sequence[Source],
    params: Params = _DEFAULTS,
    *,
    export: Path | str | None = None,
) -> RecipeResult:
    """Find how to mix real data with the sources. With `export`, write that to a new folder for `yolo train`."""
    workspace = Workspace(params)
    real, *added = workspace.load_readable(real, *_each(synthetic))
    _require_free(export, [real, *added])
    from gapguard.search.best_recipe import find_recipe
    from gapguard.search.yolo_export import export_recipe

    result = find_recipe(real, added, workspace)
    if export:
        team = Team.of(with_classes(real, training_samples(added)), params.train, training_samples(added))
        best = result.best.recipe.recipe("the best recipe", team.train, training_samples(added))
        export_recipe(best, team, Path(export), params)
    return result


def advise(
    real: Source, synthetic: Source | Sequence[Source], params: Params = _DEFAULTS, *, export: Path | str | None = None
) -> AdviceResult:
    """Find what to change in the renderer. With `export`, write the renders with those changes to that new folder."""
    workspace = Workspace(params)
    real, *some = workspace.load_readable(real, *_each(synthetic), most=_IMAGES_FOR_ADVICE)
    _require_free(export, [real, *some])
    from gapguard.report.advice_text import advice_result
    from gapguard.search.advice import find_advice, weighted_frames

    with _scratch() as scratch:
        findings = find_advice(real, some, Path(scratch), workspace)
    if export:
        frames = weighted_frames(workspace.load_readable(None, *_each(synthetic))[1:], workspace)
        findings.renders.write(frames, findings.exported, Path(export))
    data = {"real": real.digest, "synthetic": digest([each.digest for each in some])}
    return advice_result(findings, workspace.backbone.identity, data)


def audit(
    dataset: Source,
    real: Source | None,
    params: Params = _DEFAULTS,
    *,
    baseline: Sequence[Source] = (),
    repair: Path | str | None = None,
    add_boxes: bool = False,
) -> AuditResult:
    """Find faults in the labels of the images that `baseline` lacks. With `repair`, write a mended copy there."""
    workspace = Workspace(params)
    real, accepted = workspace.load(real, real=True), [workspace.load(source) for source in baseline]
    from gapguard.workflows.audit import audit_dataset

    out = Path(repair) if repair else None
    return audit_dataset(workspace.load(dataset), real, accepted, workspace, out, add_boxes)[0]


def check(
    real: Source | None,
    release: Source,
    params: Params = _DEFAULTS,
    *,
    baseline: Sequence[Source] = (),
    replaces: bool = False,
    trial: bool = True,
) -> CheckResult:
    """Judge a release that is added to the accepted synthetic data or, with `replaces`, takes its place."""
    from gapguard.workflows.check import check_folders

    return check_folders(real, release, baseline, params, replaces, trial)


def check_base(
    revision: str, params_file: Path | None = None, overrides: Sequence[str] = (), *, trial: bool = True
) -> CheckResult:
    """Judge the synthetic data of the project in this folder against a Git revision's, by that revision's rules."""
    from gapguard.workflows.base_check import check_against_base

    return check_against_base(revision, load_params(params_file, overrides), params_file, overrides, trial)


def study(
    real: Source, synthetic: Source, params: Params = _DEFAULTS, *, methods: Sequence[Method] | None = None
) -> StudyResult:
    """Rank the augmentations (default: all seven) on the real val split."""
    workspace = Workspace(params)
    real, synthetic = workspace.load_readable(real, synthetic)
    from gapguard.augment.methods import METHODS, require_methods
    from gapguard.search.study import run_study
    from gapguard.training.evaluation import require_shared_classes

    require_methods(methods or ())
    require_shared_classes(real, [synthetic])
    with _scratch() as scratch:
        return run_study(real, synthetic, list(dict.fromkeys(methods or METHODS)), Path(scratch), workspace)


def _each(sources: Source | Sequence[Source]) -> list[Source]:
    return list(dict.fromkeys([sources] if isinstance(sources, Source) else sources))


def _require_free(export: Path | str | None, datasets: Sequence[Dataset]) -> None:
    if export:
        require_outside(Path(export), [dataset.root for dataset in datasets])
        require_empty(Path(export))


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Beside the cache, which the nodes of a Ray cluster can share."""
    cache_home().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="search-", dir=cache_home())
