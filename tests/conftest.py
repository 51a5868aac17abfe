import gc
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests
import toy
from ruamel.yaml import YAML
from typer.testing import CliRunner
from warm import dvc

from gapguard import api
from gapguard.audit import witnesses
from gapguard.audit.case import Case, grouped
from gapguard.audit.run import _result
from gapguard.cli import app
from gapguard.progress import log
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

# Keeps Ray on loopback, which it would otherwise swap for this machine's address. It reads this on import.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
gc.set_threshold(100_000)  # as the commands do


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(url):
    for _ in range(240):
        try:
            return requests.get(url, timeout=5)
        except requests.ConnectionError:
            time.sleep(0.5)
    raise TimeoutError(url)


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "GITHUB_STEP_SUMMARY", "RAY_ADDRESS", "GAPGUARD_DEBUG"):
            patch.delenv(name, raising=False)
        settings = {
            "GAPGUARD_CACHE_DIR": str(home / "cache"),
            "GAPGUARD_WEIGHTS_MIRROR": f"http://127.0.0.1:{free_port()}",
            "YOLO_OFFLINE": "true",
            "YOLO_CONFIG_DIR": str(home),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(home / "dvc"),
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "RAY_USAGE_STATS_ENABLED": "0",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "GIT_CONFIG_GLOBAL": str(toy.put(home / "gitconfig", "[user]\nname = test\nemail = test@example.com\n")),
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_stale_log_handler():
    """A command that ran in this process leaves a handler on a stream that CliRunner has closed."""
    log.handlers.clear()


@pytest.fixture(scope="session", autouse=True)
def brief_witness():
    """The audit's detector learns the toy scenes long before its training ends."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(witnesses, "_TRAINING", WITNESS_TRAINING.model_copy(update={"steps": 100}))
        yield


@pytest.fixture
def whole_witness(monkeypatch):
    monkeypatch.setattr(witnesses, "_TRAINING", WITNESS_TRAINING)


@pytest.fixture
def labels_taken_on_trust(monkeypatch):
    """For checks of something else, which would spend most of their time on one more audit of sound labels."""

    def unexamined(real, _accepted, judged, *_):
        return _result([Case(name, samples, real.classes) for name, samples in grouped(judged).items()], [], []), False

    monkeypatch.setattr("gapguard.audit.run.audit_frames", unexamined)


unaudited = pytest.mark.usefixtures("labels_taken_on_trust")


@pytest.fixture
def two_cores(monkeypatch):
    """`make test` gives each worker one."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("GAPGUARD_TEST_DATA"):
        pytest.skip("GAPGUARD_TEST_DATA does not name the folder of public datasets")
    return STARTED_IN / os.environ["GAPGUARD_TEST_DATA"]


STARTED_IN, WITNESS_TRAINING = Path.cwd(), witnesses._TRAINING


def _guarded(root):
    """Whatever the tests run on it, a dataset stays byte for byte the same."""
    before = toy.snapshot(root)
    yield root
    assert toy.snapshot(root) == before


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    yield from _guarded(toy.write_real(tmp_path_factory.mktemp("real")))


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    yield from _guarded(toy.write_yolo(tmp_path_factory.mktemp("synthetic"), toy.scenes(24, 1)))


def quick(*overrides):
    from gapguard.params import parse_params

    return parse_params(b"", "test", [*toy.QUICK, *overrides])


@pytest.fixture(scope="session")
def params():
    return quick()


def backbone_of(params):
    return Workspace(params).backbone


def trial_of(real, release, params):
    """The trial alone, also of a release that the audit would block first."""
    from gapguard.gate.trial import run_trial
    from gapguard.report.trial_text import trial_result

    team = Team.of(api.load_dataset(real, params, real=True), params.train)
    return trial_result(run_trial(team, release, Workspace(params), Mixture.of(params.train)), release)


def set_options(settings=toy.QUICK):
    return [word for each in settings for word in ("--set", each)]


def gapguard(*arguments, settings=toy.QUICK):
    """Run a command in this process. With --json, the result has `.json`."""
    words = [*map(str, arguments[:1]), *set_options(settings), *map(str, arguments[1:])]
    quiet = {"YOLO_VERBOSE": "false"}  # as in a process of gapguard's own
    result = CliRunner().invoke(app, words, env=quiet, catch_exceptions=False)
    if "--json" in words:
        result.json = json.loads(result.stdout)
    return result


def run(*command, cwd=None, code=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def set_param(section, key, value):
    document = YAML().load(Path("params.yaml"))
    document["gapguard"][section][key] = value
    YAML().dump(document, Path("params.yaml"))


def commit(message):
    run("git", "add", "--all")
    run("git", "commit", "--message", message)


@pytest.fixture(scope="session")
def repository(tmp_path_factory, real):
    """The project lies in ml/, and its remote beside the repository."""
    from repositories import start_project

    root = tmp_path_factory.mktemp("team")
    run("git", "init", "--initial-branch=main", root / "repository")
    toy.write_yolo(root / "repository/ml/data/synthetic/first", toy.scenes(12, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root / "repository/ml")
        dvc("init", "--subdir")
        dvc("remote", "add", "--default", "store", "../../remote")
        start_project(real, "--ci", "github")
        gapguard("init", "--real", "data/real", "--synthetic", "data/synthetic", "--ci", "gitlab")
        commit("Add GitLab's job")
        run("git", "branch", "--force", "main")
        dvc("push", "data/real.dvc", "data/synthetic.dvc")
    return root


@pytest.fixture
def project_in_a_subfolder(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(repository, tmp_path / "team") / "repository/ml")


@pytest.fixture(scope="session")
def yolov8n(tmp_path_factory):
    """A checkpoint saved by Ultralytics itself. Its BatchNorms have seen images, so its features vary."""
    import numpy as np
    import torch

    from gapguard.features import yolo

    from ultralytics import YOLO  # isort: skip

    torch.manual_seed(0)
    model = YOLO("yolov8n.yaml")
    assert isinstance(model.model, yolo.DetectionModel)
    images = np.stack([pixels for pixels, _ in toy.scenes(16, 0).values()])
    with torch.no_grad():
        for _ in range(150):
            model.model.train()(
                torch.from_numpy(images[np.random.default_rng(_).permutation(16)[:4]]).permute(0, 3, 1, 2) / 255
            )
    path = tmp_path_factory.mktemp("weights") / "yolov8n.pt"
    model.save(path)
    return path


@pytest.fixture
def load():
    return api.load_dataset
