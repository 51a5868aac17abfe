"""The time of a check on cars, with town1 as the baseline and the 299 images of town3 as the release."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Finished, Row, cars, duration, empty_cache, gapguard, params, report, timed, times
from gapguard import api
from gapguard.params import TrainParams
from gapguard.training.engines.ultralytics import UltralyticsEngine

NO_AUDIT = "import gapguard.gate.check as gate; gate.audit_labels = lambda *_: None"
IMPORTS = "import great_expectations, matplotlib.figure, mlflow, timm, torchvision, gapguard.gate.check"


def check(town: str, *options: str, first: str = "") -> Finished:
    towns = cars() / "synthetic"
    folders = "--real", cars() / "real", "--baseline", towns / "town1", "--release", towns / town
    return gapguard("check", "--json", *folders, *options, first=first)


def verdict(finished: Finished) -> str:
    result = json.loads(finished.stdout)
    seeds = f"{result['trial']['seeds']} seeds" if result["trial"] else None
    return ", ".join(filter(None, [result["verdict"], result["cause"], seeds]))


def retraining_seconds() -> float:
    """The stock trainer's 90 epochs on both sides, worked out from its time for a step."""
    real, accepted, release = (
        api.load_dataset(cars() / part) for part in ("real", "synthetic/town1", "synthetic/town3")
    )
    stock = [params("train.engine=ultralytics", f"train.steps={steps}") for steps in (1, 5, 45)]
    _, short, long = (timed(partial(api.train, real, each, add=[accepted], compare=False))[0] for each in stock)
    images = 2 * (len(real.split("train")) + len(accepted)) + len(release)
    return (long - short) / (45 - 5) * TrainParams().epochs * images / UltralyticsEngine.default_batch


def check_after(cache: Path, *options: str, first: str = "") -> Finished:
    """From a copy of that cache, so that the release is new to each run."""
    with empty_cache():
        shutil.copytree(cache, os.environ["GAPGUARD_CACHE_DIR"])
        return check("town3", *options, first=first)


def new_images() -> Iterator[Row]:
    with empty_cache():
        retraining = retraining_seconds()

    def row(what: str, finished: Finished, target: str) -> Row:
        peer = f"retraining, {duration(retraining)}: {times(retraining / finished.seconds)}"
        return Row(what, duration(finished.seconds), peer, verdict(finished), target)

    with empty_cache():
        yield row("Nothing cached", check("town3"), "15×")
    with empty_cache():
        check("town4")
        cache = Path(os.environ["GAPGUARD_CACHE_DIR"])
        yield row("Only the baseline cached", check_after(cache), "30×")
        untried, unaudited = (check_after(cache, "--no-trial", first=first) for first in ("", NO_AUDIT))
    peer = f"without the audit, {duration(unaudited.seconds)}: {duration(untried.seconds - unaudited.seconds)} more"
    yield Row("The same with `--no-trial`", duration(untried.seconds), peer, verdict(untried), "20 s more")
    yield Row("Importing the libraries", duration(gapguard("--version", first=IMPORTS).seconds))


if __name__ == "__main__":
    report(new_images)
