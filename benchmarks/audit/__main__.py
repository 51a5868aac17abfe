"""How well the audit finds, names and mends label faults, beside cleanlab's ObjectLab. docs/audit.md has the method."""

import json
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.audit import scores
from benchmarks.audit.families import Family
from benchmarks.audit.trials import record, trials
from benchmarks.releases.families import DEVELOPMENT, UNSEEN
from gapguard.cli.options import command
from gapguard.errors import UsageError
from gapguard.progress import log
from gapguard.results import SCHEMA_VERSION, plain

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
@command
def run(
    family: Annotated[str, typer.Argument(help=f"One of {', '.join(DEVELOPMENT + UNSEEN)}.")],
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The records to make, or to go on with.")],
    only: Annotated[str, typer.Option(metavar="TEXT", help="Only the releases whose title holds this.")] = "",
) -> None:
    """Audit the releases that the records lack."""
    if family not in DEVELOPMENT + UNSEEN:
        raise UsageError(f"There is no family '{family}'. Choose from {', '.join(DEVELOPMENT + UNSEEN)}.")
    done = {each["title"] for each in scores.read([out])} if out.exists() else set()
    data = Family(family)
    for trial in trials(data):
        if only in trial.title and trial.title not in done:
            found = {"schema_version": SCHEMA_VERSION, "title": trial.title, **record(data, trial)}
            with out.open("a", encoding="utf-8") as file:
                file.write(json.dumps(plain(found), separators=(",", ":")) + "\n")
            log.info(f"{trial.title}: {found['outcome']}")


@app.command()
@command
def report(files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)]) -> None:
    """Print the tables. Needs no data, and trains nothing."""
    records = scores.read(files)
    print(scores.target_table(records), scores.setting_table(records), scores.fault_table(records), sep="\n\n")


if __name__ == "__main__":
    app()
