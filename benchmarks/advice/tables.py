"""The advice benchmark's records as tables."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from scipy.stats import spearmanr

from benchmarks.advice.trials import WRONG, Record
from benchmarks.harness import table

_SCORES = ("f1", "map50")


def tables(records: Sequence[Record]) -> Iterator[str]:
    for kind, shown in {"wrong": _wrong, "right": _right, "public": _exports, "stock": _exports}.items():
        if own := [each for each in records if each["job"][0] == kind]:
            yield from shown(own)


def _gain(record: Record, before: str, after: str, score: str = "f1") -> float:
    return record[after][score] - record[before][score]


def _wrong(records: Sequence[Record]) -> Iterator[str]:
    lost, regained = ([_gain(each, "wrong", after) for each in records] for after in ("right", "again"))
    factors, firsts = [WRONG[each["job"][1]][0] for each in records], [each["changes"][0][0] for each in records]
    yield table(
        ["Renderer", "Wrong", "Comes first", "F1 lost", "Predicted", "Regained"],
        (
            [each["job"][1], factor, first, f"{loss:.3f}", f"{each['predicted']:+.3f}", f"{gain:+.3f}"]
            for each, factor, first, loss, gain in zip(records, factors, firsts, lost, regained, strict=True)
        ),
    )
    right = sum(map(str.__eq__, factors, firsts))
    rho = spearmanr([each["predicted"] for each in records], regained).statistic
    yield (
        f"The wrong setting comes first in {right} of {len(records)}. Rendering again regains "
        f"{sum(regained) / sum(lost):.0%} of the lost F1. Predicted and real gains have a Spearman of {rho:.2f}."
    )


def _right(records: Sequence[Record]) -> Iterator[str]:
    yield f"With nothing wrong, it advises nothing in {sum(not each['advised'] for each in records)} of {len(records)}."


def _exports(records: Sequence[Record]) -> Iterator[str]:
    yield table(
        ["Source", "The export changes", "Predicted", "F1", "mAP50"],
        (
            [
                " ".join(each["job"][1:]),
                ", ".join(each["gain"]["factors"]) if each["gain"]["advised"] else "nothing",
                f"{each['gain']['delta']:+.3f}",
                *(f"{each['before'][score]:.3f} to {each['after'][score]:.3f}" for score in _SCORES),
            ]
            for each in records
        ),
    )
    f1, map50 = ([_gain(each, "before", "after", score) for each in records] for score in _SCORES)
    yield (
        f"On average, F1 changes by {fmean(f1):+.3f} and mAP50 by {fmean(map50):+.3f}; "
        f"at worst, by {min(f1):+.3f} and {min(map50):+.3f}."
    )
