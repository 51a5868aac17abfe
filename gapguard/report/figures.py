"""Figures, as PNG bytes. They use no pyplot and no global style, since gapguard may be a guest in a notebook."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gapguard.report.trial_text import scored_on

if TYPE_CHECKING:
    from gapguard.gap.trend import Trend
    from gapguard.gate.trial_result import Trial
    from gapguard.report.history_result import History
    from gapguard.search.ranking import Row, StudyResult

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#B8A800",
)
GREY = "#7a7f87"

_STORED_AS = {"RW train": "real train", "RW test": "real test", "VW": "synthetic"}
_SETS = {
    "real": (BLUE, "o"),
    "real train": (BLUE, "o"),
    "real test": ("black", "x"),
    "synthetic": (GREY, "o"),
    "accepted synthetic": (GREY, "o"),
    "removed": (PINK, "x"),
}
_METHODS = {
    "rw-on-vw": ORANGE,
    "vw-on-rw": BLUE,
    "noise-on-vw": YELLOW,
    "noise-on-rw": SKY,
    "mixup": GREEN,
    "noise": RED,
    "mfda": PINK,
}
_VERDICTS = {"pass": GREEN, "warn": ORANGE, "waived": ORANGE, "block": RED}

Points = Mapping[str, Any]


def new_panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (4.6, 3.3)) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.ticklabel_format(useOffset=False)
        panel.tick_params(labelsize=9)
    return figure, panels


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def draw_gains(panel: Any, gains: Sequence[tuple[str, float, tuple[float, float]]]) -> None:
    """Each is a name, a change and its interval."""
    for row, (_, delta, (low, high)) in enumerate(gains):
        colour = GREEN if low > 0 else RED if high < 0 else GREY
        panel.hlines(row, low, high, color=colour, linewidth=6, alpha=0.3)
        panel.plot(delta, row, "D", color=colour)
    panel.axvline(0, color="black", linewidth=0.6)
    panel.set_yticks(range(len(gains)), [name for name, _, _ in gains], parse_math=False)
    panel.set(ylim=(max(len(gains), 1) - 0.4, -0.6))


def trend_figure(trend: Trend) -> bytes:
    figure, [panel] = new_panels()
    shares = [100 * point.share for point in trend.trend]
    colour = RED if trend.flagged else BLUE
    panel.plot(shares, [point.bce for point in trend.trend], "o-", color=colour, label="with the release")
    if trend.excess_delta is not None:
        panel.plot(
            shares,
            [point.expected for point in trend.trend],
            "--",
            color=GREY,
            label="with accepted synthetic data instead",
        )
    panel.vlines(100, *(trend.baseline + end for end in trend.interval), color=colour, linewidth=6, alpha=0.3)
    panel.axhline(trend.baseline, color=GREY, linewidth=0.6)
    panel.set(xlabel="Share of the release applied (%)", ylabel="Latent BCE", xticks=shares)
    figure.legend(frameon=False, fontsize=9, loc="outside upper center", ncols=2, columnspacing=1)
    return as_png(figure)


def trial_figure(trial: Trial) -> bytes:
    figure, [panel] = new_panels()
    for seed, pair in enumerate(trial.f1_by_seed):
        panel.plot(
            [0, 1],
            pair,
            "o-",
            color=GREY,
            alpha=0.5,
            linewidth=1,
            markersize=4,
            label=None if seed else "one seed",
        )
    colour = {"harm": RED, "clear": GREEN, "inconclusive": ORANGE}[trial.outcome]
    panel.plot([0, 1], [trial.f1_baseline, trial.f1_candidate], "o-", color=colour, linewidth=2.5, label="mean")
    panel.vlines(1, *(trial.f1_baseline + end for end in trial.interval), color=colour, linewidth=6, alpha=0.3)
    panel.set(
        xticks=[0, 1],
        xticklabels=["baseline", "candidate"],
        xlim=(-0.2, 1.2),
        ylabel=f"F1 on {scored_on(trial)} images",
    )
    panel.legend(frameon=False, fontsize=9)
    return as_png(figure)


def _scatter(panel: Any, points: Points) -> None:
    for key, rows in points.items():
        name = _STORED_AS.get(key, key)
        colour, marker = _SETS.get(name, (ORANGE, "o"))
        depth = 3 if name.startswith("real") else 2
        panel.scatter(
            *np.asarray(rows).T,
            s=11,
            color=colour,
            marker=marker,
            alpha=0.65,
            linewidths=0.7,
            label=name,
            zorder=depth,
        )
    panel.set(xticks=[], yticks=[])


def pca_figure(points: Points) -> bytes:
    figure, [panel] = new_panels()
    _scatter(panel, points)
    panel.set(xlabel="First component of the latent vectors", ylabel="Second component")
    if points:
        figure.legend(frameon=False, fontsize=9, loc="outside upper center", ncols=4, handletextpad=0, columnspacing=1)
    return as_png(figure)


def study_pca_figure(result: StudyResult) -> bytes:
    """The paper's Figure 2."""
    columns = min(4, len(result.pca))
    figure, panels = new_panels(columns, -(-len(result.pca) // columns), (2.9, 2.6))
    for panel, (arm, points) in zip(panels, result.pca.items(), strict=False):
        _scatter(panel, points)
        panel.set_title(arm, fontsize=10)
    for panel in panels[len(result.pca) :]:
        panel.set_visible(False)
    handles = panels[len(result.pca) - 1].get_legend_handles_labels()
    figure.legend(*handles, frameon=False, loc="outside upper center", ncols=4)
    return as_png(figure)


def _series(result: StudyResult) -> dict[str, list[Row]]:
    """Each method and the control, from the baseline through its rising amounts."""
    rows = sorted((*result.ranking, *result.references), key=lambda row: row.amount)
    baseline = [row for row in rows if row.arm == "rw+vw"]
    series = {arm: baseline + [row for row in rows if row.arm == arm] for arm in (*_METHODS, "control")}
    return {arm: own for arm, own in series.items() if len(own) > 1}


def amount_figure(result: StudyResult) -> bytes:
    """The paper's Figure 3. Bars are the standard deviation over seeds."""
    splits = ["val", "test"] if result.ranking[0].test_f1 is not None else ["val"]
    figure, panels = new_panels(len(splits), size=(5.6, 3.8))
    series = _series(result)
    rw_only = next(row for row in result.references if row.arm == "rw-only")
    for panel, split in zip(panels, splits, strict=True):
        for index, (arm, rows) in enumerate(series.items()):
            nudge = (index - len(series) / 2) * rows[-1].amount * 0.008  # keeps the bars apart
            panel.errorbar(
                [row.amount + (nudge if row.amount else 0) for row in rows],
                [getattr(row, f"{split}_f1") for row in rows],
                [getattr(row, f"{split}_f1_std") or 0 for row in rows],
                fmt="o-" if arm in _METHODS else "s--",
                color=_METHODS.get(arm, "black"),
                markersize=4,
                capsize=2,
                label=arm,
            )
        panel.axhline(getattr(rw_only, f"{split}_f1"), color=GREY, linestyle=":", label="real only")
        panel.set(xlabel="Images added to real + synthetic", ylabel=f"F1 on the real {split} split")
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, fontsize=9, loc="outside right center")
    return as_png(figure)


def moments_figure(result: StudyResult) -> bytes:
    """The paper's Figure 4. Arrows point toward more augmented data."""
    score = next(name for name in result.ranking[0].measures if name.startswith("prediction/is_"))
    figure, panels = new_panels(3, size=(3.9, 3.6))
    for panel, name in zip(panels, ("image/ssim", "latent/bce", score), strict=True):
        for arm, rows in _series(result).items():
            path = np.array([(row.measures[name]["mean"], row.measures[name]["std"]) for row in rows], float)
            if arm in _METHODS and np.isfinite(path).all():
                panel.plot(*path.T, color=_METHODS[arm], linewidth=1, label=arm)
                for start, end in pairwise(path):
                    panel.annotate(
                        "", end, start, arrowprops={"arrowstyle": "-|>", "color": _METHODS[arm], "shrinkB": 0}
                    )
                panel.plot(*path[0], "o", color="black", markersize=4, zorder=5)
        panel.set(title=name, xlabel="Mean", ylabel="Standard deviation")
        panel.xaxis.set_major_locator(MaxNLocator(4))
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, fontsize=9, loc="outside right center")
    return as_png(figure)


