import sys
from pathlib import Path

import pytest
import toy
from conftest import gapguard, run
from toy import put

from gapguard.errors import UsageError
from gapguard.params import Params, load_params


def test_only_the_gapguard_section_is_read():
    assert load_params() == Params()
    put("params.yaml", "\ufeffmodel: {imgsz: 1}\r\ngapguard:\r\n  model: {imgsz: 320}\r\n  gate:\r\n")
    params = load_params(None, ["gate.max_f1_drop=1e-2", "augment.rw-on-vw.patches=3"])
    assert (params.model.imgsz, params.gate.max_f1_drop, params.augment.rw_on_vw.patches) == (320, 0.01, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gapguard: {model: {imgsize: 320}}", "gapguard.model: unknown key 'imgsize'. Did you mean 'imgsz'"),
        ("gapgaurd: {}", "Did you mean 'gapguard'"),
        ("gapguard: {model: {imgsz: 100}}", "multiple of 32"),
        ("gapguard:\n  gate:\n    max_f1_drop: 0,03", "found '0,03'"),
        ("gapguard: {train: {steps: true}}", "takes no true or false"),
        ("gapguard: {data: {group_by: '('}}", "regular expression"),
        ("gapguard:\n  gate: {}\n  gate: {}", "duplicate key"),
        ("gapguard: {train: {real_share: 50}}", "gapguard.train.real_share: Input should be less than 1"),
        ("gapguard: {version: 2}", "gapguard.version"),
    ],
)
def test_a_wrong_parameter_names_the_file_and_the_mend(content, message):
    with pytest.raises(UsageError, match=f"(?s)params.yaml.*{message}"):
        load_params(put("params.yaml", content))


def test_a_name_outside_the_encoding_of_stdout_is_escaped(monkeypatch):
    toy.write_yolo(Path("good"), toy.scenes(3, 0))
    put("good/classes.txt", "车")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "\\u8f66" in run(sys.executable, "-m", "gapguard", "validate", "good")


def test_help_imports_nothing_heavy():
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from gapguard.cli import main; main()"
    words = set(run(sys.executable, "-c", script, "--help").split())
    assert "check" in words
    assert not words & {"torch", "numpy", "mlflow", "pydantic", "great_expectations"}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["validate", "nowhere"], 2, "nowhere is not a folder"),
        (["measure", "empty"], 2, "empty holds no images"),
        (["measure", "broken"], 1, "broken/images/a.png cannot be read"),
        (["train", "--real", "broken"], 1, "f0_000.txt, line 1"),
        (["measure", "good", "--space", "pixel"], 2, "no space 'pixel'"),
        (["measure", "good", "--set", "model.bakbone=x"], 2, "Did you mean 'backbone'"),
        (["measure", "good", "--params", "none.yaml"], 2, "none.yaml"),
        (["check", "--real", "good"], 2, "--release"),
        (["check", "--base", "main"], 2, "not in a Git repository"),
        (["check", "--real", "good", "--release", "good", "--report", "good/out"], 2, "inside the dataset"),
        (["augment", "cutmix", "--real", "good", "--synthetic", "good", "--count", "1", "--out", "o"], 2, "mixup"),
        (["augment", "mixup", "--real", "good", "--synthetic", "good", "--count", "1", "--out", "broken"], 2, "exists"),
        (["augment", "mixup", "--real", "good", "--synthetic", "broken", "--count", "1", "--out", "o"], 1, "a.png"),
        (["init", "--real", "good"], 2, "--synthetic"),
        (["init", "--real", "good", "--synthetic", "nowhere"], 2, "nowhere"),
    ],
)
def test_bad_input_ends_with_a_message_and_writes_nothing(tmp_path, arguments, code, message):
    Path("empty").mkdir()
    toy.write_yolo(Path("good"), toy.scenes(6, 0))
    toy.write_yolo(Path("broken"), toy.scenes(2, 0))
    put("broken/images/a.png", "not an image")
    put("broken/labels/f0_000.txt", "0 x")
    before = toy.snapshot(tmp_path)
    result = gapguard(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert toy.snapshot(tmp_path) == before


def test_each_command_prints_its_documented_keys_and_a_table(real, synthetic):
    assert gapguard("validate", real, "--json").json.keys() >= {
        "schema_version",
        "format",
        "images",
        "boxes",
        "classes",
        "findings",
    }
    assert gapguard("train", "--real", real, "--json").json.keys() >= {"f1", "precision", "recall", "map50"}
    measured = gapguard("measure", synthetic, "--against", real, "--json").json
    assert measured["measures"]["latent"]["bce"].keys() >= {"mean", "std", "exact", "eq1"}
    assert measured["cross"]["latent"].keys() >= {"bce", "fid", "kid_test_resnet", "coverage", "object_bce/car"}
    assert measured["cross"]["prediction"]["confidence_shift"]["mean"] is not None
    assert measured["measures"]["prediction"]["is_test_resnet"]["mean"] >= 1
    assert "Closer is" in gapguard("measure", synthetic, "--against", real).stdout
    assert "mAP50-95" in gapguard("train", "--real", real).stdout


def test_names_are_not_obeyed_by_the_terminal():
    toy.write_yolo(Path("set"), toy.scenes(2, 0))
    put("set/images/[red]\x1b[2J\n::error::.png", "not an image")
    result = gapguard("validate", "set")
    assert result.exit_code == 1
    assert r"[red]\x1b[2J\n::error::.png" in result.stdout
