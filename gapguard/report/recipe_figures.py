"""The figures of a recipe's page."""

import textwrap
from typing import Any

import numpy as np

from gapguard.report.figures import BLUE, GREEN, GREY, as_png, draw_gains, new_panels
from gapguard.report.recipe_text import describe
from gapguard.search.recipe_result import RecipeResult, Worth


def search_figure(result: RecipeResult) -> bytes:
    figure, [panel] = new_panels(size=(8.6, 1.2 + 0.25 * len(result.search)))
    for row, each in enumerate(result.search):
        panel.plot(each.f1_by_seed, [row] * len(each.f1_by_seed), "o", color=GREY, alpha=0.5, markersize=4)
        panel.plot(each.f1, row, "D", color=BLUE if row else GREEN)
    if result.worth.curve:
        panel.axvline(result.worth.curve[-1].f1, color="black", linestyle=":", label="real data alone")
        figure.legend(frameon=False, fontsize=9, loc="outside upper right")
    names = [textwrap.shorten(describe(each.recipe, result), 70, placeholder=" …") for each in result.search]
    panel.set_yticks(range(len(names)), names, parse_math=False)
    panel.set(xlabel="F1 on the real val split", ylim=(max(len(names), 1) - 0.4, -0.6))
    return as_png(figure)


def worth_figure(result: RecipeResult) -> bytes:
    figure, [*curves, effects] = new_panels(1 + bool(result.real_only), size=(4.3, 3.1))
    for curve in curves:
        _draw_curve(curve, result.worth)
    draw_gains(effects, [(each.name[-24:], each.delta or 0, each.interval or (0, 0)) for each in result.sources])
    effects.set(xlabel="F1 with the source, less F1 without")
    return as_png(figure)


def _draw_curve(curve: Any, worth: Worth) -> None:
    if worth.curve and worth.f1 is not None:
        images, f1 = np.array([(point.images, point.f1) for point in worth.curve]).T
        curve.plot(images, f1, "o-", color=BLUE, label="real data alone")
        curve.axhline(worth.f1, color=GREEN, linewidth=1, label="best with synthetic data")
        if worth.real_images and worth.interval:
            reached = images[-1] + worth.real_images
            curve.plot([images[-1], reached], [f1[-1], worth.f1], "--", color=BLUE)
            curve.hlines(worth.f1, *(images[-1] + worth.interval), color=GREEN, linewidth=6, alpha=0.3)
            curve.plot(reached, worth.f1, "D", color=GREEN)
        curve.legend(frameon=False, fontsize=9, loc="lower right")
        curve.set_xscale("log", base=2)
        curve.xaxis.set_major_formatter("{x:.0f}")
    curve.set(xlabel="Real training images", ylabel="F1 on the real val split")
