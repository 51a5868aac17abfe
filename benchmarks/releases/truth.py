"""What a release really does to the detector: a training from scratch, as a team would run it."""

from typing import Any

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from gapguard.scoring.matching import score
from gapguard.training.engines.cached import CachedEngine
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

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
    recipe = Mixture(job.share).recipe(job.release, real.split("train"), family.release(job.release).after)
    experiment = Experiment(workspace, real, own.model_copy(update=settings))
    [[[val], [test]]] = experiment.matches([recipe], [job.seed], real.split("val"), real.split("test"))
    scores = {"val": score(val), "test": score(test)}
    return {name: {split: round(getattr(each, name), 4) for split, each in scores.items()} for name in ("f1", "map50")}
