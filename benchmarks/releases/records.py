"""What a pass has found so far, as JSON Lines: the settings, then one line for each finished job."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.releases.catalogue import BASELINE, FINE_TUNED
from gapguard.errors import UsageError
from gapguard.files import write_file
from gapguard.results import SCHEMA_VERSION, parse_stored, plain

Kind = Literal["truth", "fine-tune", "gate", "repair", "peers"]

FORMAT = 2


class Job(NamedTuple):
    kind: Kind
    release: str
    seed: int = 0


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        first, *lines = path.read_bytes().splitlines()
        self.settings = parse_stored(first, str(path))
        if self.settings.get("format") != FORMAT:
            raise UsageError(f"{path} is not in format {FORMAT}. Run the benchmark again, into another file.")
        self.found = {Job(*record["job"]): record for record in map(json.loads, lines)}

    @classmethod
    def resume(cls, path: Path, settings: dict[str, Any]) -> "Records":
        settings = plain({"schema_version": SCHEMA_VERSION, "format": FORMAT, **settings})
        if not path.exists():
            write_file(path, _line(settings))
        records = cls(path)
        if changed := [key for key, value in settings.items() if records.settings.get(key) != value]:
            raise UsageError(f"{path} was made with other {' and '.join(changed)}. Name another file.")
        return records

    @property
    def releases(self) -> list[str]:
        return self.settings["releases"]

    def add(self, job: Job, record: dict[str, Any]) -> None:
        self.found[job] = plain({"job": job, **record})
        write_file(self.path, "".join(map(_line, [self.settings, *self.found.values()])))

    def wanted(self, truth_seeds: int, fine_tune: bool) -> list[Job]:
        jobs = [Job("truth", name, seed) for seed in range(truth_seeds) for name in self.releases]
        # The baseline's noise is in every change, so it gets twice the seeds.
        jobs += [Job("truth", BASELINE, seed) for seed in range(2 * truth_seeds)]
        jobs += [Job(kind, name) for kind in ("gate", "peers") for name in self.releases]
        jobs += [Job("repair", name) for name in self.settings["broken"]]
        return jobs + [Job("fine-tune", name) for name in (BASELINE, *FINE_TUNED) if fine_tune]

    def lacking(self) -> list[Job]:
        """What the tables cannot do without."""
        return [job for job in self.wanted(2, False) if job.kind != "repair" and job not in self.found]

    def f1_by_seed(self, kind: Kind, release: str, split: str = "test") -> np.ndarray:
        jobs = sorted(job for job in self.found if job[:2] == (kind, release))
        return np.array([self.found[job]["f1"][split] for job in jobs])


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"
