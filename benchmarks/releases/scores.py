"""How well the gate and its peers follow the truth, as Markdown tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata, spearmanr

from benchmarks.harness import table
from benchmarks.releases.catalogue import BASELINE
from benchmarks.releases.families import UNSEEN
from benchmarks.releases.records import FINE_TUNE_SEEDS, SHARES, Job, Records
from benchmarks.releases.results import KINDS, TRANSFER, TRIAL, Results, changes, decisions_on_broken
from gapguard.gate.rules import VERDICTS, Rule
from gapguard.report.rule_text import words_for

_RESAMPLES = 4000
_SCORES = {"F1": "f1", "mAP50": "map50"}


def regime(share: float) -> str:
    return f"real data at {share:.0%}" if share else "synthetic data alone"


def spearman(predicted: np.ndarray, truth: np.ndarray) -> float:
    """A side that never moves predicts nothing."""
    return float(spearmanr(predicted, truth).statistic) if np.ptp(predicted) and np.ptp(truth) else 0.0


def mean_spearman(families: Sequence[tuple[np.ndarray, np.ndarray]]) -> str:
    """Over each family's (predicted, truth), with a 95% interval from resampling its releases."""
    random, resampled = np.random.default_rng(0), []
    for sides in families:
        rows = random.integers(len(sides[0]), size=(_RESAMPLES, len(sides[0])))
        x, y = (rankdata(side[rows], axis=1) - (len(side) + 1) / 2 for side in sides)
        resampled.append(np.vecdot(x, y) / np.sqrt(np.maximum(np.vecdot(x, x) * np.vecdot(y, y), 1e-12)))
    low, high = np.percentile(np.mean(resampled, axis=0), [2.5, 97.5])
    return f"{np.mean([spearman(*sides) for sides in families]):.2f} ({low:.2f} to {high:.2f})"


def _groups(results: Sequence[Results]) -> dict[str, Sequence[Results]]:
    unseen = [each for each in results if each.name in UNSEEN]
    others = [each for each in results if each.name not in UNSEEN]
    return {suffix: group for suffix, group in (("", others), (", unseen families", unseen)) if group}


def verdict_table(results: Sequence[Results]) -> str:
    kinds: dict[str, list[Rule]] = defaultdict(list)
    for suffix, group in _groups(results).items():
        for each in sorted(group, key=lambda each: each.share):
            for kind, rows in each.kinds.items():
                kinds[f"{kind}, {regime(each.share)}{suffix}"] += [each.decisions[row] for row in np.flatnonzero(rows)]
        for records in {each.name: each.records for each in group}.values():
            kinds[f"Broken{suffix}"] += decisions_on_broken(records, "gate")
            kinds[f"Broken, after its repair{suffix}"] += decisions_on_broken(records, "repair")
    rows = []
    for kind, decisions in kinds.items():
        verdicts = Counter(decision.verdict for decision in decisions)
        warnings = Counter(words_for(decision).why for decision in decisions if decision.verdict == "warn")
        why = "; ".join(f"{what} ({count})" for what, count in warnings.most_common())
        rows += [[kind, *(str(verdicts[verdict]) for verdict in reversed(VERDICTS)), why]] if decisions else []
    return table(["Releases", "Blocked", "Warned of", "Passed", "The warnings"], rows)


def label_free_table(results: Sequence[Results]) -> str:
    """How many releases of each kind raise the alarms that need no real labels, on synthetic data alone."""
    rows = []
    for suffix, group in _groups([each for each in results if not each.share]).items():
        for name in group[0].alarms:
            raised = [np.hstack([each.alarms[name][each.kinds[kind]] for each in group]) for kind in KINDS]
            rows.append([name + suffix, *(f"{each.sum()} of {len(each)}" for each in raised)])
    return table(["Alarm", *KINDS], rows)


def correlation_table(results: Sequence[Results], title: str, column: str) -> str:
    """`column` names the attribute of the results that holds the values."""
    shares, rows = [share for share in SHARES if any(each.share == share for each in results)], []
    for suffix, group in _groups(results).items():
        values = [getattr(each, column) for each in group]
        for name in (name for name in values[0] if all(name in each for each in values)):
            sides = [[(getattr(each, column)[name], each.truth) for each in group if each.share == s] for s in shares]
            rows.append([name + suffix, *(mean_spearman(each) if each else "" for each in sides)])
    return table([title, *map(regime, shares)], rows)


def truth_table(results: Sequence[Results]) -> str:
    rows = []
    for each in results:
        records = each.records
        by_seed = [records.by_seed("truth", name, each.share) for name in (BASELINE, *records.sound)]
        pooled = sum(len(seeds) * seeds.var() for seeds in by_seed) / sum(len(seeds) - 1 for seeds in by_seed)
        noise = pooled / len(by_seed[-1])
        figures = (
            by_seed[0].mean(),
            np.sqrt(max(1 - noise / max(each.truth.var(ddof=1), 1e-12), 0)),
            spearman(changes(records, records.sound, each.share, split="val"), each.truth),
            spearman(each.predictors[TRIAL], each.truth),
        )
        rows.append([f"{each.name}, {regime(each.share)}", *(f"{value:.2f}" for value in figures)])
    return table(["Family", "Baseline F1", "Ceiling", "The truth's trainings on the real val split", TRIAL], rows)


def fine_tune_table(records: Records, share: float) -> str:
    """It needs only the jobs of the releases that were fine-tuned. After so few steps, mAP50 is steadier than F1."""
    names = [name for name in records.sound if Job("fine-tune", name, share) in records.found]
    tuned = {title: changes(records, names, share, "fine-tune", score=score) for title, score in _SCORES.items()}
    others = {"The truth": changes(records, names, share)}
    checks = [records.found.get(Job("gate", name, share)) for name in names]
    if all(checks):
        others[TRIAL] = np.array([each["trial"] for each in checks])
    columns = zip(names, *tuned.values(), *others.values(), strict=True)
    rows = [[name, *(f"{each:+.3f}" for each in values)] for name, *values in columns]
    for title, change in tuned.items():
        rows.append([f"Spearman with its {title}", "", "", *(f"{spearman(e, change):.2f}" for e in others.values())])
    seeds = [[records.by_seed("fine-tune", name, share, score=score) for name in names] for score in _SCORES.values()]
    if all(len(each) == FINE_TUNE_SEEDS for each in seeds[0]):
        alike = (f"{spearman(*np.transpose(each)):.2f}" for each in seeds)
        rows.append(["Spearman between its seeds", *alike, *[""] * len(others)])
    headings = [f"Release, {records.path.stem}, {regime(share)}", *(f"A fine-tune's {title}" for title in tuned)]
    return table([*headings, *others], rows)


def release_table(results: Results) -> str:
    columns = results.truth, results.predictors[TRIAL], results.predictors[TRANSFER]
    rows = [
        [name, *(f"{each:+.3f}" for each in values), f"{decision.verdict}: {words_for(decision).why}"]
        for *values, name, decision in sorted(zip(*columns, results.records.sound, results.decisions, strict=True))
    ]
    return table(
        [f"Release, {results.name}, {regime(results.share)}", "The truth", TRIAL, TRANSFER, "The verdict"], rows
    )
