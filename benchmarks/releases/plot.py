"""Predicted against true change, for the gate and for the paper's rule."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.releases.scores import GATE, HARMFUL, HARMLESS, Results, spearman
from gapguard.report.figures import BLUE, GREY, RED

_AXES = {GATE: "the trial's smoothed change in RW val F1", "BCE trend": "change in latent BCE"}


def draw(families: Sequence[Results], path: Path) -> None:
    figure = Figure(figsize=(4 * max(len(families), 1.3), 6.8), layout="constrained")
    grid = figure.subplots(len(_AXES), len(families), squeeze=False, sharey="col")
    for panels, (name, label) in zip(grid, _AXES.items(), strict=True):
        for panel, family in zip(panels, families, strict=True):
            predicted = family.predictors[name]
            panel.axhspan(HARMFUL, HARMLESS, color=GREY, alpha=0.15, lw=0, label="neither harmful nor harmless")
            for rows, style in (
                (predicted.blocks, {"color": RED, "marker": "x", "label": "blocked"}),
                (~predicted.blocks, {"color": BLUE, "marker": "o", "label": "let through"}),
            ):
                panel.scatter(predicted.value[rows], family.truth[rows], s=26, **style)
            if name == GATE:
                panel.axline((0, 0), slope=1, color=GREY, lw=0.8, label="a perfect prediction")
            panel.set_title(
                f"{name} on {family.name}: Spearman {spearman(predicted.value, family.truth):.2f}", fontsize=10
            )
            panel.set_xlabel(label)
            panel.locator_params(nbins=5)
            panel.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("true change in RW test F1")
    columns = 2 * min(len(families), 2)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
