"""Runs jobs on every core, and records each as it ends, so that a stopped pass loses only those under way."""

import logging
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.releases import predictors, trainings
from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job, Records
from gapguard.data.dataset import Sample, corners
from gapguard.data.detections import Detections
from gapguard.gate.check import groups_of
from gapguard.progress import cores, log
from gapguard.results import digest
from gapguard.scoring.matching import match
from gapguard.workspace import Workspace

_WORK = {"measures": predictors.measure, "truth": trainings.truth, "stock": trainings.truth, "trial": trainings.trial}


def settings_of(family: Family) -> dict[str, Any]:
    """What the records depend on, and all that a replay needs to know of the data."""
    params, real = family.params, family.real
    val, test = real.split("val"), real.split("test")
    classes = sorted(real.classes)
    return {
        "model": Workspace(params).backbone.identity,
        "parameters": params.model_dump(include={"data", "contract", "measures", "train", "gate", "augment"}),
        # Not the pixels, since rendered ones differ in their last bit between processors.
        "labels": digest([(s.name, corners(s.objects).round(3)) for each in family.inputs for s in each.samples]),
        "releases": list(family.recipes),
        "classes": classes,
        "objects": {
            name: match([Detections.of([])] * len(samples), samples, classes).objects
            for name, samples in (("val", val), ("test", test))
        },
        "val_groups": groups_of(val, params),
        "development": _first_half(test, groups_of(test, params)),
    }


def _first_half(samples: Sequence[Sample], groups: np.ndarray) -> np.ndarray:
    """By name and in whole groups, so that neighbouring frames and copies fall on one side."""
    by_name = sorted(range(len(samples)), key=lambda row: samples[row].name)
    order = np.array(list(dict.fromkeys(groups[by_name])))
    return np.flatnonzero(np.isin(groups, order[np.bincount(groups)[order].cumsum() <= len(samples) / 2]))


def run(family: Family, jobs: Sequence[Job], records: Records) -> None:
    for release in dict.fromkeys(job.release for job in jobs):
        family.release(release)  # written here, so that no two workers write one folder
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        started = {pool.submit(_work, family, job): job for job in jobs}
        try:
            for done, future in enumerate(as_completed(started), 1):
                job = started[future]
                records.add(job, future.result())
                log.info(f"{done} of {len(jobs)}: {job.kind} of '{job.release}', seed {job.seed}")
        finally:
            pool.shutdown(cancel_futures=True)


def _work(family: Family, job: Job) -> dict[str, Any]:
    logging.getLogger("gapguard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    started = time.process_time()
    with threadpool_limits(1):
        record = _WORK[job.kind](family, job, Workspace(family.params))
    return {"seconds": round(time.process_time() - started, 1), **record}
