"""What macOS, Windows and other builds of torch do differently, as far as Linux can show it."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import gapguard, quick, run
from packaging.requirements import Requirement

from gapguard import api
from gapguard.features import runtime
from gapguard.workspace import Workspace

REPOSITORY = Path(__file__).parent.parent


def test_training_runs_on_a_device_without_foreach_kernels(real, monkeypatch, fresh_cache):
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_has_foreach_support", lambda *_: False)
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_device_has_foreach_support", lambda *_: False)
    assert api.train(real, quick("train.steps=2")).steps == 2


def test_data_on_another_drive_is_copied_in_or_named(real, synthetic, monkeypatch):
    relpath = os.path.relpath

    def as_on_windows(path, start=os.curdir):
        if Path(path) in (real, synthetic):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", as_on_windows)
    assert gapguard("init", "--real", real, "--synthetic", synthetic).exit_code == 0
    run("git", "commit", "--message", "Start")
    refused = gapguard("check", "--set", f"data.synthetic={synthetic}")
    assert (refused.exit_code, "outside the repository" in refused.stderr) == (2, True)


def test_a_spawned_worker_that_imports_a_stage_script_runs_no_stage():
    scripts = sorted((REPOSITORY / "stages").glob("gap_*.py"))
    spawn = """
import runpy, sys
for script in sys.argv[1:]:
    print(runpy.run_path(script, run_name="__mp_main__")["__name__"])
"""
    assert run(sys.executable, "-c", spawn, *scripts).split() == ["__mp_main__"] * 11
    assert all('if __name__ == "__main__":' in script.read_text() for script in scripts)


def test_bf16_is_not_chosen_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert runtime.choose_precision("auto", torch.device("cpu")) == "bf16"
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert runtime.choose_precision("auto", torch.device("cpu")) == "fp32"


def test_fp32_on_cuda_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert runtime.choose_device("auto").type == "cuda" and not torch.backends.cudnn.allow_tf32


def test_the_package_keeps_the_torch_and_the_ultralytics_that_are_there():
    required = map(Requirement, tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"])
    allowed = {each.name: each.specifier for each in required}
    assert "2.99" in allowed["torch"] and "8.4.150" in allowed["ultralytics"] and "8.4.999" in allowed["ultralytics"]


@pytest.mark.parametrize("engine", ["light", "cached"])
def test_on_mps_no_batch_norm_learns_from_channels_last(real, monkeypatch, fresh_cache, engine):
    on_mps, layouts = runtime.training_layout(torch.device("mps")), set()
    for module in ("features.feature_maps", "training.engines.heads", "training.engines.light"):
        monkeypatch.setattr(f"gapguard.{module}.training_layout", lambda _: on_mps)

    def watch(layer, inputs):
        if isinstance(layer, torch.nn.BatchNorm2d) and inputs[0].requires_grad:
            layouts.add(inputs[0].is_contiguous())

    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        api.train(real, quick(f"train.engine={engine}", "train.steps=2", "model.precision=fp32"))
    assert layouts == {True}


@pytest.mark.parametrize(("quota", "threads", "expected"), [(1, "", 1), (64, "1", 1), (64, "3,2", 3), (2, "8", 2)])
def test_cores_heed_a_containers_quota_and_omp_num_threads(monkeypatch, quota, threads, expected):
    script = f"""
import io, os, builtins
os.cpu_count, os.sched_getaffinity, exists, opened = lambda: 64, lambda _: range(64), os.path.exists, open
os.path.exists = lambda path: path == "/sys/fs/cgroup/cpu.max" or exists(path)
quota = "{quota}000 1000"
builtins.open = lambda path, *a, **k: io.StringIO(quota) if str(path).endswith("cpu.max") else opened(path, *a, **k)
from gapguard.process import cores
print(cores())
"""
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert int(run(sys.executable, "-c", script)) == expected


def test_a_ray_task_gets_the_drivers_kind_of_device():
    from gapguard.training.on_ray import OnRay

    workspace = Workspace(quick())
    assert json.loads(OnRay(workspace)._on_worker.args[0])["model"]["device"] == workspace.backbone.device.type


def test_the_mlflow_plugin_holds_whichever_is_imported_first():
    script = """
from gapguard.tracking.dataset_source import DvcDatasetSource
import mlflow.data
print(DvcDatasetSource in mlflow.data.get_registered_sources())
"""
    assert run(sys.executable, "-W", "error::UserWarning", "-c", script).split() == ["True"]


@pytest.mark.parametrize("command", [[], ["check"], ["init"]])
def test_help_shows_no_value_after_a_flag(command):
    text = run(sys.executable, "-m", "gapguard", *command, "--help")
    assert "--help" in text and not re.search("<bool", text)


def test_the_weights_that_were_hashed_are_those_that_are_loaded(synthetic, yolov8n, fresh_cache):
    toy.put("teams/own.pt", "What Ultralytics would load in its place.")
    shutil.copy(yolov8n, toy.put("team's/own.pt", ""))
    result = api.measure(synthetic, quick("model.backbone=team's/own.pt"), spaces=["latent"])
    assert np.isfinite(result.measures["latent"]["bce"].mean)


def test_a_head_from_other_training_code_is_not_reused(real, fresh_cache, tmp_path, monkeypatch):
    package = shutil.copytree(Path(api.__file__).parent, tmp_path / "gapguard")
    script = f"""
import logging, sys
from gapguard import api
logging.basicConfig(stream=sys.stdout, level="INFO")
api.train(sys.argv[1], api.load_params(None, {[*toy.QUICK, "train.steps=2"]}))
"""

    def trains():
        return "Training real only" in run(sys.executable, "-c", script, real)

    assert (trains(), trains()) == (True, False)
    [engine] = package.rglob("heads.py")
    toy.put(engine, engine.read_text().replace("_WEIGHT_DECAY = ", "_WEIGHT_DECAY = 2 * "))
    assert trains()
