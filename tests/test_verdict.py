import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import quick, trial_of
from scipy.stats import binomtest
from toy import scenes, write_yolo

from gapguard import api
from gapguard.audit.result import AuditSummary, Diagnosis
from gapguard.data.findings import Finding
from gapguard.data.release import Release
from gapguard.gate.arena import Arena
from gapguard.gate.rounds import ROUNDS, TAIL, TrialRule, outcome_of
from gapguard.gate.rules import RULES, decide
from gapguard.gate.stages import Stages
from gapguard.gate.trial import images_needed
from gapguard.gate.trial_result import SmallBoxes
from gapguard.params import GateParams
from gapguard.scoring.comparison import Change, compare
from gapguard.scoring.matching import Matches, f1_of, score


def tried(outcome, stress=None, amount=None):
    others = {"stress_test": stress, "amount": amount}
    return outcome and SimpleNamespace(outcome=outcome, **{name: tried(each) for name, each in others.items()})


@pytest.mark.parametrize(
    ("finding", "rule", "flagged", "excess_below", "outcome", "stress", "verdict"),
    [
        ("error", "trial", False, False, "clear", None, "block"),
        ("warning", "trial", False, False, "clear", None, "pass"),
        (None, "paper", True, False, "clear", None, "block"),
        (None, "paper", False, False, None, None, "pass"),
        (None, "trial", False, False, "harm", None, "block"),
        (None, "trial", True, True, None, None, "block"),
        (None, "trial", True, False, None, None, "pass"),
        (None, "trial", False, False, "inconclusive", None, "warn"),
        (None, "trial", True, True, "clear", None, "pass"),
        (None, "trial", True, False, "clear", None, "pass"),
        (None, "trial", False, True, None, None, "pass"),
        (None, "trial", False, False, "clear", "harm", "warn"),
    ],
)
def test_the_verdict_table(finding, rule, flagged, excess_below, outcome, stress, verdict):
    findings = [Finding("code", finding, "", ())] if finding else []
    trend = SimpleNamespace(flagged=flagged, worse_than_growth=excess_below)
    assert decide(Stages(findings, None, trend, tried(outcome, stress), rule)).verdict == verdict


@pytest.mark.parametrize(
    ("audited", "inherited", "outcome", "verdict"),
    [
        ("faulty", [False], None, "block"),
        ("faulty", [True, False], "clear", "block"),
        ("faulty", [True], "clear", "warn"),
        ("faulty", [True], None, "warn"),
        ("blind", [], None, "warn"),
        ("blind", [], "clear", "warn"),
        ("clean", [], None, "pass"),
        ("clean", [], "harm", "block"),
    ],
)
def test_the_audits_part_in_the_verdict(audited, inherited, outcome, verdict):
    audit = AuditSummary(audited, [Diagnosis("loose", "new", 1, None, [], each) for each in inherited])
    assert decide(Stages(audit=audit, trial=tried(outcome))).verdict == verdict


@pytest.mark.parametrize(
    ("code", "mislabelled", "outcome", "amount", "expected"),
    [
        ("leakage", True, None, None, ("block", "contract")),
        ("box_outside", False, None, None, ("block", "contract")),
        ("box_outside", True, None, None, ("block", "labels")),
        (None, True, "harm", None, ("block", "labels")),
        (None, False, "harm", None, ("block", "content")),
        (None, False, "clear", "harm", ("warn", "amount")),
        (None, False, "inconclusive", "harm", ("warn", "amount")),
        (None, False, "inconclusive", "clear", ("warn", None)),
        (None, False, "clear", "inconclusive", ("pass", None)),
    ],
)
def test_each_cause(code, mislabelled, outcome, amount, expected):
    audit = AuditSummary("faulty", [Diagnosis("loose", "new", 1, None, [])]) if mislabelled else None
    findings = [Finding(code, "error", "", ())] if code else []
    rule = decide(Stages(findings, audit, trial=tried(outcome, amount=amount)))
    assert (rule.verdict, rule.cause) == expected


