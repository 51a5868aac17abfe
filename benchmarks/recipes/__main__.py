"""How good `recipe` is: run what FILE lacks, and print its tables. docs/recipe.md has the method."""

import argparse
import json
from pathlib import Path

from benchmarks.recipes import trials
from benchmarks.recipes.tables import tables
from gapguard.demo.ships import KINDS
from gapguard.files import write_file
from gapguard.results import SCHEMA_VERSION, parse_stored, plain

JOBS = [
    *(
        (kind, family, images)
        for kind in ("mix", "scrambled", "held_back")
        for family in trials.FAMILIES
        for images in (10, None)
    ),
    *(("left_out", kind, 1) for kind in KINDS),
    *(("default", family, images) for family in trials.FAMILIES for images in (10, None)),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recipes", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", choices=sorted({job[0] for job in JOBS}))
    arguments = parser.parse_args()
    path, settings = arguments.file, [*trials.SETTINGS, *arguments.set]
    records = [parse_stored(line, str(path)) for line in path.read_bytes().splitlines()] if path.exists() else []
    if any(each["settings"] != settings for each in records):
        parser.error(f"{path} was made with other settings. Name another file.")
    for kind, *case in JOBS:
        if arguments.only in (None, kind) and [kind, *case] not in (each["job"] for each in records):
            found = getattr(trials, kind)(*case, settings)
            records.append(
                plain({"schema_version": SCHEMA_VERSION, "job": [kind, *case], "settings": settings, **found})
            )
            write_file(path, "".join(f"{json.dumps(each)}\n" for each in records))
    print(*tables(records), sep="\n\n")


if __name__ == "__main__":
    main()
