"""How well each predictor follows the truth, as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, pearsonr, rankdata, spearmanr

from benchmarks.harness import duration, table
from benchmarks.releases.catalogue import BASELINE
from benchmarks.releases.records import Job, Records
from benchmarks.releases.replay import STOCK_RELEASES, Images, changes, f1_by_seed, last_look

GATE = "The gate"
HARMFUL = -0.05  # a change in F1 below this
HARMLESS = -0.01  # above this

_RESAMPLES = 4000


@dataclass(frozen=True)
class Predictions:
    """One entry a release."""

    value: np.ndarray
    blocks: np.ndarray
    seconds: np.ndarray


@dataclass(frozen=True)
class Results:
    """One family's truth on one half of RW test, and what each predictor made of its releases."""

    records: Records
    half: Images
    truth: np.ndarray
    predictors: dict[str, Predictions]

    @classmethod
    def of(cls, records: Records, half: Images) -> "Results":
        answers = [_answers(records, release) for release in records.settings["releases"]]
        predictors = {
            name: Predictions(*(np.array([each[name][key] for each in answers]) for key in Predictions.__annotations__))
            for name in answers[0]
        }
        return cls(records, half, changes(records, half), predictors)

    @property
    def name(self) -> str:
        return self.records.path.stem


def _answers(records: Records, release: str) -> dict[str, dict]:
    measures, look = records.found[Job("measures", release)], last_look(records, release)
    gate = {
        "value": look.overall.delta,
        "blocks": bool(measures["contract_errors"]) or look.outcome == "harm",
        "seconds": sum(records.found[Job("trial", release, seed)]["seconds"] for seed in range(look.seeds)),
    }
    return {GATE: gate, **measures["predictors"]}


def correlations(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Spearman's and Pearson's. A side that never moves predicts nothing."""
    if not np.ptp(predicted) or not np.ptp(truth):
        return 0.0, 0.0
    return float(spearmanr(predicted, truth).statistic), float(pearsonr(predicted, truth).statistic)


def mean_spearman(families: Sequence[tuple[np.ndarray, np.ndarray]]) -> str:
    """Over each family's (predicted, truth), with a 95% interval from resampling its releases."""
    random, resampled = np.random.default_rng(0), []
    for sides in families:
        rows = random.integers(len(sides[0]), size=(_RESAMPLES, len(sides[0])))
        x, y = (rankdata(side[rows], axis=1) - (len(side) + 1) / 2 for side in sides)
        resampled.append(np.vecdot(x, y) / np.sqrt(np.maximum(np.vecdot(x, x) * np.vecdot(y, y), 1e-12)))
    low, high = np.percentile(np.mean(resampled, axis=0), [2.5, 97.5])
    return f"{np.mean([correlations(*sides)[0] for sides in families]):.2f} ({low:.2f} to {high:.2f})"


def share_blocked(blocks: np.ndarray) -> str:
    if not len(blocks):
        return "none to block"
    low, high = binomtest(int(blocks.sum()), len(blocks)).proportion_ci(method="wilson")
    return f"{blocks.sum()} of {len(blocks)}, {blocks.mean():.0%} ({100 * low:.0f} to {100 * high:.0f})"


def predictor_table(families: Sequence[Results]) -> str:
    truth = np.concatenate([family.truth for family in families])
    rows = []
    for name in families[0].predictors:
        by_family = [family.predictors[name] for family in families]
        sides = [(family.predictors[name].value, family.truth) for family in families]
        blocks = np.concatenate([each.blocks for each in by_family])
        rows.append(
            [
                name,
                *(_pair(correlations(*each)) for each in sides),
                mean_spearman(sides),
                share_blocked(blocks[truth < HARMFUL]),
                share_blocked(blocks[truth > HARMLESS]),
                duration(np.concatenate([each.seconds for each in by_family]).mean()),
            ]
        )
    names = [family.name for family in families]
    return table(["Predictor", *names, "Mean Spearman", "Harmful blocked", "Harmless blocked", "CPU time"], rows)


def truth_table(families: Sequence[Results]) -> str:
    rows = []
    for family in families:
        records, half = family.records, family.half
        even, odd = (changes(records, half, seeds=np.s_[first::2]) for first in (0, 1))
        between_halves = np.maximum(correlations(even, odd), 0)
        rows.append(
            [
                family.name,
                f"{f1_by_seed(records, 'truth', BASELINE, half).mean():.2f}",
                str(min(records.seeds("truth", name) for name in records.settings["releases"])),
                _pair(2 * between_halves / (1 + between_halves)),  # Spearman and Brown's step up to all seeds
                _pair(correlations(changes(records, "val"), family.truth)),
            ]
        )
    return table(["Family", "Baseline F1", "Seeds", "Split-half reliability", "The same trainings on RW val"], rows)


def stock_table(family: Results) -> str:
    chosen = [family.records.settings["releases"].index(name) for name in STOCK_RELEASES]
    stock = changes(family.records, family.half, "stock", STOCK_RELEASES)
    others = family.truth[chosen], family.predictors[GATE].value[chosen]
    rows = [
        [name, *(f"{each:+.3f}" for each in values)]
        for name, *values in zip(STOCK_RELEASES, stock, *others, strict=True)
    ]
    rows.append(["Spearman / Pearson with it", "", *(_pair(correlations(other, stock)) for other in others)])
    rows.append(["Same sign as it", "", *(f"{sum(np.sign(o) == np.sign(stock))} of {len(stock)}" for o in others)])
    return table([f"Release, {family.name}", "Stock trainer", "The truth", GATE], rows)


def release_table(family: Results) -> str:
    gate = family.predictors[GATE]
    rows = [
        [name, f"{truth:+.3f}", f"{value:+.3f}", "yes" if blocks else ""]
        for truth, name, value, blocks in sorted(
            zip(family.truth, family.records.settings["releases"], gate.value, gate.blocks, strict=True)
        )
    ]
    return table([f"Release, {family.name}", "The truth", GATE, "Blocked"], rows)


def _pair(values: Iterable[float]) -> str:
    return " / ".join(f"{value:.2f}" for value in values)
