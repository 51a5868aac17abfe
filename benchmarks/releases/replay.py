"""The gate's verdicts and the truth, from the records alone."""

from typing import Literal

import numpy as np

from benchmarks.releases.catalogue import BASELINE, RECIPES
from benchmarks.releases.records import Job, Kind, Records
from gapguard.gate.looks import Look, Side, TrialRule
from gapguard.params import GateParams
from gapguard.scoring.matching import f1_of

Images = Literal["development", "held-out", "val"]

STOCK_RELEASES = [name for name, recipe in RECIPES.items() if recipe.stock]


class NotTrainedError(Exception):
    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs


def last_look(records: Records, release: str) -> Look:
    """The product's own rule, on the stored seeds."""

    def sides(seeds: int) -> tuple[Side, Side]:
        before, after = ([Job("trial", name, seed) for seed in range(seeds)] for name in (BASELINE, release))
        if missing := [job for job in before + after if job not in records.found]:
            raise NotTrainedError(missing)
        return [records.matches(job, "val") for job in before], [records.matches(job, "val") for job in after]

    settings = records.settings
    gate = GateParams(**settings["parameters"]["gate"])
    return TrialRule(np.array(settings["val_groups"]), settings["classes"], gate).last_look(sides)


def pending(records: Records, truth_seeds: int, stock: bool) -> list[Job]:
    """The jobs that can be named now. The trial asks for more seeds only where those before leave it undecided."""
    releases = records.settings["releases"]
    jobs = [Job("measures", name) for name in releases]
    jobs += [Job("truth", name, seed) for seed in range(truth_seeds) for name in releases]
    # The baseline's noise is in every change, so it gets twice the seeds.
    jobs += [Job("truth", BASELINE, seed) for seed in range(2 * truth_seeds)]
    for name in releases:
        try:
            last_look(records, name)
        except NotTrainedError as error:
            jobs += error.jobs
    if stock:
        jobs += [Job("stock", name) for name in (BASELINE, *STOCK_RELEASES)]
    return [job for job in dict.fromkeys(jobs) if job not in records.found]


def f1_by_seed(records: Records, kind: Kind, release: str, images: Images) -> np.ndarray:
    split = "val" if images == "val" else "test"
    rows = np.arange(len(records.settings["objects"][split]))
    if split == "test":
        rows = rows[np.isin(rows, records.settings["development"]) == (images == "development")]
    counts = [records.matches(Job(kind, release, seed), split).counts() for seed in range(records.seeds(kind, release))]
    return f1_of(np.array(counts)[:, rows].sum(axis=(1, 2)))


def changes(
    records: Records, images: Images, kind: Kind = "truth", releases: list[str] | None = None, seeds: slice = np.s_[:]
) -> np.ndarray:
    """Each release's change in F1, averaged over seeds."""
    names = BASELINE, *(releases or records.settings["releases"])
    baseline, *candidates = (f1_by_seed(records, kind, name, images)[seeds].mean() for name in names)
    return np.array(candidates) - baseline
