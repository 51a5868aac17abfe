"""Verdicts with and without sampling. The release benchmark's sets are seen whole, so here its demo is made larger."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, params
from benchmarks.releases.__main__ import PUBLISHED
from benchmarks.releases.catalogue import Family
from benchmarks.releases.families import demo_folders
from benchmarks.releases.work import workers
from benchmarks.scale import sets
from gapguard import api

ACCEPTED = 750

_TIMES = 5  # the demo's synthetic images


def _verdicts(family: Family, name: str) -> list[str]:
    """On synthetic data alone, where nothing makes up for a poor sample."""
    release, replaces = family.release(name), family.recipes[name].replaces

    def verdict(*overrides: str) -> str:
        settings = params("model.precision=fp32", "train.real_share=0", *PUBLISHED["demo"], *overrides)
        return api.check(
            family.real, release.candidate[-1], settings, baseline=release.baseline, replaces=replaces
        ).verdict

    return sets.once(f"verdicts {name.replace(':', '')}", lambda: [verdict(), verdict("model.sample=null")])


def agreement() -> Iterator[Row]:
    real, synthetic, *others = demo_folders(sets.HOME / "demo", _TIMES)
    family = Family(real, synthetic, others, sets.HOME / "demo", params(*PUBLISHED["demo"]), ACCEPTED)
    for name in family.recipes:
        family.release(name)  # written here, so that no two workers write one folder
    with workers() as pool:
        verdicts = dict(zip(family.recipes, pool.map(partial(_verdicts, family), family.recipes), strict=True))
    differ = [f"{name}: {ours}, not {whole}" for name, (ours, whole) in verdicts.items() if ours != whole]
    same = f"{len(verdicts) - len(differ)} of {len(verdicts)}"
    yield Row(
        f"The same verdict, on {ACCEPTED} accepted images", same, "`model.sample: null`", "; ".join(differ), "95%"
    )
