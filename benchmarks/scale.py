"""`validate` and `check --no-trial` on 2,000 and 20,000 images, each from an empty cache."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Finished, Row, cars, duration, empty_cache, gapguard, report, times
from gapguard import api
from gapguard.data.dataset import Box
from gapguard.data.write import YoloWriter
from gapguard.features.views import View

COUNTS = (2_000, 20_000)
SIDE, CANVAS = 384, (320, 192)


def write_release(out: Path, numbers: range, seed: int = 0) -> None:
    """Distinct zoomed, shifted and tinted views of the CARLA frames, with their boxes."""
    frames = [frame for town in (2, 3, 4, 5) for frame in api.load_dataset(cars() / f"synthetic/town{town}").samples]
    writer = YoloWriter(out, ["car"])
    for position, frame in enumerate(frames):
        own = [number for number in numbers if number % len(frames) == position]
        pixels = frame.pixels() if own else np.empty(0)
        for number in own:
            view = View.numbered(frame, 1 + number // len(frames) + 1000 * seed, SIDE, CANVAS)
            boxes = [Box("car", tuple(box)) for box in view.objects()[1]]
            writer.add(f"frame_{number:06d}", view.render(pixels), boxes)


def growth(command: str, small: Finished, large: Finished, memory_target: str) -> Iterator[Row]:
    what, fewer = f"`{command}`, {COUNTS[1]:,} images", f"{COUNTS[0]:,}"
    ratio = times(large.seconds / small.seconds)
    yield Row(what, duration(large.seconds), f"{fewer}, {duration(small.seconds)}", ratio, "about 10×")
    yield Row("Its peak memory", f"{large.peak_gb:.2f} GB", f"{fewer}, {small.peak_gb:.2f} GB", target=memory_target)


def validate() -> Iterator[Row]:
    runs = []
    for count in COUNTS:
        with empty_cache() as scratch:
            write_release(scratch / "release", range(count))
            runs.append(gapguard("validate", scratch / "release", "--real", cars() / "real", "--json"))
            assert json.loads(runs[-1].stdout)["images"] == count
    yield from growth("validate", *runs, "2 GB")


def check() -> Iterator[Row]:
    command = ["check", "--no-trial", "--json", "--real", cars() / "real", "--baseline", cars() / "synthetic/town1"]
    runs = []
    for count in COUNTS:
        with empty_cache() as scratch:
            write_release(scratch / "release", range(count))
            runs.append(gapguard(*command, "--release", scratch / "release"))
            assert len(json.loads(runs[-1].stdout)["audit"]["images"]) == count
            if count == COUNTS[0]:
                write_release(scratch / "release", range(0, count, 100), seed=1)
                again = gapguard(*command, "--release", scratch / "release")
    yield from growth("check --no-trial", *runs, "3 GB")
    embedded = sum(int(number.replace(",", "")) for number in re.findall(r"Embedding ([\d,]+) new", again.stderr))
    changed = COUNTS[0] // 100
    yield Row(
        f"Again, with {changed} of {COUNTS[0]:,} images changed",
        duration(again.seconds),
        "",
        f"{embedded} embedded",
        f"{changed}",
    )


if __name__ == "__main__":
    report(validate, check)
