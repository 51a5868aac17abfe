"""The trainings behind the truth and the trial, each kept as its detections' matches."""

from typing import Any

import numpy as np

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job, packed
from gapguard.gate.trial import TrialRunner
from gapguard.models.backbone import Backbone
from gapguard.models.evaluation import trainer_for
from gapguard.models.mix import Mix
from gapguard.models.scoring import match
from gapguard.models.training import DEFAULT_BATCH

_SEEDS_APART = 1000  # from the trial's


def truth(family: Family, job: Job, backbone: Backbone) -> dict[str, Any]:
    """From scratch, as a team would retrain. RW val is scored too, to tell its share in the gate's errors."""
    params = family.params.train.model_copy(
        update={
            "engine": "ultralytics" if job.kind == "stock" else "cached",
            "batch": family.params.train.batch or DEFAULT_BATCH["cached"],
            "seed": family.params.gate.seed + _SEEDS_APART + job.seed,
        }
    )
    trainer = trainer_for(family.real, backbone)
    mix = Mix.of(family.real.split("train"), family.release(job.release).after, params.real_share)
    splits = {name: family.real.split(name) for name in ("val", "test")}
    detections = trainer.detect(mix, params, list(splits.values()), job.release)
    return {
        name: packed(match(found, samples, trainer.classes))
        for (name, samples), found in zip(splits.items(), detections, strict=True)
    }


def trial(family: Family, job: Job, backbone: Backbone) -> dict[str, Any]:
    real = family.real.with_samples(sample for sample in family.real.samples if sample.split != "test")
    gate, train = family.params.gate, family.params.train
    runner = TrialRunner(real, family.release(job.release), np.empty(0), gate, train, backbone)
    return {"val": packed(runner.candidate_matches(job.seed))}
