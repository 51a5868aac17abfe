"""Timing, and the table that every benchmark prints."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from gapguard.params import Params, parse_params
from gapguard.process import cores

NETWORK = "timm/resnet18.a1_in1k"
PINNED = (f"model.backbone={NETWORK}", f"measures.network={NETWORK}")
POOLED = ("train.real_share=null", "train.real_finish=0")

# A process starts with its parent's peak, so a small one stands between.
_WITH_ITS_PEAK = """import pathlib, resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(code)"""


class Row(NamedTuple):
    what: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""


class Finished(NamedTuple):
    seconds: float
    peak_gb: float
    stdout: str
    stderr: str


def params(*overrides: str) -> Params:
    return parse_params(b"", "the benchmark", [*PINNED, *overrides])


def cars() -> Path:
    if not os.environ.get("GAPGUARD_TEST_DATA"):
        sys.exit("Set GAPGUARD_TEST_DATA to the folder of public datasets. CONTRIBUTING.md says what it holds.")
    return Path(os.environ["GAPGUARD_TEST_DATA"], "cars").resolve()


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def fastest(*functions: Callable[[], Any], rounds: int = 3) -> list[tuple[float, Any]]:
    """Each function's best time and its result. They take turns, so that a slow spell hits them all."""
    runs = [[timed(function) for function in functions] for _ in range(rounds)]
    return [min(column, key=lambda run: run[0]) for column in zip(*runs, strict=True)]


@contextmanager
def empty_cache() -> Iterator[Path]:
    """Yields a scratch folder, which also holds the cache."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, GAPGUARD_CACHE_DIR=f"{folder}/cache"):
        yield Path(folder)


def gapguard(*arguments: object, first: str = "", cwd: Path | None = None, under: Sequence[str] = ()) -> Finished:
    """Run a command as a user does, start-up included. `first` is Python to run before it."""
    settings = [word for each in PINNED for word in ("--set", each)] if len(arguments) > 1 else []
    return finished(*under, sys.executable, "-c", f"{first}\nimport gapguard.__main__", *arguments, *settings, cwd=cwd)


def finished(*command: object, cwd: Path | None = None, codes: Sequence[int] = (0, 1)) -> Finished:
    """The peak is that of its largest process."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        peak, started = Path(folder, "peak"), time.perf_counter()
        words = [sys.executable, "-c", _WITH_ITS_PEAK, *map(str, (peak, *command))]
        done = subprocess.run(words, cwd=cwd or folder, capture_output=True, text=True, env=os.environ | {"PATH": path})
        if done.returncode not in codes:
            sys.exit(done.stderr)
        peak_gb = int(peak.read_text()) * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Finished(time.perf_counter() - started, peak_gb, done.stdout, done.stderr)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:,.{1 if seconds < 100 else 0}f} s"


def times(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio < 100 else 0}f}×"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return re.sub(r"-(?=\d\.\d)", "−", "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]))


def report(*benchmarks: Callable[[], Iterable[Row]]) -> None:
    """Print a Markdown table of the benchmarks that the command line names, or of all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"There is no benchmark '{unknown.pop()}'. Choose from {', '.join(by_name)}.")
    print(f"{platform.machine()}, {cores()} cores, Python {platform.python_version()}\n")
    print("| What | gapguard | Beside | Result | Target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or by_name:
        for row in by_name[name]():
            print(f"| {' | '.join(row)} |", flush=True)
