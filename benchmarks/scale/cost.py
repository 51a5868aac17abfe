"""The time and memory of a check as a release grows, and where the time goes."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Finished, Row, duration, empty_cache, gapguard, times
from benchmarks.scale import peers, sets

SIZES = ((2000, ".jpg"), (20_000, ".jpg"), (100_000, ".jpg"), (2000, ".png"), (20_000, ".png"))

# The first that a stack matches.
_WORK = {
    "Importing the libraries": r"<module> \((?!<string>|gapguard/__main__)",
    "Reading, hashing and decoding": r"(decode|read_rgb) \(gapguard|read_frame [^;]*(;Path\.[^;]*)*$",
    "Networks": r"\((torch|timm|gapguard/training/engines)/",
    "Frame statistics": r"survey \(gapguard/data",
    "Reading labels, and the contract": r"gapguard/data/(load|contract|release_findings|crops)\.py",
    "The rest": "",
}


def cold_check(release: Path, *overrides: str, under: tuple[str, ...] = ()) -> Finished:
    with empty_cache():
        return gapguard("check", "--release", release, *sets.against_the_accepted(*overrides), under=under)


class Cost(NamedTuple):
    floor: float
    seconds: float
    peak_gb: float
    verdict: str
    trial: dict[str, Any]


def _cost(count: int, suffix: str, *overrides: str) -> Cost:
    release = sets.release(count, suffix)
    floor, check = peers.floor(peers.on_disk(release)), cold_check(peers.on_disk(release), *overrides)
    result = json.loads(check.stdout)
    assert result["sampled"]["of"] == count
    verdict = f"{result['verdict']}, {result['sampled']['images']:,} seen"
    return Cost(floor, check.seconds, check.peak_gb, verdict, result["trial"])


def cost_of(count: int, suffix: str = ".jpg", *overrides: str) -> Cost:
    return Cost(*sets.once(" ".join([f"{count}{suffix}", *overrides]), partial(_cost, count, suffix, *overrides)))


def _row(count: int, suffix: str, *overrides: str) -> Row:
    floor, seconds, peak, verdict, _ = cost_of(count, suffix, *overrides)
    what = ", ".join([f"{count:,} {suffix[1:].upper()} frames", *overrides])
    target = f"{duration(1.3 * floor + 120)}, 2 GB"
    return Row(what, f"{duration(seconds)}, {peak:.2f} GB", f"the floor, {duration(floor)}", verdict, target)


def sizes() -> Iterator[Row]:
    yield from (_row(*size) for size in SIZES)
    yield _row(*SIZES[0], "model.precision=auto")


def cleanvision() -> Iterator[Row]:
    def run(count: int, suffix: str) -> tuple[float, float]:
        return peers.cleanvision(peers.on_disk(sets.release(count, suffix)))[:2]

    for count, suffix in SIZES:
        ours = cost_of(count, suffix).seconds
        seconds, peak = sets.once(f"cleanvision {count}{suffix}", partial(run, count, suffix))
        peer = f"CleanVision, {duration(seconds)}, {peak:.2f} GB"
        yield Row(f"{count:,} {suffix[1:].upper()} frames", duration(ours), peer, times(seconds / ours))


def _shares() -> dict[str, float]:
    stacks, samples = sets.HOME / "stacks.txt", Counter[str]()
    sampler = ("py-spy", "record", "--rate", "10", "--format", "raw", "--output", str(stacks), "--")
    cold_check(sets.release(*SIZES[1]), under=sampler)
    for line in stacks.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        samples[next(work for work, pattern in _WORK.items() if re.search(pattern, stack))] += int(count)
    return {work: count / samples.total() for work, count in samples.most_common()}


def profile() -> Iterator[Row]:
    for work, share in sets.once("profile", _shares).items():
        yield Row(f"{work}, at {SIZES[1][0]:,} frames", f"{share:.0%} of the busy threads' time")
