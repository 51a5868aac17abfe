"""What a pass has found so far, as JSON Lines: the settings, then one line for each finished job."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.releases.catalogue import BASELINE, FINE_TUNED
from gapguard.errors import UsageError
from gapguard.files import write_file
from gapguard.results import SCHEMA_VERSION, parse_stored, plain

Kind = Literal["truth", "fine-tune", "gate", "repair", "peers"]

FORMAT = 3
SHARES = (0.0, 0.1, 0.5)  # of real data in the draws
FINE_TUNE_SEEDS, MIN_TRUTH_SEEDS = 2, 1


class Job(NamedTuple):
    kind: Kind
    release: str
    share: float = SHARES[-1]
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

    @property
    def sound(self) -> list[str]:
        return [name for name in self.releases if name not in self.settings["broken"]]

    def wanted(self, truth_seeds: int, shares: Sequence[float]) -> list[Job]:
        """A broken release is bad whatever it does to F1, and is checked once."""
        jobs = []
        for share in shares:
            jobs += [Job("truth", name, share, seed) for seed in range(truth_seeds) for name in self.sound]
            # The baseline's noise is in every change, so it gets more seeds.
            jobs += [Job("truth", BASELINE, share, seed) for seed in range(truth_seeds + 2)]
            jobs += [Job("gate", name, share) for name in self.sound]
        jobs += [Job("peers", name) for name in self.sound]
        return jobs + [Job(kind, name) for kind in ("gate", "repair") for name in self.settings["broken"]]

    def fine_tunes(self, share: float) -> list[Job]:
        names = [BASELINE, *(name for name in FINE_TUNED if name in self.releases)]
        return [Job("fine-tune", name, share, seed) for seed in range(FINE_TUNE_SEEDS) for name in names]

    def lacking(self, share: float) -> list[Job]:
        """What the tables of that share cannot do without."""
        needed = (job for job in self.wanted(MIN_TRUTH_SEEDS, [share]) if job.release not in self.settings["broken"])
        return [job for job in needed if job not in self.found]

    def by_seed(self, kind: Kind, release: str, share: float, split: str = "test", score: str = "f1") -> np.ndarray:
        jobs = sorted(job for job in self.found if job[:3] == (kind, release, share))
        return np.array([self.found[job][score][split] for job in jobs])


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"
