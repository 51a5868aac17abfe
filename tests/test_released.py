"""What a release gave to users keeps working. tests/released holds what each release wrote."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import mlflow
import pytest
import surface
import toy
from conftest import commit, gapguard, run, unaudited
from warm import dvc, python, repro

from gapguard import api
from gapguard.training.mixture import Mixture

pytestmark = unaudited

RELEASED = Path(__file__).parent / "released"


def test_the_released_surface_is_all_still_there(real, synthetic):
    parts = [surface.python_surface(), surface.command_surface(), surface.params_surface(), surface.plugin_surface()]
    today = {line for part in (*parts, surface.json_surface(real, synthetic)) for line in part}
    released = {line for file in RELEASED.glob("surface-*.txt") for line in file.read_text().splitlines()}
    assert len(released) > 1000
    gone = [line for line in sorted(released - today) if ".explanation.labels" not in line]  # as CHANGELOG.md says
    assert gone == [
        "params train.real_finish=0.0",
        "params train.real_share=null",
    ]  # defaults


def test_the_api_exports_the_types_of_its_results(real, synthetic, params):
    assert type(api.validate(synthetic)) is api.Validation
    assert type(api.check(real, synthetic, params, baseline=[synthetic], replaces=True)) is api.CheckResult
    exported = {name: getattr(api, name).__name__ for name in api.__all__ if name[0].isupper()}
    assert exported.keys() >= {"AugmentResult", "Finding", "GapResult", "StudyResult", "TrainResult"}
    assert list(exported) == list(exported.values())
    assert run(sys.executable, "-c", "import sys, gapguard.api; print('torch' in sys.modules)").strip() == "False"


@pytest.fixture(scope="module", params=["14629a6", "5963c1d"])
def unpacked(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASED / f"project-{request.param}.tar.xz") as archive:
        archive.extractall(root, filter="data")
    python("-m", "mlflow", "db", "upgrade", f"sqlite:///{root}/mlflow.db")  # as after any upgrade of MLflow
    return root


@pytest.fixture
def project(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "project"))


def check_on(branch):
    run("git", "switch", branch)
    dvc("checkout", "data/synthetic.dvc")
    return check()


def check():
    return gapguard("check", "--base", "main", "--no-trial", "--no-track", "--json", settings=())


def test_a_released_projects_history_runs_and_data_open_whole(project):
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    experiment = client.get_experiment_by_name("gapguard").experiment_id
    history = gapguard("history", "--json", "--track", settings=()).json["releases"]
    assert [(each["synthetic_images"], each["verdict"], each["comparable"]) for each in history] == [
        (6, None, False),
        (9, "warn", True),
    ]
    stored = (run("git", "show", f"{commit}:results/gapguard/measure.json") for commit in ("main~", "main"))
    bce = [json.loads(each)["measures"]["latent"]["bce"]["mean"] for each in stored]
    assert [each["latent_bce"] for each in history] == bce

    first, _ = client.search_runs([experiment], order_by=["start_time"])  # and tracking again made no third
    [logged] = [each.dataset for each in first.inputs.dataset_inputs if each.dataset.name == "synthetic"]
    restored = mlflow.data.get_source(logged).load("../restored")
    assert toy.snapshot(Path(restored, "first")) == toy.snapshot("data/synthetic/first") != {}
    assert not Path(restored, "second").exists()


def test_a_released_projects_own_stage_scripts_still_run(project):
    stored = json.loads(Path("results/gapguard/train.json").read_text())
    repro("gap_train", force=True, single_item=True)
    trained = json.loads(Path("results/gapguard/train.json").read_text())
    assert (trained["model"], trained["added_images"]) == (stored["model"], 9)
    assert Mixture.of(api.load_params().train) == Mixture()  # pooled, as it was
    assert trained["f1"] == pytest.approx(stored["f1"], abs=0.25)  # of six boxes, on another processor


def test_a_released_manifest_and_its_weights_are_read(project):
    mixed = api.load_dataset("mixed")
    written = json.loads(Path("mixed/labels/mixup_0000004.weights").read_text())["weights"]
    assert (mixed.augmented, [box.weight for box in mixed.samples[4].boxes]) == (True, written)
    assert api.validate(mixed).findings == []


@pytest.mark.parametrize(
    ("branch", "reason"), [("rejected-row", "The stray row is harmless"), ("difficult", "Vans are on their way")]
)
def test_a_released_waiver_holds_for_its_release_and_for_no_later_error(project, branch, reason):
    waived = check_on(branch)
    assert (waived.exit_code, waived.json["waiver"]["reason"]) == (0, reason)

    label = Path("data/synthetic/first/labels/f1_001.txt")
    toy.put(label, label.read_text() + "0 48 32 9 9\n")
    later = check()
    assert (later.exit_code, later.json["waiver"]) == (1, None)


def test_a_released_waiver_that_was_merged_covers_no_other_release(project):
    run("git", "merge", "rejected-row")
    dvc("checkout", "data/synthetic.dvc")
    run("git", "switch", "--create", "unrelated")
    label = Path("data/synthetic/second/labels/f2_000.txt")
    toy.put(label, label.read_text() + "0 48 32 9 9\n")
    dvc("add", "data/synthetic")
    commit("Add a row in pixels")
    later = check()
    assert (later.exit_code, later.json["waiver"]) == (1, None)


@pytest.mark.parametrize("unpacked", ["5963c1d"], indirect=True)
def test_a_released_repair_is_read_and_a_waiver_on_kitti_data_holds(project):
    repaired = api.load_dataset("repaired")
    assert (len(repaired), repaired.findings) == (24, ())
    assert check_on("dont-care").json["waiver"]["reason"] == "The notes are harmless"
