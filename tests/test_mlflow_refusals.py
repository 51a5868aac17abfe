import os
import re
import sys
from pathlib import Path

import mlflow
import psutil
import pytest
import toy
from conftest import gapguard, run, unaudited

pytestmark = unaudited


@pytest.fixture
def check(real, synthetic):
    toy.put(toy.write_yolo(Path("release"), toy.scenes(2, 2)) / "labels/f2_000.txt", "0 x")

    def check(*options):
        result = gapguard("check", "--real", real, "--baseline", synthetic, "--release", "release", *options)
        assert result.stdout.startswith("BLOCK") and "again to log" not in result.stderr
        return result.stderr

    return check


def logged(uri):
    client = mlflow.MlflowClient(uri)
    return len(client.search_runs([client.get_experiment_by_name("gapguard-checks").experiment_id]))


def test_a_file_store_is_told_how_to_allow_it(check, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := (tmp_path / "runs").as_uri())
    name, value = re.search(r"(MLFLOW_ALLOW\w+)=(\w+)", check()).groups()
    monkeypatch.setenv(name, value)
    assert ("MLflow" in check(), logged(uri)) == (False, 1)


def test_a_deleted_experiment_is_told_how_to_restore_it(check, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/runs.db")
    client = mlflow.MlflowClient(uri)
    client.delete_experiment(client.create_experiment("gapguard-checks"))
    run(*re.search("has been deleted.*`(.*)`", check())[1].split())
    assert ("MLflow" in check(), logged(uri)) == (False, 1)


def test_a_name_that_the_server_rejects_is_shown_with_its_cause(check):
    notice = check("--set", f"tracking.experiment={'x' * 600}")
    assert "maximum length" in notice and "tracking.experiment" in notice


def test_another_refusal_shows_its_cause_and_no_password(check, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "gopher://me:secret@127.0.0.1/runs")
    notice = check()
    assert "unsupported URI" in notice and "secret" not in notice


def test_mlflows_telemetry_is_off(monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    # Under pytest MLflow turns it off by itself, so what is tested is the switch, as MLflow reads it on import.
    script = """
import os, pathlib, sys
from gapguard.tracking.store import Store
sys.addaudithook(lambda event, what: event == "import" and what[0] == "mlflow" and print(os.getenv(SWITCH)))
SWITCH = "MLFLOW_DISABLE_TELEMETRY"
Store(pathlib.Path.cwd())
"""
    assert run(sys.executable, "-c", script).split() == ["true"]


def test_the_new_store_is_closed_when_it_is_moved_into_place(monkeypatch):
    from gapguard.tracking.store import Store

    moved, rename = [], os.replace

    def as_on_windows(source, target):
        moved.append(Path(source).resolve() in {Path(file.path) for file in psutil.Process().open_files()})
        rename(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    assert Store(Path.cwd()).experiment("e")
    assert moved == [False]
