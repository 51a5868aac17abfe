"""One project that `init` made and `dvc repro` ran, followed through its data versions."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import manual
import mlflow
import pytest
import toy
from conftest import commit, free_port, gapguard, run, unaudited, wait_for
from dvc.repo import Repo
from warm import dvc, python, repro

from gapguard.tracking.dataset_source import DvcDatasetSource

pytestmark = unaudited

SMALL = [
    *toy.QUICK,
    "train.steps=10",
    "study.steps=4",
    "study.amounts=[10]",
    "augment.vae.steps=3",
    "recipe.steps=3",
    "gate.trial_steps=10",
    "recipe.seeds=2",
]


@pytest.fixture(scope="module")
def first_version(tmp_path_factory, real, synthetic):
    root = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert gapguard("init", "--real", real, "--synthetic", synthetic, settings=SMALL).exit_code == 0
        repro()
        commit("Accept the first renders")
    return root


@pytest.fixture
def project(first_version, tmp_path, monkeypatch):
    shutil.copytree(first_version, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")


def runs(experiment="gapguard", uri=None):
    client = mlflow.MlflowClient(uri or f"sqlite:///{Path('mlflow.db').absolute()}")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id], order_by=["start_time"])


def outdated():
    with Repo() as repo:
        return {stage.removeprefix("gap_") for stage in repo.status() if not stage.startswith("gap_track")}


def test_a_second_repro_trains_nothing_and_makes_no_second_run(project, real, synthetic):
    assert outdated() == set()
    assert list(repro()) == [f"python stages/gap_track.py{what}" for what in ("", " recipe", " advice", " study")]
    [version] = runs()
    assert version.data.metrics.keys() >= {"f1", "rw_only/f1", "gap/latent/bce", "gap/image/ssim", "gap/latent/fid"}
    assert (
        version.data.metrics["gap/latent/bce"]
        == json.loads(Path("results/gapguard/measure.json").read_text())["measures"]["latent"]["bce"]["mean"]
    )
    assert version.data.tags["mlflow.source.git.commit"] == run("git", "rev-parse", "HEAD").strip()
    assert version.data.tags["gapguard.synthetic.dvc_hash"] in Path("data/synthetic.dvc").read_text()
    [logged] = Path(url2pathname(urlparse(version.info.artifact_uri).path)).glob("*.pt")
    assert logged.read_bytes() == Path("results/gapguard/detector/detector.pt").read_bytes()
    assert len(runs("gapguard-recipes")) == 1 + 7
    assert len(runs("gapguard-study")) == 1 + 3 + 7
    [advice] = runs("gapguard-advice")
    [exported] = [each.dataset for each in advice.inputs.dataset_inputs if each.dataset.name == "advised"]
    assert toy.snapshot(mlflow.data.get_source(exported).load()) == toy.snapshot("results/gapguard/advised")
    assert (toy.snapshot("data/real"), toy.snapshot("data/synthetic")) == (toy.snapshot(real), toy.snapshot(synthetic))
    assert run("git", "status", "--porcelain") == ""


def test_the_logged_model_predicts_as_its_checkpoint_does_and_names_its_data(project, real):
    from ultralytics import YOLO

    [version], uri = runs(), f"sqlite:///{Path('mlflow.db').absolute()}"
    [model] = mlflow.MlflowClient(uri).search_logged_models([version.info.experiment_id])
    hashes = {role: version.data.tags[f"gapguard.{role}.dvc_hash"] for role in ("real", "synthetic")}
    assert {each.dataset_name: each.dataset_digest for each in model.metrics} == hashes
    assert {each.key: each.value for each in model.metrics}["f1"] == version.data.metrics["f1"]
    assert (model.source_run_id, str(model.status)) == (version.info.run_id, "READY")

    script = """
