"""How often the gate is right, beside its peers. docs/accuracy.md has the method."""

from pathlib import Path
from typing import Annotated, get_args

import typer

from benchmarks.harness import POOLED, params
from benchmarks.releases import plot, scores, work
from benchmarks.releases.catalogue import Family
from benchmarks.releases.families import DEVELOPMENT, GROUPED, UNSEEN, folders_of
from benchmarks.releases.records import Kind, Records
from gapguard.cache import cache_home
from gapguard.cli.options import Overrides, command
from gapguard.errors import UsageError
from gapguard.files import require_outside

_SMALL = "model.imgsz=128"  # a pass at the default size takes twice as long
PUBLISHED = dict.fromkeys(DEVELOPMENT, (_SMALL,)) | dict.fromkeys(UNSEEN, (_SMALL, GROUPED))
MIN_TRUTH_SEEDS = 3

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
@command
def run(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")],
    family: Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(PUBLISHED)}.")] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="Or your own RW dataset.")] = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own VW dataset.")] = None,
    other: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="One more release, as it is.")] = None,
    truth_seeds: Annotated[int, typer.Option(min=MIN_TRUTH_SEEDS, help="Can be raised later.")] = MIN_TRUTH_SEEDS,
    fine_tune: Annotated[bool, typer.Option(help="Also train the whole network on 8 releases.")] = False,
    only: Annotated[str | None, typer.Option(metavar="KIND", help=f"One of {', '.join(get_args(Kind))}.")] = None,
    again: Annotated[bool, typer.Option(help="Also those that are done, as after a change to the gate.")] = False,
    overrides: Overrides = None,
) -> None:
    """Train and measure whatever the records lack."""
    scratch = cache_home() / "releases"
    if family in PUBLISHED and not (real or synthetic or other):
        real, synthetic, *other = folders_of(family, scratch)
    elif family or not real or not synthetic:
        raise UsageError(f"Give either --family ({', '.join(PUBLISHED)}), or both --real and --synthetic.")
    if only not in (None, *get_args(Kind)):
        raise UsageError(f"There is no kind of job '{only}'. Choose from {', '.join(get_args(Kind))}.")
    require_outside(out, [real, synthetic, *(other or [])])
    settings = params("model.precision=fp32", *POOLED, *PUBLISHED.get(family, ()), *(overrides or []))
    data = Family(real, synthetic, other or [], scratch, settings)
    records = Records.resume(out, work.settings_of(data))
    jobs = [job for job in records.wanted(truth_seeds, fine_tune) if again or job not in records.found]
    work.run(data, [job for job in jobs if only in (None, job.kind)], records)


@app.command()
@command
def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)],
    figure: Annotated[Path | None, typer.Option("--plot", metavar="FILE")] = None,
    releases: Annotated[bool, typer.Option(help="List each release too.")] = False,
) -> None:
    """Print the tables. Needs no data, and trains nothing."""
    families = []
    for records in map(Records, files):
        if lacking := records.lacking():
            raise UsageError(f"{records.path} lacks {len(lacking)} jobs. Go on with `run`.")
        families.append(scores.Results.of(records))
    tables = [scores.verdict_table(families), scores.predictor_table(families), scores.truth_table(families)]
    tables += [scores.fine_tune_table(family) for family in families if family.is_fine_tuned]
    tables += [scores.release_table(family) for family in families if releases]
    print(*tables, sep="\n\n")
    if figure:
        plot.draw(families, figure)


if __name__ == "__main__":
    app()