@pytest.mark.parametrize(
    ("may_be_meant", "outcome", "expected"),
    [
        (False, "clear", ("block", "frames")),
        (True, "harm", ("block", "frames")),
        (True, "inconclusive", ("warn", "frames")),
        (True, None, ("warn", "frames")),
        (True, "clear", ("pass", None)),
    ],
)
def test_the_trial_decides_on_a_change_of_look_and_not_on_broken_frames(may_be_meant, outcome, expected):
    fault = Diagnosis("kind", "new", 1, None, [], cause="frames", may_be_meant=may_be_meant)
    rule = decide(Stages(audit=AuditSummary("clean" if may_be_meant else "faulty", [fault]), trial=tried(outcome)))
    assert (rule.verdict, rule.cause) == expected


def test_the_manuals_table_has_the_verdict_of_each_rule_in_order():
    manual = (Path(__file__).parent.parent / "docs/blocked.md").read_text(encoding="utf-8")
    assert re.findall(r"\| (block|warn|pass) \|$", manual, re.M) == [*(rule.verdict for rule in RULES), "pass"]


@pytest.mark.parametrize(
    ("delta", "interval", "outcome"),
    [
        (-0.05, (-0.09, -0.01), "harm"),
        (-0.05, (-0.11, 0.01), "inconclusive"),
        (-0.02, (-0.035, -0.005), "inconclusive"),
        (-0.01, (-0.02, -0.001), "clear"),
    ],
)
def test_the_trials_outcome(delta, interval, outcome):
    assert outcome_of(delta, interval, 0.03) == outcome


@pytest.mark.parametrize(
    ("seed_noise", "image_noise", "joint_noise"), [(0.04, 0, 0), (0, 0.15, 0), (0.02, 0.1, 0.1), (0, 0.05, 0.3)]
)
def test_the_interval_covers_both_seed_and_validation_noise(seed_noise, image_noise, joint_noise):
    """Each image has one object, found in part; the candidate finds 0.05 less of it on average."""
    random, covered = np.random.default_rng(0), []

    def counts(found):
        return np.stack([found, found, np.ones_like(found)], axis=-1)[:, :, None]

    truth = f1_of(np.array([0.55, 0.55, 1])) - f1_of(np.array([0.6, 0.6, 1]))
    for _ in range(200):
        after = 0.55 + random.normal(0, seed_noise, (3, 1)) + random.normal(0, image_noise, (1, 40))
        after += random.normal(0, joint_noise, (3, 40))
        low, high = compare(counts(np.full((3, 40), 0.6)), counts(after), np.arange(40)).interval(TAIL)
        covered.append(low <= truth <= high)
    assert 0.9 <= np.mean(covered) <= 0.99


def detected(confidence, labels):
    """One object an image, and one detection of it."""
    hit, objects = np.ones((len(labels), 10), bool), np.eye(labels.max() + 1, dtype=int)[labels]
    return Matches(np.arange(len(labels)), labels, confidence, hit, ~hit, objects)


def last_round(before, after, labels, mostly_vw=False, **options):
    """Each side's confidences are by seed and image."""

    def sides(seeds):
        return tuple([detected(each, labels) for each in side[:seeds]] for side in (before, after))

    rule = TrialRule(np.arange(len(labels)), ["car", "bus", "van"], GateParams(), mostly_vw=mostly_vw)
    return rule.last_round(sides, **options)


@pytest.mark.parametrize(
    ("classes", "loss", "error", "most"), [(1, 0, "harm", 5), (1, 0.03, "clear", 5), (3, 0, "harm", 10)]
)
def test_the_error_rate_holds_over_both_rounds(classes, loss, error, most, monkeypatch):
    """The noise is so large that the limit on the drop protects nothing. The classes share a second 5%."""
    monkeypatch.setattr("gapguard.scoring.comparison._RESAMPLES", 200)
    random, labels, runs = np.random.default_rng(0), np.arange(90) % classes, 500
    f1 = 2 / 3 - loss  # at confidence 0.5, half of each object counts as found
    centre = 0.2 + 0.6 * f1 / (2 - f1)
    rounds = []
    for _ in range(runs):
        noise = sum(
            random.uniform(-1, 1, shape) * size for shape, size in (((8, 1), 0.06), (90, 0.16), ((8, 90), 0.04))
        )
        rounds.append(last_round(np.full((8, 90), 0.5), centre + noise, labels))
    assert {last.seeds for last in rounds} == set(ROUNDS)
    errors = sum(last.outcome == error for last in rounds)
    assert errors and binomtest(errors, runs, most / 100, alternative="greater").pvalue > 0.05


