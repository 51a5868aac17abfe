"""How often the gate is right, beside its peers. docs/accuracy.md has the method."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness import params
from benchmarks.releases import plot, scores, work
from benchmarks.releases.catalogue import BASELINE, Family
from benchmarks.releases.families import PUBLISHED, folders_of
from benchmarks.releases.records import Records
from benchmarks.releases.replay import pending
from gapguard.cache import cache_home
from gapguard.cli.options import Overrides, command
from gapguard.errors import UsageError
from gapguard.files import require_outside

SETTINGS = "model.imgsz=128", "model.precision=fp32", "train.steps=1200"
MIN_TRUTH_SEEDS = 2  # for two halves to compare

app = typer.Typer(add_completion=False, help=__doc__)


class Half(StrEnum):
    DEVELOPMENT = "development"
    HELD_OUT = "held-out"


@app.command()
@command
def run(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")],
    family: Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(PUBLISHED)}.")] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="Or your own RW dataset.")] = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own VW dataset.")] = None,
    other: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="One more release, as it is.")] = None,
    truth_seeds: Annotated[int, typer.Option(min=MIN_TRUTH_SEEDS, help="Can be raised later.")] = MIN_TRUTH_SEEDS,
    stock: Annotated[bool, typer.Option(help="Also run the stock trainer on 8 releases.")] = False,
    overrides: Overrides = None,
) -> None:
    """Train and measure whatever the records lack."""
    scratch = cache_home() / "releases"
    if family in PUBLISHED and not (real or synthetic or other):
        real, synthetic, other = folders_of(family, scratch)
    elif family or not real or not synthetic:
        raise UsageError(f"Give either --family ({', '.join(PUBLISHED)}), or both --real and --synthetic.")
    require_outside(out, [real, synthetic, *(other or [])])
    data = Family(real, synthetic, other or [], scratch, params(*SETTINGS, *(overrides or [])))
    records = Records.resume(out, work.settings_of(data))
    while jobs := pending(records, truth_seeds, stock):
        work.run(data, jobs, records)


@app.command()
@command
def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)],
    half: Annotated[Half, typer.Option(help="Of RW test. Score the held-out half once.")] = Half.DEVELOPMENT,
    figure: Annotated[Path | None, typer.Option("--plot", metavar="FILE")] = None,
    releases: Annotated[bool, typer.Option(help="List each release too.")] = False,
) -> None:
    """Replay the gate's rule on the records, and print the tables. Needs no data, and trains nothing."""
    families = []
    for records in map(Records, files):
        if jobs := pending(records, MIN_TRUTH_SEEDS, stock=records.seeds("stock", BASELINE) > 0):
            raise UsageError(f"{records.path} lacks {len(jobs)} jobs. Go on with `run`.")
        families.append(scores.Results.of(records, half.value))
    tables = [scores.predictor_table(families), scores.truth_table(families)]
    tables += [scores.stock_table(family) for family in families if family.records.seeds("stock", BASELINE)]
    tables += [scores.release_table(family) for family in families if releases]
    print(*tables, sep="\n\n")
    if figure:
        plot.draw(families, figure)


if __name__ == "__main__":
    app()
