"""How often the gate is right, beside its peers.

The baseline is half of a family's synthetic images, at most 120. The releases are in catalogue.py, and were fixed
before any verdict on them was seen. A release is broken if a label fault was put into it. A sound one's true effect is
its change in F1 on the real test split, with both sides trained from scratch by the cached engine, which the trial does
not use. The gate's rules were set on the demo and duckietown; lego and roadsigns are only for scoring. Intervals come
from resampling the releases, and a sound release that is blocked early still gets a trial, to be ranked by.

Your own data needs labelled train, val and test splits, and 36 synthetic images. On one core, a family takes about an
hour for its first share, half an hour for each other, and up to an hour for its fine-tunes.
"""

from pathlib import Path
from typing import Annotated, get_args

import typer

from benchmarks.harness import params
from benchmarks.releases import plot, scores, work
from benchmarks.releases.catalogue import BASELINE, Family
from benchmarks.releases.families import DEVELOPMENT, GROUPED, NAMED_BY_GROUP, UNSEEN, folders_of
from benchmarks.releases.records import MIN_TRUTH_SEEDS, SHARES, Job, Kind, Records
from benchmarks.releases.results import Results
from gapguard.cache import cache_home
from gapguard.cli.options import Overrides, command
from gapguard.errors import UsageError
from gapguard.files import require_outside
from gapguard.progress import log

_SMALL = "model.imgsz=128"  # a pass at the default size takes twice as long
PUBLISHED = {name: (_SMALL, *[GROUPED] * (name in NAMED_BY_GROUP)) for name in DEVELOPMENT + UNSEEN}

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
@command
def run(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")],
    family: Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(PUBLISHED)}.")] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="Or your own real dataset.")] = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own synthetic dataset.")] = None,
    other: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="One more release, as it is.")] = None,
    truth_seeds: Annotated[int, typer.Option(min=MIN_TRUTH_SEEDS, help="Can be raised later.")] = MIN_TRUTH_SEEDS,
    share: Annotated[list[float] | None, typer.Option(help=f"Only these of the real shares {SHARES}.")] = None,
    fine_tune: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Also train the whole network on 8 releases, at this share.")
    ] = None,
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
    if not {*(share or ()), fine_tune or 0.0} <= set(SHARES):
        raise UsageError(f"The real share must be one of {SHARES}.")
    require_outside(out, [real, synthetic, *(other or [])])
    settings = params("model.precision=fp32", *PUBLISHED.get(family, ()), *(overrides or []))
    data = Family(real, synthetic, other or [], scratch, settings)
    records = Records.resume(out, work.settings_of(data))
    wanted = records.wanted(truth_seeds, share or SHARES) + ([] if fine_tune is None else records.fine_tunes(fine_tune))
    jobs = [job for job in wanted if again or job not in records.found]
    work.run(data, [job for job in jobs if only in (None, job.kind)], records)


@app.command()
@command
def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)],
    figure: Annotated[Path | None, typer.Option("--plot", metavar="FILE")] = None,
    releases: Annotated[bool, typer.Option(help="List each release too.")] = False,
) -> None:
    """Print the tables. Needs no data, and trains nothing."""
    families = list(map(Records, files))
    results = [each for records in families for each in Results.of(records)]
    for records in families:
        if lacking := {job for share in SHARES for job in records.lacking(share)}:
            log.warning(f"{records.path} lacks {len(lacking)} jobs, so some shares are left out. Go on with `run`.")
    if not results:
        raise UsageError("No share of real data has all its jobs yet.")
    tables = [scores.verdict_table(results), scores.label_free_table(results)]
    tables += [scores.correlation_table(results, "Predictor", "predictors")]
    tables += [scores.correlation_table(results, "Gap measure", "measures"), scores.truth_table(results)]
    tuned = ((each, share) for each in families for share in SHARES if Job("fine-tune", BASELINE, share) in each.found)
    tables += [scores.fine_tune_table(*each) for each in tuned]
    tables += [scores.release_table(each) for each in results if releases]
    print(*tables, sep="\n\n")
    if figure:
        plot.draw(results, figure)


if __name__ == "__main__":
    app()
