"""Commands on the cars data, as a user waits for them."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, cars, duration, empty_cache, fastest, gapguard, report, timed
from gapguard import api
from gapguard.augment.methods import METHODS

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


if __name__ == "__main__":
    report(startup, augment)