def test_f1_is_reported_at_one_threshold_and_judged_over_many():
    labels = np.zeros(60, int)
    before = np.tile(np.where(np.arange(60) < 20, 0.51, 0.9), (8, 1))
    last = last_round(before, before - 0.02, labels)
    assert last.overall.f1_candidate == pytest.approx(score(detected(before[0] - 0.02, labels)).f1) == 0.8
    assert (last.overall.delta, last.outcome) == (pytest.approx(-0.2), "clear")


@pytest.mark.parametrize(
    ("lost_by_seed", "seeds", "outcome"),
    [
        ([0] * 8, 4, "clear"),
        ([18] * 8, 4, "harm"),
        ([0, 28, 2, 28, 20, 20, 20, 20], 8, "harm"),
        ([0, 28, 0, 28, 0, 0, 0, 0], 8, "inconclusive"),
        ([0, 6, 0, 0, 0, 0, 0, 0], 8, "clear"),
    ],
)
def test_a_rare_class_gets_a_verdict_and_a_second_round_of_its_own(lost_by_seed, seeds, outcome):
    labels = (np.arange(2000) < 30).astype(int)
    after = np.array([np.where(np.arange(2000) < lost, 0.1, 0.9) for lost in lost_by_seed])
    last = last_round(np.full((8, 2000), 0.9), after, labels)
    assert (last.overall.outcome, last.seeds, last.outcome) == ("clear", seeds, outcome)


@pytest.mark.parametrize(
    ("moved", "mostly_vw", "outcome"), [(0.05, False, "harm"), (0.05, True, "clear"), (0.2, True, "harm")]
)
def test_on_mostly_vw_two_classes_may_trade_a_little(moved, mostly_vw, outcome):
    labels, before = np.arange(200) % 2, np.full((8, 200), 0.55)
    assert last_round(before, before + np.where(labels, moved, -moved), labels, mostly_vw).outcome == outcome


@pytest.mark.parametrize(("high", "outcome"), [(-0.02, "inconclusive"), (-0.04, "harm")])
def test_on_mostly_vw_harm_must_surely_exceed_the_limit(high, outcome):
    assert outcome_of(-0.05, (-0.08, high), 0.03, must_be_sure=True) == outcome


@pytest.mark.parametrize(
    ("share", "finish", "outcome"),
    [(0, 0, "inconclusive"), (0.1, 0, "inconclusive"), (0.5, 0, "harm"), (0.1, 0.5, "harm")],
)
def test_the_recipe_decides_how_sure_harm_must_be(real, synthetic, monkeypatch, share, finish, outcome):
    """Every seed loses F1, by about the limit."""

    def matches(arena, recipes, seeds):
        labels, sides = np.zeros(len(arena.val), int), ([0.8] * 8, [0.77, 0.74] * 4)
        return [[detected(np.full(len(labels), each), labels) for each in side[:seeds]] for side in sides]

    monkeypatch.setattr(Arena, "matches", matches)
    params = quick(f"train.real_share={share}", f"train.real_finish={finish}", "gate.max_f1_drop=0.035")
    accepted, new = api.load_dataset(synthetic), api.load_dataset(write_yolo(Path("release"), scenes(24, 2)))
    trial = trial_of(real, Release([accepted], [accepted, new]), params)
    assert (trial.outcome, trial.smoothed.delta < -0.035, trial.smoothed.interval[1] < 0) == (outcome, True, True)


@pytest.mark.parametrize(("confidence", "blindness"), [(0.1, None), (0.9, SmallBoxes(4, 640))])
def test_a_blind_trial_neither_clears_nor_blocks(confidence, blindness):
    for after in (0.0, confidence):
        last = last_round(np.full((8, 40), confidence), np.full((8, 40), after), np.zeros(40, int), blindness=blindness)
        assert (last.outcome, last.seeds, bool(last.blindness)) == ("inconclusive", ROUNDS[0], True)


def test_a_small_val_split_says_how_many_images_would_do():
    small = Change(0.8, 0.8, np.zeros((6, 2)), seed_variance=0.0, validation_variance=0.03**2, groups=400)
    assert images_needed(small, 400, 0.03) == pytest.approx(400 * 1.88**2, rel=0.02)
    assert images_needed(replace(small, seed_variance=0.03**2), 400, 0.03) is None
