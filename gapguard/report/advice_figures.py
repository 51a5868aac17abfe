"""The figures of the page of `advise`."""

import numpy as np
from matplotlib.ticker import NullFormatter, PercentFormatter

from gapguard.report.advice_result import AdviceResult, Compared
from gapguard.report.factor_text import measure
from gapguard.report.figures import BLUE, GREY, as_png, draw_gains, new_panels

_BINS = 16
_BY_RATIO, _YES_OR_NO = ("size", "aspect"), ("overlap", "share")


def gains_figure(result: AdviceResult) -> bytes:
    gains = [("the best combination", result.gain.delta, result.gain.interval)] * bool(result.gain.factors)
    gains += [(each.factor, each.delta, each.interval) for each in result.changes if each.outcome != "trainer gives it"]
    figure, [panel] = new_panels(size=(7.0, 0.9 + 0.26 * len(gains)))
    draw_gains(panel, gains)
    panel.set(xlabel="Change in F1 on the photographs")
    return as_png(figure)


def distributions_figure(found: Compared) -> bytes:
    figure, [panel] = new_panels(size=(3.4, 2.5))
    trait, sides = found.property or "", {"photographs": BLUE, "renders": GREY}
    if trait in _YES_OR_NO:
        panel.bar(list(sides), [each.mean() / 100 for each in found.values], color=list(sides.values()), alpha=0.55)
    else:
        low, high = np.quantile(np.concatenate(found.values), [0.005, 0.995])
        edges = np.linspace(low, high + 1e-6, _BINS)
        if trait in _BY_RATIO:
            edges = np.geomspace(low, high * 1.001, _BINS)
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter(NullFormatter())
        elif trait == "number":
            edges = np.arange(round(low), high + 2, max((high - low) // _BINS, 1)) - 0.5
        for values, (name, colour) in zip(found.values, sides.items(), strict=True):
            shares = np.full(len(values), 1 / len(values))
            panel.hist(values.clip(low, high), edges, weights=shares, color=colour, alpha=0.55, label=name)
        figure.legend(frameon=False, fontsize=9, loc="outside upper center", ncols=2)
    panel.yaxis.set_major_formatter(PercentFormatter(1, 0))
    panel.set_xlabel(measure(trait, found.label)[:40], fontsize=9, parse_math=False)
    return as_png(figure)
