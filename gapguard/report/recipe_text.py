"""The words and tables of a recipe, for the terminal and the page alike."""

import json
from typing import NamedTuple

from gapguard.report.text import describe_model, figure, span
from gapguard.search.recipe_result import Gain, RecipeResult, SourceEffect
from gapguard.training.mixture import Mixture

NOTHING_TO_RENDER = "Nothing to render next: VW has its share of every kind of RW val object that is often missed."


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
    return (
        f"RW val chose the recipe, which flatters it there; RW test did not. Intervals are 95%, over {result.seeds} "
        f"fresh seeds of the {result.engine} engine; {describe_model(result.model)}."
    )


def _gain(gain: Gain | None) -> str:
    return f"{gain.delta:+.3f} ({span(gain.interval)})" if gain else "–"


def confirmed_table(result: RecipeResult) -> Table:
    alone, mixed = result.real_only, result.challenger
    rows = [["RW alone", figure(alone.f1, ".3f"), "", figure(alone.test_f1, ".3f"), ""]]
    if mixed:
        rows.append(
            ["Best with VW", f"{mixed.f1:.3f}", _gain(mixed.gain), figure(mixed.test_f1, ".3f"), _gain(mixed.test_gain)]
        )
    return Table(["Recipe", "F1, RW val", "Gain", "F1, RW test", "Gain"], rows)


def source_table(result: RecipeResult) -> Table:
    rows = [
        [
            each.name,
            f"{each.images:,}",
            f"{each.weight:g}",
            _gain(Gain(each.delta, each.interval)),
            _effect(each),
        ]
        for each in result.sources
    ]
    return Table(["Source", "Images", "Weight", "F1 with it, less F1 without", "Effect"], rows)


def _effect(source: SourceEffect) -> str:
    if not source.learnable:
        return "its labels cannot be learnt: run gapguard audit"
    return "helps" if source.interval[0] > 0 else "hurts" if source.interval[1] < 0 else "within the noise"


def render_table(result: RecipeResult) -> Table:
    rows = [
        [
            f"{rank}. {each.description}",
            f"{each.missed:.0f} of {each.objects:,}",
            f"{each.real_share:.0%}",
            f"{each.synthetic_share:.0%}",
        ]
        for rank, each in enumerate(result.render_next, 1)
    ]
    return Table(["Objects", "Missed in RW val", "Share of RW val", "Share of VW"], rows)
