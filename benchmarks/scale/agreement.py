"""Verdicts with and without sampling. The release benchmark's sets are seen whole, so here its demo is made larger."""

import logging
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, params
from benchmarks.releases.__main__ import PUBLISHED
from benchmarks.releases.catalogue import Family
from benchmarks.releases.families import demo_folders
from benchmarks.scale import sets
from gapguard import api
from gapguard.process import cores

ACCEPTED = 750

_TIMES = 5  # the demo's VW images


def _verdicts(family: Family, name: str) -> list[str]:
    """On VW alone, where nothing makes up for a poor sample."""
    logging.getLogger("gapguard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    release, replaces = family.release(name), family.recipes[name].replaces

    def verdict(*overrides: str) -> str:
        settings = params("model.precision=fp32", "train.real_share=0", *PUBLISHED["demo"], *overrides)
        return api.check(
            family.real, release.candidate[-1], settings, baseline=release.baseline, replaces=replaces
        ).verdict

    with threadpool_limits(1):
        return sets.once(f"verdicts {name.replace(':', '')}", lambda: [verdict(), verdict("model.sample=null")])


def agreement() -> Iterator[Row]:
    real, synthetic, *others = demo_folders(sets.HOME / "demo", _TIMES)
    family = Family(real, synthetic, others, sets.HOME / "demo", params(*PUBLISHED["demo"]), ACCEPTED)
    for name in family.recipes:
        family.release(name)  # written here, so that no two workers write one folder
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        verdicts = dict(zip(family.recipes, pool.map(partial(_verdicts, family), family.recipes), strict=True))
    differ = [f"{name}: {ours}, not {whole}" for name, (ours, whole) in verdicts.items() if ours != whole]
    same = f"{len(verdicts) - len(differ)} of {len(verdicts)}"
    yield Row(
        f"The same verdict, on {ACCEPTED} accepted images", same, "`model.sample: null`", "; ".join(differ), "95%"
    )
