"""The trainings behind the truth and the trial, each kept as its detections' matches."""

from typing import Any

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job, packed
from gapguard.gate.trial import SHARED_START, trial_experiment
from gapguard.training.engines.cached import CachedEngine
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

_SEEDS_APART = 1000  # from the trial's


def truth(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """From scratch, as a team would retrain. RW val is scored too, to tell its share in the gate's errors."""
    params = family.params.train.model_copy(
        update={
            "engine": "ultralytics" if job.kind == "stock" else "cached",
            "batch": family.params.train.batch or CachedEngine.default_batch,
            "seed": family.params.gate.seed + _SEEDS_APART,
        }
    )
    splits = map(family.real.split, ("val", "test"))
    [[[val], [test]]] = Experiment(workspace, family.real, params).matches([_recipe(family, job)], [job.seed], *splits)
    return {"val": packed(val), "test": packed(test)}


def trial(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    recipe = _recipe(family, job).after(SHARED_START)
    [[[val]]] = trial_experiment(family.real, workspace).matches([recipe], [job.seed], family.real.split("val"))
    return {"val": packed(val)}


def _recipe(family: Family, job: Job) -> Recipe:
    added = family.release(job.release).after
    return Recipe.pooled(job.release, family.real.split("train"), added, family.params.train.real_share)
