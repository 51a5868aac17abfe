"""What a release really does to the detector: a training from scratch, as a team would run it."""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from gapguard.scoring.matching import score
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

_SEEDS_APART = 1000  # from the trial's
_FINE_TUNE_STEPS, _FINE_TUNE_BATCH = 125, 16


def train(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """RW val is scored too, to tell its share in the gate's errors."""
    own, real, is_fine_tune = family.params.train, family.real, job.kind == "fine-tune"
    settings = {
        "engine": "ultralytics" if is_fine_tune else "cached",
        "freeze": not is_fine_tune,
        "steps": own.steps or (_FINE_TUNE_STEPS if is_fine_tune else None),
        "batch": own.batch or (_FINE_TUNE_BATCH if is_fine_tune else None),
        "seed": family.params.gate.seed + _SEEDS_APART,
    }
    recipe = Mixture(job.share).recipe(job.release, real.split("train"), family.release(job.release).after)
    experiment = Experiment(workspace, real, own.model_copy(update=settings))
    # Ultralytics' trainer would update the weights only once in 64 images.
    with patch("ultralytics.utils.DEFAULT_CFG.nbs", _FINE_TUNE_BATCH) if is_fine_tune else nullcontext():
        [[[val], [test]]] = experiment.matches([recipe], [job.seed], real.split("val"), real.split("test"))
    scores = {"val": score(val), "test": score(test)}
    return {name: {split: round(getattr(each, name), 4) for split, each in scores.items()} for name in ("f1", "map50")}
