"""The sets that the scale benchmarks share, and their finished steps. Both are kept, so that a stopped run goes on."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.harness import cars
from benchmarks.scale.frames import write_real, write_synthetic
from gapguard import api
from gapguard.cache import cache_home, code_digest
from gapguard.data.scale import fitting_scale
from gapguard.files import write_file
from gapguard.project.survey import box_samples

HOME = cache_home() / "scale"
ACCEPTED = 2000

_APART = 10**6  # frames, between the numbers of two sets


def real() -> Path:
    return write_real(HOME / "real", cars() / "real")


def accepted() -> Path:
    return write_synthetic(HOME / "accepted", _towns(1, 2), range(_APART, _APART + ACCEPTED))


def release(count: int, suffix: str = ".jpg", number: int = 0) -> Path:
    """Releases with other numbers share no frame."""
    first = 2 * number * _APART
    return write_synthetic(HOME / f"{count}-{number}{suffix}", _towns(3, 4, 5), range(first, first + count), suffix)


def _towns(*numbers: int) -> list[Path]:
    return [cars() / f"synthetic/town{number}" for number in numbers]


@cache
def settings() -> list[str]:
    """What `init` chooses for these frames."""
    scale = fitting_scale(*box_samples(api.load_dataset(real(), real=True), api.load_dataset(accepted())).values())
    return [f"model.imgsz={scale.imgsz}", f"model.window={scale.window}", "model.precision=fp32"]


def against_the_accepted(*overrides: str) -> list[object]:
    options = (word for each in (*settings(), *overrides) for word in ("--set", each))
    return ["--real", real(), "--baseline", accepted(), "--json", *options]


def once(name: str, step: Callable[[], Any]) -> Any:
    """Its result as JSON. It runs again when gapguard's code has changed."""
    path = HOME / "steps" / code_digest()[:12] / f"{name}.json"
    if not path.exists():
        write_file(path, json.dumps(step()))
    return json.loads(path.read_bytes())
