from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gapguard.data.findings import Finding
from gapguard.gate.looks import TAIL, outcome_of
from gapguard.gate.trial import images_needed
from gapguard.gate.verdict import decide
from gapguard.scoring.comparison import Change, compare
from gapguard.scoring.matching import f1_of


@pytest.mark.parametrize(
    ("finding", "rule", "flagged", "excess_below", "outcome", "stress", "verdict"),
    [
        ("error", "trial", False, False, "clear", None, "block"),
        ("warning", "trial", False, False, "clear", None, "pass"),
        (None, "paper", True, False, "clear", None, "block"),
        (None, "paper", False, False, None, None, "pass"),
        (None, "trial", False, False, "harm", None, "block"),
        (None, "trial", True, True, None, None, "block"),
        (None, "trial", True, False, None, None, "warn"),
        (None, "trial", False, False, "inconclusive", None, "warn"),
        (None, "trial", True, True, "clear", None, "warn"),
        (None, "trial", True, False, "clear", None, "pass"),
        (None, "trial", False, True, None, None, "pass"),
        (None, "trial", False, False, "clear", "harm", "warn"),
    ],
)
def test_the_verdict_table(finding, rule, flagged, excess_below, outcome, stress, verdict):
    findings = [Finding("code", finding, "", ())] if finding else []
    trend = SimpleNamespace(flagged=flagged, worse_than_growth=excess_below)
    trial = outcome and SimpleNamespace(outcome=outcome, stress_test=stress and SimpleNamespace(outcome=stress))
    assert decide(findings, trend, trial, rule) == verdict


@pytest.mark.parametrize(
    ("audited", "inherited", "outcome", "verdict"),
    [
        ("faulty", [False], None, "block"),
        ("faulty", [True, False], "clear", "block"),
        ("faulty", [True], "clear", "warn"),
        ("faulty", [True], None, "warn"),
        ("blind", [], None, "warn"),
        ("blind", [], "clear", "pass"),
        ("clean", [], None, "pass"),
        ("clean", [], "harm", "block"),
    ],
)
def test_the_audits_part_in_the_verdict(audited, inherited, outcome, verdict):
    audit = SimpleNamespace(outcome=audited, faults=[SimpleNamespace(inherited=each) for each in inherited])
    trial = outcome and SimpleNamespace(outcome=outcome, stress_test=None)
    assert decide([], None, trial, "trial", audit=audit) == verdict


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


@pytest.mark.parametrize(("seed_noise", "image_noise"), [(0.04, 0.0), (0.0, 0.15), (0.02, 0.1)])
def test_the_interval_covers_both_seed_and_validation_noise(seed_noise, image_noise):
    """Each image has one object, found in part; the candidate finds 0.05 less of it on average."""
    random, covered = np.random.default_rng(0), []

    def counts(found):
        return np.stack([found, found, np.ones_like(found)], axis=-1)[:, :, None]

    truth = f1_of(np.array([0.55, 0.55, 1])) - f1_of(np.array([0.6, 0.6, 1]))
    for _ in range(200):
        after = 0.55 + random.normal(0, seed_noise, (3, 1)) + random.normal(0, image_noise, (1, 40))
        low, high = compare(counts(np.full((3, 40), 0.6)), counts(after), np.arange(40)).interval(TAIL)
        covered.append(low <= truth <= high)
    assert 0.88 <= np.mean(covered) <= 0.99


def test_a_small_val_split_says_how_many_images_would_do():
    small = Change(0.8, 0.8, np.zeros((6, 2)), seed_variance=0.0, validation_variance=0.03**2, groups=400)
    assert images_needed(small, 400, 0.03) == pytest.approx(400 * 1.88**2, rel=0.02)
    assert images_needed(replace(small, seed_variance=0.03**2), 400, 0.03) is None
