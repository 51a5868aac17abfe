"""A data version's stored results in a few sentences: the measures that say something, and what they say."""

from collections.abc import Iterator, Mapping
from typing import Any

from gapguard.data.findings import name_some
from gapguard.gap.result import NOTABLE_DRIFT
from gapguard.gate.trial_result import MIN_F1
from gapguard.report.trial_text import TRANSFER

Stored = Mapping[str, Any]

_DRIFTS = {
    "size": "size",
    "aspect": "shape",
    "x": "place across",
    "y": "place down",
    "count": "number",
    "class": "class",
}


def reading(results: Mapping[str, Stored]) -> Iterator[str]:
    train, alone = results["train"], results["train_real"]["f1"]
    if train["f1"] is None:
        yield "F1 was not measured, since the real data has no labelled val or test split."
    else:
        against = "" if alone is None else f", against {alone:.3f} for real data alone"
        yield f"F1 on the real {train['scored_on']} split is {train['f1']:.3f}{against}."
    yield from _transfer(results["predictions"])
    yield from _likeness(results["measure"]["cross"] or {})
    yield "Latent BCE says nothing by itself; `gapguard history` shows it, and these figures, over the releases."


def _transfer(metrics: Stored) -> Iterator[str]:
    if (whole := metrics.get("transfer")) is None:
        return
    yield f"{TRANSFER} is {whole:.3f}" + (": too low to tell one release from the next." if whole < MIN_F1 else ".")
    sources = {key.removeprefix("transfer/"): f1 for key, f1 in metrics.items() if key.startswith("transfer/")}
    if sources:
        ranked = sorted(sources, key=lambda name: -sources[name])
        yield f"By source: {name_some((f'{name} {sources[name]:.3f}' for name in ranked), 8)}."


def _likeness(cross: Stored) -> Iterator[str]:
    if (coverage := cross.get("latent", {}).get("coverage", {}).get("mean")) is not None:
        yield f"{coverage:.0%} of the real images have a synthetic image near them in latent space."
    drifts = {word: cross.get("labels", {}).get(f"box_{name}_drift", {}).get("mean") for name, word in _DRIFTS.items()}
    notable = [f"{word} ({drift:.2f})" for word, drift in drifts.items() if drift and drift >= NOTABLE_DRIFT]
    if notable:
        yield f"Synthetic boxes differ from real ones in {', '.join(notable)}, where 0 is alike and 1 has no overlap."
        yield "`gapguard advise` tests whether that matters."
    elif any(drift is not None for drift in drifts.values()):
        yield "Synthetic boxes are much like real ones in size, shape, place, number and class."
