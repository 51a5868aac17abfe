"""Predicted against true change, for the gate and for the paper's rule."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.releases.peers import TREND
from benchmarks.releases.results import HARMFUL, HARMLESS, TRIAL, Results
from benchmarks.releases.scores import regime, spearman
from gapguard.report.figures import BLUE, GREY, RED

_AXES = {TRIAL: "the trial's smoothed change in F1", TREND: "change in latent BCE"}


def draw(results: Sequence[Results], path: Path) -> None:
    """A column for each share of real data, with all families in it."""
    shares = sorted({each.share for each in results})
    figure = Figure(figsize=(4 * max(len(shares), 1.3), 6.8), layout="constrained")
    grid = figure.subplots(len(_AXES), len(shares), squeeze=False, sharey="col")
    for panels, (name, label) in zip(grid, _AXES.items(), strict=True):
        for panel, share in zip(panels, shares, strict=True):
            group = [each for each in results if each.share == share]
            predicted, truth, blocks = np.hstack([(each.predictors[name], each.truth, each.blocks) for each in group])
            panel.axhspan(HARMFUL, HARMLESS, color=GREY, alpha=0.15, lw=0, label="neither harmful nor harmless")
            panel.scatter(predicted[blocks > 0], truth[blocks > 0], 26, RED, marker="x", label="blocked by the gate")
            panel.scatter(predicted[blocks == 0], truth[blocks == 0], 26, BLUE, label="let through")
            if name == TRIAL:
                panel.axline((0, 0), slope=1, color=GREY, lw=0.8, label="a perfect prediction")
            mean = np.mean([spearman(each.predictors[name], each.truth) for each in group])
            panel.set_title(f"{name}, {regime(share)}: Spearman {mean:.2f}", fontsize=10)
            panel.set_xlabel(label)
            panel.locator_params(nbins=5)
            panel.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("true change in F1 on the real test split")
    columns = 2 * min(len(shares), 2)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
