"""What a pass has found so far, as JSON Lines: the settings, then one line for each finished job."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gapguard.errors import UsageError
from gapguard.files import write_file
from gapguard.params import Params
from gapguard.results import SCHEMA_VERSION, parse_stored, plain
from gapguard.scoring.matching import Matches

Kind = Literal["measures", "truth", "trial", "stock"]

_MIN_CONFIDENCE = 0.05
_BITS = 2 ** np.arange(10)  # one for each IoU threshold


class Job(NamedTuple):
    kind: Kind
    release: str
    seed: int = 0


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        first, *lines = path.read_bytes().splitlines()
        self.settings = parse_stored(first, str(path))
        self.found = {Job(*record["job"]): record for record in map(json.loads, lines)}

    @classmethod
    def resume(cls, path: Path, settings: dict[str, Any]) -> "Records":
        settings = plain({"schema_version": SCHEMA_VERSION, **settings})
        if not path.exists():
            write_file(path, _line(settings))
        records = cls(path)
        stored = records.settings["parameters"]  # older records lack the keys that came later
        known = records.settings | {"parameters": {name: _with_new_keys(name, stored[name]) for name in stored}}
        if changed := [key for key, value in settings.items() if known.get(key) != value]:
            raise UsageError(f"{path} was made with other {' and '.join(changed)}. Name another file.")
        return records

    def add(self, job: Job, record: dict[str, Any]) -> None:
        self.found[job] = plain({"job": job, **record})
        write_file(self.path, "".join(map(_line, [self.settings, *self.found.values()])))

    def seeds(self, kind: Kind, release: str) -> int:
        """How many there are without a gap."""
        return next(seed for seed in range(len(self.found) + 1) if Job(kind, release, seed) not in self.found)

    def matches(self, job: Job, split: str) -> Matches:
        image, label, thousandths, hit, ignored = np.array(self.found[job][split], int)
        hit, ignored = (bits[:, None] & _BITS > 0 for bits in (hit, ignored))
        return Matches(image, label, thousandths / 1000, hit, ignored, np.array(self.settings["objects"][split]))


def _with_new_keys(section: str, stored: dict[str, Any]) -> dict[str, Any]:
    return plain(getattr(Params(), section).model_dump()) | stored


def packed(matches: Matches) -> np.ndarray:
    """Each detection's confidence and whether it found an object. Neither pixels nor boxes are kept."""
    thousandths = np.floor(matches.confidence * 1000)
    columns = matches.image, matches.label, thousandths, matches.hit @ _BITS, matches.ignored @ _BITS
    return np.array(columns, int)[:, matches.confidence >= _MIN_CONFIDENCE]


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"
