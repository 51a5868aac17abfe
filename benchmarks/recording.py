"""Jobs that each give one record. A file keeps them, so that a stopped run goes on."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from gapguard.files import write_file
from gapguard.results import SCHEMA_VERSION, parse_stored, plain


def recorded(trials: ModuleType, jobs: Sequence[Sequence[Any]], description: str) -> list[dict[str, Any]]:
    """A job is the name of a function in `trials`, and its arguments."""
    parser = argparse.ArgumentParser(
        prog=f"python -m {trials.__package__}", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", choices=sorted({job[0] for job in jobs}))
    arguments = parser.parse_args()
    path, settings = arguments.file, [*trials.SETTINGS, *arguments.set]
    records = [parse_stored(line, str(path)) for line in path.read_bytes().splitlines()] if path.exists() else []
    if any(each["settings"] != settings for each in records):
        parser.error(f"{path} was made with other settings. Name another file.")
    for kind, *case in jobs:
        if arguments.only in (None, kind) and [kind, *case] not in (each["job"] for each in records):
            found = getattr(trials, kind)(*case, settings)
            records.append(
                plain({"schema_version": SCHEMA_VERSION, "job": [kind, *case], "settings": settings, **found})
            )
            write_file(path, "".join(f"{json.dumps(each)}\n" for each in records))
    return records
