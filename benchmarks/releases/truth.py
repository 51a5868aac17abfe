"""What a release really does to the detector: a training from scratch, as a team would run it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from gapguard.params import TrainParams
from gapguard.scoring.matching import score
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

_SEEDS_APART = 1000  # from the trial's
_FINE_TUNE_STEPS, _FINE_TUNE_BATCH = 125, 16


@contextmanager
def fine_tuning(own: TrainParams) -> Iterator[TrainParams]:
    """The whole network, by Ultralytics' trainer, which would otherwise update the weights only once in 64 images."""
    length = {"steps": own.steps or _FINE_TUNE_STEPS, "batch": own.batch or _FINE_TUNE_BATCH}
    with patch("ultralytics.utils.DEFAULT_CFG.nbs", _FINE_TUNE_BATCH):
        yield own.model_copy(update={"engine": "ultralytics", "freeze": False, **length})


def train(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """The real val split is scored too, to tell its share in the gate's errors."""
    real, seed = family.real, family.params.gate.seed + _SEEDS_APART
    own = family.params.train.model_copy(update={"engine": "cached", "freeze": True, "seed": seed})
    recipe = Mixture(job.share).recipe(job.release, real.split("train"), family.release(job.release).after)
    with fine_tuning(own) if job.kind == "fine-tune" else nullcontext(own) as settings:
        experiment = Experiment(workspace, real, settings)
        [[[val], [test]]] = experiment.matches([recipe], [job.seed], real.split("val"), real.split("test"))
    scores = {"val": score(val), "test": score(test)}
    return {name: {split: round(getattr(each, name), 4) for split, each in scores.items()} for name in ("f1", "map50")}