def history_figure(history: History) -> bytes:
    entries = history.releases
    colours = [_VERDICTS.get(entry.verdict or "", GREY) for entry in entries]
    names = {"F1": "f1", "Transfer": "transfer", "Latent BCE": "latent_bce"}
    every = {title: np.array([getattr(entry, name) for entry in entries], float) for title, name in names.items()}
    values = [(title, series) for title, series in every.items() if np.isfinite(series).any() or title == "Latent BCE"]
    figure, panels = new_panels(1, len(values), (8, 2.5))
    for panel, (title, series) in zip(panels, values, strict=True):
        for index, entry in enumerate(entries):
            if entry.comparable:  # the line breaks where releases cannot be compared
                panel.plot([index - 1, index], series[index - 1 : index + 1], color=GREY, linewidth=1)
        panel.scatter(range(len(entries)), series, color=colours, zorder=3)
        panel.set(ylabel=title, xticks=[])
        if title != "Latent BCE":  # so that the luck of a training does not fill the panel
            panel.set_ylim(np.nanmin(series) - 0.05, np.nanmax(series) + 0.05)
    ticks = range(0, len(entries), -(-len(entries) // 12))
    panels[-1].set_xticks(ticks, [entries[index].commit[:7] for index in ticks])
    for verdict in dict.fromkeys(entry.verdict for entry in entries):
        panels[0].plot([], [], "o", color=_VERDICTS.get(verdict or "", GREY), label=verdict or "no check on record")
    figure.legend(frameon=False, fontsize=9, loc="outside upper center", ncols=5)
    return as_png(figure)