import json, sys, mlflow
sys.modules |= dict.fromkeys(name for name in sys.modules if name.startswith("gapguard"))
mlflow.set_tracking_uri(sys.argv[1])
[found] = mlflow.pyfunc.load_model(sys.argv[2], model_config={"confidence": 1e-4}).predict(sys.argv[3:])
print(json.dumps([[each.label, each.box] for each in found]))
"""
    image = min((real / "test/images").iterdir())
    found = json.loads(python("-c", script, uri, model.model_uri, image).splitlines()[-1])
    [expected] = YOLO("results/gapguard/detector/detector.pt").predict(image, conf=1e-4)
    assert len(expected) and found == [["car", box] for box in expected.boxes.xyxy.tolist()]
    assert Path(url2pathname(urlparse(version.info.artifact_uri).path), "releases.png").exists()


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ("mixup: {seed: 0}", "mixup: {seed: 1}", {"augment@mixup", "advise"}),
        ("latent_channels: 16", "latent_channels: 8", {"vae", "advise"}),
        ("max_f1_drop: 0.03", "max_f1_drop: 0.05", set()),
        ("min_contrast: 1.0", "min_contrast: 2.0", {"validate"}),
        ("image_size: 24", "image_size: 32", {"measure"}),
        ("timeout_s: 21600.0", "timeout_s: 60.0", set()),
        ("real_share: auto", "real_share: 0.5", {"train", "advise"}),
        ("weights: {}", "weights: {synthetic: 2}", {"train", "measure_predictions", "advise"}),
        ("    seeds: 2", "    seeds: 4", {"recipe"}),
    ],
)
def test_a_parameter_outdates_only_what_it_touches(project, old, new, stages):
    toy.put("params.yaml", Path("params.yaml").read_text().replace(old, new))
    found = outdated()
    assert {stage for stage in found if not stage.startswith("study")} == stages
    assert any(stage.startswith("study") for stage in found) == bool(stages & {"measure", "train"})


def test_a_broken_contract_stops_the_pipeline_before_training(project):
    toy.put("data/synthetic/labels/f1_000.txt", "0 48 32 9 9")
    done = subprocess.run(["dvc", "repro", "gap_train"], capture_output=True, text=True, check=False)
    assert done.returncode and "f1_000.txt, line 1" in done.stdout and "gap_train.py" not in done.stdout


def test_a_second_version_shows_in_dvc_in_history_and_on_a_real_server(project, synthetic, tmp_path, monkeypatch):
    toy.write_yolo(Path("data/synthetic/new"), toy.scenes(8, 2))
    repro("gap_track")
    assert "gap/latent/bce" in dvc("metrics", "diff")
    dvc("plots", "show", "--out", tmp_path / "plots")
    assert "Latent PCA" in (tmp_path / "plots/index.html").read_text()
    verdict = gapguard("check", "--no-trial", "--json", settings=()).json["verdict"]
    assert runs()[-1].data.tags["verdict"] == verdict  # a check that comes after the pipeline
    commit("Add renders")
    history = gapguard("history", "--json", "--plot", tmp_path / "history.png", settings=()).json
    assert [(each["synthetic_images"], each["verdict"], each["comparable"]) for each in history["releases"]] == [
        (24, None, False),
        (32, verdict, True),
    ]
    assert "Add renders" in gapguard("history", settings=()).stdout

    uri = f"http://127.0.0.1:{free_port()}"
    options = [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--port",
        uri.rpartition(":")[2],
        "--workers",
        "1",
    ]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options], cwd=tmp_path, start_new_session=True
    )
    try:
        wait_for(f"{uri}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        for _ in range(2):
            gapguard("history", "--track", settings=())
        versions = runs(uri=uri)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert [each.data.metrics["images/synthetic"] for each in versions] == [24, 32]
    assert dict(versions[0].data.params.items() - versions[1].data.params.items()).keys() == {"data.synthetic.version"}
    [logged] = [each.dataset for each in versions[0].inputs.dataset_inputs if each.dataset.name == "synthetic"]
    script = """
