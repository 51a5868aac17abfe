"""The time that `advise` takes, for a mixed team, which has the most to try."""

from collections.abc import Iterator

from benchmarks.advice.trials import scratch
from benchmarks.harness import Row, duration, empty_cache, gapguard
from benchmarks.releases.families import folders_of
from benchmarks.scale import sets

_FRAMES = 100_000
_KILLED = "import os, threading; threading.Timer(120, os._exit, [1]).start()"


def advice() -> Iterator[Row]:
    options = [word for each in sets.settings() for word in ("--set", each)]
    large = ["--real", sets.real(), "--synthetic", sets.release(_FRAMES), *options]
    with empty_cache():
        run = gapguard("advise", *large, "--report", "page")
    yield Row(f"{_FRAMES:,} frames, in windows", f"{duration(run.seconds)}, {run.peak_gb:.2f} GB", target="300 s")

    real, renders, *_ = folders_of("ships", scratch())
    square = ["--real", real, "--synthetic", renders, "--set", "model.precision=fp32", "--report", "page"]
    with empty_cache():
        killed, resumed = gapguard("advise", *square, first=_KILLED), gapguard("advise", *square)
    assert not killed.stdout
    parts = f"{duration(killed.seconds)}, and {duration(resumed.seconds)} more"
    yield Row("Ships at 192 px, killed and run again", parts, target="300 s")
