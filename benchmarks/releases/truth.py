"""What a release really does to the detector: a training from scratch, as a team would run it."""

from typing import Any

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from gapguard.scoring.matching import score
from gapguard.training.engines.cached import CachedEngine
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

REAL_SHARE = 0.5

_SEEDS_APART = 1000  # from the trial's


def train(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """RW val is scored too, to tell its share in the gate's errors."""
    own, real = family.params.train, family.real
    settings = {
        "engine": "cached" if job.kind == "truth" else "ultralytics",
        "freeze": job.kind == "truth",
        "steps": own.steps or CachedEngine.default_steps,
        "batch": own.batch or CachedEngine.default_batch,
        "seed": family.params.gate.seed + _SEEDS_APART,
    }
    added = family.release(job.release).after
    recipe = Recipe.pooled(job.release, real.split("train"), added, own.real_share or REAL_SHARE)
    experiment = Experiment(workspace, real, own.model_copy(update=settings))
    [[[val], [test]]] = experiment.matches([recipe], [job.seed], real.split("val"), real.split("test"))
    return {"f1": {"val": round(score(val).f1, 4), "test": round(score(test).f1, 4)}}
