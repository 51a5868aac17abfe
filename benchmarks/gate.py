"""The gate on cars, with town1 as the baseline: its time, and its verdict on town3, clean and with broken labels."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Finished, Row, cars, duration, empty_cache, gapguard, params, report, timed, times
from benchmarks.releases.faults import moved
from gapguard import api
from gapguard.data.write import YoloWriter
from gapguard.params import TrainParams
from gapguard.training.engines.ultralytics import UltralyticsEngine

NO_AUDIT = "import gapguard.gate.check as gate; gate.audit_labels = lambda *_: None"
RELABELLINGS = {
    "saved again": list,  # new bytes, so nothing of its side is cached
    "boxes shifted by half": lambda boxes: [moved(box, shift=0.5) for box in boxes],
    "boxes 1.8 times too large": lambda boxes: [moved(box, scale=1.8) for box in boxes],
    "labels emptied": lambda _: [],
}


def write_town3(out: Path, name: str) -> Path:
    writer = YoloWriter(out, ["car"])
    for sample in api.load_dataset(cars() / "synthetic/town3").samples:
        writer.add(Path(sample.name).stem, sample.pixels(), RELABELLINGS[name](sample.boxes))
    return out


def check(release: Path, *options: str, first: str = "") -> Finished:
    folders = "--real", cars() / "real", "--baseline", cars() / "synthetic/town1", "--release", release
    return gapguard("check", "--json", *folders, *options, first=first)


def verdict(finished: Finished) -> str:
    result = json.loads(finished.stdout)
    words = [result["verdict"]]
    if trial := result["trial"]:
        low, high = trial["interval"]
        words.append(f"F1 {trial['delta']:+.3f} ({low:+.3f} to {high:+.3f}), {trial['seeds']} seeds")
    words += [f"{each['kind']} in {each['share']:.0%}" for each in (result["audit"] or {}).get("faults", [])]
    return "; ".join(words)


def retraining_seconds() -> float:
    """The stock trainer's 90 epochs on both sides, worked out from its time for a step."""
    real, accepted, release = (
        api.load_dataset(cars() / part) for part in ("real", "synthetic/town1", "synthetic/town3")
    )
    stock = [params("train.engine=ultralytics", f"train.steps={steps}") for steps in (1, 5, 45)]
    _, short, long = (timed(partial(api.train, real, each, add=[accepted]))[0] for each in stock)
    images = 2 * (len(real.split("train")) + len(accepted)) + len(release)
    return (long - short) / (45 - 5) * TrainParams().epochs * images / UltralyticsEngine.default_batch


def without_trial() -> Iterator[Row]:
    runs = []
    for first in (NO_AUDIT, ""):
        with empty_cache():
            check(cars() / "synthetic/town4", "--no-trial", first=first)
            runs.append(check(cars() / "synthetic/town3", "--no-trial", first=first))
    without, finished = runs
    peer = f"without the audit, {duration(without.seconds)}: {duration(finished.seconds - without.seconds)} more"
    yield Row("town3, `--no-trial`", duration(finished.seconds), peer, verdict(finished), "20 s more")


def with_trial() -> Iterator[Row]:
    with empty_cache() as scratch:
        retraining = retraining_seconds()
        cold = check(cars() / "synthetic/town3")
        yield Row("town3, baseline not cached", duration(cold.seconds), "", verdict(cold), "not blocked")
        for name, relabel in RELABELLINGS.items():
            finished = check(write_town3(scratch / name, name))
            peer = f"retraining, {duration(retraining)}: {times(retraining / finished.seconds)}"
            target = "not blocked, 10×" if relabel is list else "blocked"
            yield Row(f"town3, {name}", duration(finished.seconds), peer, verdict(finished), target)


if __name__ == "__main__":
    report(without_trial, with_trial)
