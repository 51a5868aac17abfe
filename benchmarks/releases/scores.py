"""How well the gate and its peers follow the two truths, as Markdown tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binomtest, rankdata, spearmanr

from benchmarks.harness import table
from benchmarks.releases.catalogue import BASELINE
from benchmarks.releases.families import UNSEEN
from benchmarks.releases.records import Job, Kind, Records
from benchmarks.releases.verdicts import stages_of
from gapguard.gate.rules import VERDICTS, Rule, decide
from gapguard.report.rule_text import words_for

GATE = "The gate"
HARMFUL = -0.05  # a change in F1 below this
HARMLESS = -0.01  # above this

_RESAMPLES = 4000


@dataclass(frozen=True)
class Predictions:
    """One entry a release."""

    value: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True)
class Results:
    """One family's two truths, and what the gate and each peer made of its releases."""

    records: Records
    truth: np.ndarray
    broken: np.ndarray
    decisions: list[Rule]
    at_a_set_share: list[Rule]  # for a team that has set train.real_share, and so has no question of amount
    after_repair: dict[str, Rule]
    predictors: dict[str, Predictions]

    @classmethod
    def of(cls, records: Records) -> "Results":
        rule, releases = records.settings["parameters"]["gate"]["rule"], records.releases
        gate, peers = ([records.found[Job(kind, name)] for name in releases] for kind in ("gate", "peers"))
        stages = [stages_of(record, rule) for record in gate]
        decisions = list(map(decide, stages))
        at_a_set_share = [decide(replace(s, trial=s.trial and replace(s.trial, amount=None))) for s in stages]
        answers = [
            {GATE: {"value": ours["delta"], "blocks": decision.verdict == "block"}, **theirs["predictors"]}
            for ours, decision, theirs in zip(gate, decisions, peers, strict=True)
        ]
        predictors = {
            name: Predictions(*(np.array([each[name][key] for each in answers]) for key in ("value", "blocks")))
            for name in answers[0]
        }
        repairs = {job.release: each for job, each in records.found.items() if job.kind == "repair" and each["stages"]}
        after_repair = {name: decide(stages_of(record, rule)) for name, record in repairs.items()}
        broken = np.isin(releases, records.settings["broken"])
        return cls(records, changes(records, releases), broken, decisions, at_a_set_share, after_repair, predictors)

    @property
    def name(self) -> str:
        return self.records.path.stem

    @property
    def bad(self) -> np.ndarray:
        return self.broken | (self.truth < HARMFUL)

    @property
    def good(self) -> np.ndarray:
        return ~self.broken & (self.truth > HARMLESS)

    @property
    def is_fine_tuned(self) -> bool:
        return Job("fine-tune", BASELINE) in self.records.found


def changes(records: Records, releases: Sequence[str], kind: Kind = "truth", split: str = "test") -> np.ndarray:
    """Each release's change in F1, averaged over seeds."""
    baseline, *candidates = (records.f1_by_seed(kind, name, split).mean() for name in (BASELINE, *releases))
    return np.array(candidates) - baseline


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


def share(flags: Iterable[bool]) -> str:
    """With Wilson's 95% interval."""
    flags = np.fromiter(flags, bool)
    if not len(flags):
        return "none"
    low, high = binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
    return f"{flags.sum()} of {len(flags)}, {flags.mean():.0%} ({100 * low:.0f} to {100 * high:.0f})"


def _groups(families: Sequence[Results]) -> dict[str, Sequence[Results]]:
    unseen = [family for family in families if family.name in UNSEEN]
    return {"": families} | ({", unseen families": unseen} if 0 < len(unseen) < len(families) else {})


def verdict_table(families: Sequence[Results]) -> str:
    rows = []
    for suffix, group in _groups(families).items():
        kinds: dict[str, list[Rule]] = {}
        for each in group:
            masks = {
                "Broken": each.broken,
                "Sound, but harmful": each.bad & ~each.broken,
                "Sound, in between": ~each.bad & ~each.good,
                "Sound and harmless": each.good,
            }
            for kind, mask in masks.items():
                kinds.setdefault(kind, []).extend(each.decisions[row] for row in np.flatnonzero(mask))
            same = kinds.setdefault("The same, with `train.real_share` set", [])
            same.extend(each.at_a_set_share[row] for row in np.flatnonzero(each.good))
            kinds.setdefault("Broken, after its repair", []).extend(each.after_repair.values())
        for kind, decisions in kinds.items():
            verdicts = Counter(decision.verdict for decision in decisions)
            warnings = Counter(words_for(decision).why for decision in decisions if decision.verdict == "warn")
            why = "; ".join(f"{what} ({count})" for what, count in warnings.most_common())
            rows.append([kind + suffix, *(str(verdicts[verdict]) for verdict in reversed(VERDICTS)), why])
    return table(["Releases", "Blocked", "Warned of", "Passed", "The warnings"], rows)


def predictor_table(families: Sequence[Results]) -> str:
    rows = []
    for suffix, group in _groups(families).items():
        for name in (name for name in group[0].predictors if all(name in each.predictors for each in group)):
            sides = [(each.predictors[name].value, each.truth) for each in group]
            bad = (blocks for each in group for blocks in each.predictors[name].blocks[each.bad])
            good = (blocks for each in group for blocks in each.predictors[name].blocks[each.good])
            rows.append([name + suffix, mean_spearman(sides), share(bad), share(good)])
    return table(["Predictor", "Mean Spearman", "Broken or harmful, blocked", "Sound and harmless, blocked"], rows)


def truth_table(families: Sequence[Results]) -> str:
    rows = []
    for family in families:
        records = family.records
        by_seed = [records.f1_by_seed("truth", name) for name in records.releases]
        noise = np.mean([each.var(ddof=1) / len(each) for each in by_seed])
        figures = (
            records.f1_by_seed("truth", BASELINE).mean(),
            np.sqrt(max(1 - noise / max(family.truth.var(ddof=1), 1e-12), 0)),
            spearman(changes(records, records.releases, split="val"), family.truth),
            spearman(family.predictors[GATE].value, family.truth),
        )
        rows.append([family.name, str(records.settings["model"]["imgsz"]), *(f"{each:.2f}" for each in figures)])
    return table(["Family", "Pixels", "Baseline F1", "Ceiling", "The truth's trainings on RW val", "The trial"], rows)


def fine_tune_table(family: Results) -> str:
    names = [name for name in family.records.releases if Job("fine-tune", name) in family.records.found]
    chosen = [family.records.releases.index(name) for name in names]
    tuned = changes(family.records, names, "fine-tune")
    others = family.truth[chosen], family.predictors[GATE].value[chosen]
    rows = [[name, *(f"{each:+.3f}" for each in values)] for name, *values in zip(names, tuned, *others, strict=True)]
    rows.append(["Spearman with it", "", *(f"{spearman(other, tuned):.2f}" for other in others)])
    return table([f"Release, {family.name}", "A fine-tune", "The truth", "The trial"], rows)


def release_table(family: Results) -> str:
    columns = family.truth, family.records.releases, family.predictors[GATE].value, family.decisions
    rows = [
        [name, f"{truth:+.3f}", f"{value:+.3f}", f"{decision.verdict}: {words_for(decision).why}"]
        for truth, name, value, decision in sorted(zip(*columns, strict=True))
    ]
    return table([f"Release, {family.name}", "The truth", "The trial", "The verdict"], rows)
