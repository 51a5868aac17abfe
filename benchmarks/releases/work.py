"""Runs jobs on every core, and records each as it ends, so that a stopped pass loses only those under way."""

import logging
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from benchmarks.releases import peers, truth, verdicts
from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job, Records
from gapguard.data.dataset import corners
from gapguard.process import cores
from gapguard.progress import log
from gapguard.results import digest
from gapguard.workspace import Workspace

_WORK = {
    "truth": truth.train,
    "fine-tune": truth.train,
    "gate": verdicts.check,
    "repair": verdicts.check_repaired,
    "peers": peers.measure,
}


def settings_of(family: Family) -> dict[str, Any]:
    """What the records depend on."""
    return {
        "model": Workspace(family.params).backbone.identity,
        "parameters": family.params.model_dump(include={"data", "contract", "train"}),
        # Not the pixels, since rendered ones differ in their last bit between processors.
        "labels": digest([(s.name, corners(s.objects).round(3)) for each in family.inputs for s in each.samples]),
        "releases": list(family.recipes),
        "broken": [name for name, recipe in family.recipes.items() if recipe.broken],
    }


def run(family: Family, jobs: Sequence[Job], records: Records) -> None:
    for release in dict.fromkeys(job.release for job in jobs):
        family.release(release)  # written here, so that no two workers write one folder
    with workers() as pool:
        started = {pool.submit(_work, family, job): job for job in jobs}
        try:
            for done, future in enumerate(as_completed(started), 1):
                job = started[future]
                records.add(job, future.result())
                log.info(
                    f"{done} of {len(jobs)}: {job.kind} of '{job.release}', real at {job.share:.0%}, seed {job.seed}"
                )
        finally:
            pool.shutdown(cancel_futures=True)


def workers() -> ProcessPoolExecutor:
    """One a core, each quiet and on one thread."""
    return ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    logging.getLogger("gapguard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    threadpool_limits(1)


def _work(family: Family, job: Job) -> dict[str, Any]:
    started = time.process_time()
    record = _WORK[job.kind](family, job, Workspace(family.params))
    return {"seconds": round(time.process_time() - started, 1), **record}
