"""The recipe benchmark's tables, from its records."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from benchmarks.harness import table
from gapguard.training.mixture import Mixture

Record = dict[str, Any]


def _worth(record: Record) -> str:
    images, interval = record["worth"]
    return "cannot tell" if images is None else f"{images} ({interval[0]} to {interval[1]})"


def _mix(records: Sequence[Record]) -> str:
    rows = [
        [
            f"{each['job'][1]}, {each['real_images']}",
            *(f"{f1:.3f}" for f1 in (each["real_only"], each["pooled"], each["best"]["test_f1"])),
            Mixture(**each["best"]["recipe"]).describe(each["sources"]),
            _worth(each) if each["best"]["gain"]["delta"] else "nothing",
        ]
        for each in records
    ]
    worst = min(each["best"]["test_f1"] - max(each["real_only"], each["pooled"]) for each in records)
    mean = fmean(each["best"]["test_f1"] - each["pooled"] for each in records)
    headings = ["Family, real images", "Real alone", "Pooled", "Recipe", "It chose", "Worth"]
    figures = (
        f"At worst, the recipe is {worst:+.3f} from the better of the two. It beats pooling by {mean:.3f} on average."
    )
    return f"{table(headings, rows)}\n\n{figures.replace('-0', '−0')}"


def _default(records: Sequence[Record]) -> str:
    gains = [each["default"] - each["real_only"] for each in records]
    rows = [
        [
            f"{each['job'][1]}, {each['real_images']}",
            f"{each['real_only']:.3f}",
            f"{each['default']:.3f}",
            f"{gain:+.3f}",
        ]
        for each, gain in zip(records, gains, strict=True)
    ]
    figures = f"The default is {fmean(gains):+.3f} from real data alone on average, and {min(gains):+.3f} at worst."
    shown = table(["Family, real images", "Real alone", "The default", "Gain"], rows)
    return f"{shown}\n\n{figures.replace('-0', '−0')}"


def _scrambled(records: Sequence[Record]) -> str:
    dropped, sound = (sum(each[key] for each in records) for key in ("sound_dropped", "sound"))
    caught = sum(not each["weighted"] for each in records)
    return (
        f"Scrambled labels got no weight in {caught} of {len(records)} cases. "
        f"Of {sound} sound sources beside them, {dropped} were taken for such."
    )


def _held_back(records: Sequence[Record]) -> str:
    rows = [[f"{each['job'][1]}, {each['real_images']}", str(each["held_back"]), _worth(each)] for each in records]
    close = sum(0.5 <= (each["worth"][0] or 0) / each["held_back"] <= 2 for each in records)
    shown = table(["Family, real images", "Held back", "Valued at"], rows)
    return f"{shown}\n\n{close} of {len(records)} are within a factor of two."


def _left_out(records: Sequence[Record]) -> str:
    rows = [
        [
            each["job"][1],
            f"{each['listed'][0]['share']:.0%}" if each["listed"] else "none listed",
            *(f"{each[added] - each['before']:+.3f}" for added in ("wanted", "other")),
        ]
        for each in records
    ]
    return table(["Left out", "Its share of the first group", "Gain from rendering it", "From other renders"], rows)


def tables(records: Sequence[Record]) -> list[str]:
    views = {"default": _default, "mix": _mix, "scrambled": _scrambled, "held_back": _held_back, "left_out": _left_out}
    by_kind = {kind: [each for each in records if each["job"][0] == kind] for kind in views}
    return [views[kind](own) for kind, own in by_kind.items() if own]
