"""The words and tables of a recipe, for the terminal and the page alike."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from gapguard.report.text import describe_model, figure
from gapguard.search.recipe_result import Gain, RecipeResult, Shortfall, SourceEffect
from gapguard.search.recipe_summary import describe_gain
from gapguard.training.mixture import Mixture

SEE_ADVISE = "`gapguard advise` says what to change in the renderer, and what to render next."


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def describe(mixture: Mixture, result: RecipeResult) -> str:
    return mixture.describe([each.name for each in result.sources])


def advice(result: RecipeResult) -> str:
    return f"Train with {describe(result.best.recipe, result)}. In params.yaml, under gapguard.train, set:"


def params_lines(mixture: Mixture) -> list[str]:
    """As JSON, which is YAML too, and quotes any name."""
    return [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in vars(mixture).items()]


def method(result: RecipeResult) -> str:
    if result.best.f1 is None:
        return f"A head learnt from each source, and was scored on a quarter of it; {describe_model(result.model)}."
    both = "" if result.real_only else "Here, val is all labelled real data but the test split. "
    return (
        f"{both}The val split chose the recipe, which flatters it there; the test split did not. Intervals are 95%, "
        f"over {result.seeds} fresh seeds of the {result.engine} engine; {describe_model(result.model)}."
    )


def _gain(gain: Gain | None) -> str:
    return describe_gain(gain) if gain else "–"


def confirmed_table(result: RecipeResult) -> Table:
    names = (
        ("Real data alone", "Best with synthetic data") if result.real_only else ("All sources alike", "Best weights")
    )
    rows: list[list[str]] = []
    for name, each in zip(names, (result.real_only or result.all_alike, result.challenger), strict=True):
        if each:
            gain, test_gain = map(_gain, (each.gain, each.test_gain)) if rows else ("", "")
            rows.append([name, figure(each.f1, ".3f"), gain, figure(each.test_f1, ".3f"), test_gain])
    return Table(["Recipe", "F1, real val", "Gain", "F1, real test", "Gain"], rows)


def source_table(result: RecipeResult) -> Table:
    rows = [
        [
            each.name,
            f"{each.images:,}",
            f"{each.weight:g}",
            _gain(Gain(each.delta or 0, each.interval) if each.interval else None),
            _effect(each),
        ]
        for each in result.sources
    ]
    return Table(["Source", "Images", "Weight", "F1 with it, less F1 without", "Effect"], rows)


def _effect(source: SourceEffect) -> str:
    if not source.learnable:
        return "its labels cannot be learnt: run gapguard audit"
    if source.interval is None:
        return "not measured"
    return "helps" if source.interval[0] > 0 else "hurts" if source.interval[1] < 0 else "within the noise"


def render_table(shortfalls: Sequence[Shortfall]) -> Table:
    rows = [
        [
            f"{rank}. {each.description}",
            f"{each.missed:.0f} of {each.objects:,}",
            f"{each.real_share:.0%}",
            f"{each.synthetic_share:.0%}",
        ]
        for rank, each in enumerate(shortfalls, 1)
    ]
    return Table(["Objects", "Missed in real val", "Share of real val", "Share of synthetic"], rows)
