"""How well the audit finds, names and repairs faults, beside cleanlab's ObjectLab.

The thresholds were set on cars, ships and the demo. A release is the last 200 images of a source, or 120 if its frames
are changed. It follows that source's first images, another source's, or nothing; the faults take turns through these.
28 label faults each come on every image and on a quarter, which is scattered except for lags and drifts. Boxes are
clipped after the fault. An image is bad if a box was added, lost, renamed or moved to an IoU under 0.9. A blind audit
counts as not found. Of 18 faults of the frames, the four that empty them also come in a tenth. The clean releases are
the sources as they are, and dark, at night, grey, blurred, grainy, heavily randomised or augmented.

The IoU covers the bad images that a repair keeps, also those that it overlooked. ObjectLab gets the audit's last
detections, and the better of two scalings of their confidence. A family takes about an hour of one core.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.audit import scores
from benchmarks.audit.families import DEVELOPMENT, SCORED, Family
from benchmarks.audit.trials import QUICK_FAMILIES, Trial, quick_trials, record, trials
from gapguard.cli.options import command
from gapguard.errors import UsageError
from gapguard.progress import log
from gapguard.results import SCHEMA_VERSION, plain

_QUICK_RECORDS = Path(__file__).parent / "quick.jsonl"

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
@command
def run(
    family: Annotated[str, typer.Argument(help=f"One of {', '.join(DEVELOPMENT + SCORED)}.")],
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")],
    only: Annotated[str, typer.Option(metavar="TEXT", help="Only the releases whose title holds this.")] = "",
) -> None:
    """Audit the releases that the records lack."""
    if family not in DEVELOPMENT + SCORED:
        raise UsageError(f"There is no family '{family}'. Choose from {', '.join(DEVELOPMENT + SCORED)}.")
    data = Family(family)
    _run(data, (trial for trial in trials(data) if only in trial.title), out)


@app.command()
@command
def quick(out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")]) -> None:
    """Audit a fixed few releases of the development families, and print those that differ from quick.jsonl."""
    for data in map(Family, QUICK_FAMILIES):
        _run(data, quick_trials(data), out)
    records = scores.read([out])
    print(scores.target_table(records), scores.change_table(scores.read([_QUICK_RECORDS]), records), sep="\n\n")


def _run(data: Family, wanted: Iterable[Trial], out: Path) -> None:
    done = {each["title"] for each in scores.read([out])} if out.exists() else set()
    for trial in (trial for trial in wanted if trial.title not in done):
        found = {"schema_version": SCHEMA_VERSION, "title": trial.title, **record(data, trial)}
        with out.open("a", encoding="utf-8") as file:
            file.write(json.dumps(plain(found), separators=(",", ":")) + "\n")
        log.info(f"{trial.title}: {found['outcome']}")


@app.command()
@command
def report(files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)]) -> None:
    """Print the tables. Needs no data, and trains nothing."""
    records = scores.read(files)
    tables = scores.target_table, scores.setting_table, scores.fault_table, scores.frame_table
    print(*(each(records) for each in tables), sep="\n\n")


if __name__ == "__main__":
    app()
