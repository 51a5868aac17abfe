from pathlib import Path

import numpy as np
import pytest
from conftest import commit, gapguard, run
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from toy import put

from gapguard.workflows.history import Entry, calibrate, slow_decline


def entries(f1, bce=None, breaks=()):
    bce = [0.6] * len(f1) if bce is None else bce
    return [Entry(f"{i:040d}", "", "", 0, bce[i], f1[i], None, i > 0 and i not in breaks) for i in range(len(f1))]


@pytest.mark.parametrize(
    ("history", "flags"),
    [
        (entries([0.80, 0.78, 0.76, 0.75]), ["F1"]),
        (entries([0.80, 0.80, 0.70]), []),  # one release showed it
        (entries([0.80, 0.78, 0.76, 0.75], breaks=[2]), []),
        (entries([0.80, 0.79, 0.80, 0.78]), []),
        (entries([0.8] * 4, [0.64, 0.63, 0.62, 0.61]), ["Latent"]),
        (entries([0.8]), []),
    ],
)
def test_a_slow_decline_is_flagged(history, flags):
    assert [flag.split()[0] for flag in slow_decline(history, 0.03)] == flags


def test_data_in_git_counts_as_a_release_only_once_gapguard_is_set_up():
    run("git", "init")
    for file, text, subject in [
        ("data/synthetic/a.txt", "", "Before"),
        ("dvc.yaml", "stages: {gap_validate: {cmd: x}}", "Set up"),
        ("data/synthetic/b.txt", "", "Release"),
        ("dvc.lock", "schema: '2.0'", "Another stage"),
    ]:
        put(Path(file), text)
        commit(subject)
    assert [each["subject"] for each in gapguard("history", "--json").json["unrecorded"]] == ["Release"]


def test_the_calibration_matches_scikit_learn():
    random = np.random.default_rng(0)
    bce = 0.6 + random.normal(0, 0.001, 9).cumsum()
    f1 = 20 * (bce - 0.6) + 0.7 + random.normal(0, 0.004, 9)
    predicted = cross_val_predict(LinearRegression(), np.diff(bce)[:, None], np.diff(f1), cv=LeaveOneOut())
    fit = calibrate(entries(f1, bce))
    assert (fit.error, fit.predicted_f1_change) == pytest.approx(
        (np.abs(predicted - np.diff(f1)).mean(), predicted[-1])
    )
    assert fit.error < fit.error_without_bce
    assert calibrate(entries(f1[:5], bce[:5])) is None
