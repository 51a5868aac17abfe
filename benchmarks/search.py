"""How long `recipe` takes over three sources, beside the pooled training that it improves on."""

from collections.abc import Iterator

from benchmarks.harness import POOLED, Row, cars, duration, empty_cache, gapguard, report, times


def recipe() -> Iterator[Row]:
    towns = [cars() / "synthetic" / name for name in ("town2", "town3", "town5")]

    def run(command: str, option: str, *more: str) -> float:
        sources = (word for town in towns for word in (option, town))
        return gapguard(command, "--real", cars() / "real", *sources, *more).seconds

    with empty_cache():
        search = run("recipe", "--synthetic", "--set", "train.engine=light")
        again = run("recipe", "--synthetic", "--set", "train.engine=light")
        confirmed = run("recipe", "--synthetic")
    with empty_cache():
        pooled = run("train", "--add", "--no-compare", *(word for each in POOLED for word in ("--set", each)))
    beside = f"one `train`, {duration(pooled)}"
    yield Row("The search, confirmed on `light`", duration(search), beside, times(search / pooled), "300 s")
    yield Row("The same again", duration(again))
    yield Row("Then confirming on `cached`", duration(confirmed), beside, times(confirmed / pooled))


if __name__ == "__main__":
    report(recipe)
