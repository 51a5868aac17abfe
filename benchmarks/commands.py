"""Commands on the cars data, as a user waits for them."""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, cars, duration, empty_cache, fastest, gapguard, params, report, timed, times
from gapguard import api
from gapguard.augment.methods import METHODS
from gapguard.models.training import DEFAULT_BATCH
from gapguard.params import TrainParams

AUGMENTED_IMAGES = 1000


def startup() -> Iterator[Row]:
    [(seconds, _)] = fastest(lambda: gapguard("--help"), rounds=5)
    yield Row("`gapguard --help`", duration(seconds), target="400 ms")


def augment() -> Iterator[Row]:
    sources = cars() / "real", cars() / "synthetic/town1"
    for method in METHODS:
        if method != "mfda":
            with empty_cache() as scratch:
                seconds, _ = timed(partial(api.augment, method, *sources, count=AUGMENTED_IMAGES, out=scratch / "out"))
            yield Row(f"Augmenting, {method}", f"{AUGMENTED_IMAGES / seconds:.0f} images/s", target="100 images/s")


def gate() -> Iterator[Row]:
    """town3 on top of town1. The stock trainer's 90 epochs are worked out from its time for a step."""
    real, accepted, release = (cars() / part for part in ("real", "synthetic/town1", "synthetic/town3"))
    check = partial(gapguard, "check", "--json", "--real", real, "--baseline", accepted, "--release")

    with empty_cache():
        check(cars() / "synthetic/town4", "--no-trial")
        yield Row("`check --no-trial`, 299 new images", duration(check(release, "--no-trial").seconds), target="20 s")

    with empty_cache():
        cold = check(cars() / "synthetic/town4")  # another release, which leaves the baseline's side in the cache
        cached = check(release)
        stock = [params("train.engine=ultralytics", f"train.steps={steps}") for steps in (1, 10, 40)]
        _, short, long = (timed(partial(api.train, real, each, add=[accepted]))[0] for each in stock)
    result = json.loads(cached.stdout)
    sizes = [point["images"] for point in (result["latent_bce"]["trend"][0], result["latent_bce"]["trend"][-1])]
    retraining = (long - short) / (40 - 10) * TrainParams().epochs * sum(sizes) / DEFAULT_BATCH["ultralytics"]
    yield Row(f"`check`, nothing cached, {json.loads(cold.stdout)['trial']['seeds']} seeds", duration(cold.seconds))
    yield Row(
        f"`check`, baseline cached, {result['trial']['seeds']} seeds",
        duration(cached.seconds),
        f"retraining both sides, {duration(retraining)}",
        times(retraining / cached.seconds),
        "10×",
    )


if __name__ == "__main__":
    report(startup, augment, gate)
