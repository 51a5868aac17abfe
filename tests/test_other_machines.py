"""What macOS, Windows and other builds of torch do differently, as far as Linux can show it."""

import os
import re
import shutil
import sys
import tomllib
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import gapguard, quick, run
from packaging.requirements import Requirement

from gapguard import api
from gapguard.features import runtime
from gapguard.features.inference import for_inference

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
    unguarded = toy.put("older.py", "from gapguard import pipeline\n\npipeline.run(pipeline.train)\n")
    scripts = sorted((REPOSITORY / "stages").glob("gap_*.py"))
    spawn = """
import runpy, sys
for script in sys.argv[1:]:
    print(runpy.run_path(script, run_name="__mp_main__")["__name__"])
"""
    assert run(sys.executable, "-c", spawn, unguarded, *scripts).split() == ["__mp_main__"] * 11
    assert all('if __name__ == "__main__":' in script.read_text() for script in scripts)


def test_bf16_is_not_chosen_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert runtime.choose_precision("auto", torch.device("cpu")) == "bf16"
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert runtime.choose_precision("auto", torch.device("cpu")) == "fp32"


def test_bf16_runs_on_a_torch_without_the_private_operators(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", lambda renamed: None)
    plain, maps = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3)), torch.randn(2, 4, 8, 8)
    fast = for_inference(deepcopy(plain), torch.device("cpu"), torch.bfloat16)
    assert torch.allclose(fast(maps.bfloat16()).float(), plain(maps), atol=0.05)

    required = map(Requirement, tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"])
    assert "2.99" not in next(each.specifier for each in required if each.name == "torch")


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
        return "Training RW only" in run(sys.executable, "-c", script, real)

    assert (trains(), trains()) == (True, False)
    [engine] = package.rglob("heads.py")
    toy.put(engine, engine.read_text().replace("_WEIGHT_DECAY = ", "_WEIGHT_DECAY = 2 * "))
    assert trains()