import sys, mlflow
mlflow.data.get_source(mlflow.entities.Dataset("", "", *sys.argv[1:3])).load(sys.argv[3])
"""
    run(sys.executable, "-c", script, logged.source_type, logged.source, tmp_path / "restored", cwd=tmp_path)
    assert toy.snapshot(tmp_path / "restored") == toy.snapshot(synthetic)


@pytest.mark.parametrize(
    "page", [page for page in manual.PAGES if manual.commands(page) and page.stem != "tutorial"], ids=lambda p: p.stem
)
def test_the_manuals_commands_run(project, page, monkeypatch):
    toy.write_yolo(Path("renders/new"), toy.scenes(8, 2))
    toy.put("photo.jpg", toy.scenes(1, 3)["f3_000"][0])
    for command in manual.commands(page):
        program, *words = shlex.split(command, comments=True)
        if program == "gapguard" and words != ["ui"]:  # the tutorial serves that
            done = gapguard(*words, settings=())
            assert done.exit_code == 0, done.output
        elif program == "make":  # these install, and run this very test
            run("make", "--dry-run", *words, cwd=manual.REPOSITORY)
        elif words[0] == "repro":
            repro(*words[1:])
        elif program == "python":  # the benchmarks' reports
            monkeypatch.chdir(manual.REPOSITORY)
            python(*(each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])))
        elif program == "dvc":
            dvc(*words)
        elif program != "gapguard":
            run(program, *words)
    for script in manual.blocks(page, "python") if page.stem in ("mlflow", "json") else ():
        python("-c", script)


def release(seed):
    toy.write_yolo(Path(f"data/synthetic/run{seed}"), toy.scenes(4, seed))
    dvc("add", "data/synthetic")
    commit(f"Add run {seed}")


def test_history_lists_a_release_that_was_merged_without_its_results(project):
    release(2)
    verdict = gapguard("check", "--base", "HEAD~", "--no-trial", "--json", settings=()).json["verdict"]
    release(3)
    history = gapguard("history", "--json", settings=()).json
    gaps = [(each["subject"], each["position"], "Run that now" in each["missing"]) for each in history["unrecorded"]]
    assert (len(history["releases"]), gaps) == (1, [("Add run 2", 1, False), ("Add run 3", 1, True)])
    assert [each["verdict"] for each in history["unrecorded"]] == [verdict, None]

    repro("gap_track")
    commit("Catch up")
    table = gapguard("history", settings=()).stdout
    assert (
        re.search(rf"(?s)Accept the first.*Add run 2 .* no results[ –]*{verdict}.*Catch up .* 32 ", table)
        and "Add run 3" not in table
    )


def test_results_from_the_run_cache_are_tracked(project):
    for path in ("mlflow.db", "dvc.lock", "results/gapguard/train.json", "results/gapguard/measure.json"):
        Path(path).unlink()
    assert not any("gap_train.py" in command for command in repro("gap_track"))
    assert len(runs()) == 1 and Path("results/gapguard/train.json").exists()


def test_a_version_loads_from_the_remote_of_a_git_url(project, synthetic, tmp_path, monkeypatch):
    dvc("remote", "add", "--default", "store", tmp_path / "remote")
    dvc("push", "data/synthetic.dvc")
    commit("Add a remote")
    shutil.rmtree(".dvc/cache")
    source = DvcDatasetSource(
        Path.cwd().as_uri(), "main", "data/synthetic", runs()[0].data.tags["gapguard.synthetic.dvc_hash"]
    )
    monkeypatch.chdir(tmp_path)
    assert toy.snapshot(source.load("restored")) == toy.snapshot(synthetic)


def test_the_users_own_runs_get_the_data_versions_only_inside_a_project(project, tmp_path):
    script = """
import json, os, sys, mlflow
mlflow.set_tracking_uri("sqlite:///" + os.path.abspath("mlflow.db"))
for folder in ("stages", sys.argv[1]):
    os.chdir(folder)
    with mlflow.start_run() as own:
        print(json.dumps({key: value for key, value in own.data.tags.items() if key.startswith("gapguard")}))
print(json.dumps(sorted({"torch", "dvc", "cv2"} & set(sys.modules))))
"""
    inside, outside, heavy = map(json.loads, run(sys.executable, "-c", script, tmp_path).splitlines())
    assert inside["gapguard.real.dvc_hash"] in Path("data/real.dvc").read_text()
    assert (len(inside), outside, heavy) == (2, {}, [])


@pytest.mark.parametrize(
    ("url", "logged"),
    [
        ("https://me:s3/c@r#t@example.com/a.git?token=x", "https://example.com/a.git"),
        ("ssh://git@example.com:22/a.git", "ssh://git@example.com:22/a.git"),
        ("git@example.com:a.git", "git@example.com:a.git"),
    ],
)
def test_credentials_are_never_logged(url, logged):
    assert DvcDatasetSource(url, None, "data", "x.dir").to_dict()["repository"] == logged
