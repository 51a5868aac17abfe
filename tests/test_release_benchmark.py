import json
import re
import shutil

import numpy as np
import pytest
import toy
from conftest import trial_of
from scipy.stats import bootstrap, spearmanr
from typer.testing import CliRunner

from benchmarks.releases import catalogue, faults, replay, scores
from benchmarks.releases.__main__ import app
from benchmarks.releases.probe import probe_score
from benchmarks.releases.records import Job, Records
from gapguard import api
from gapguard.features.runtime import torch_threads
from gapguard.params import parse_params
from gapguard.scoring.matching import f1_of

SETTINGS = [*toy.QUICK, "train.steps=40", "model.precision=fp32"]
PARAMS = parse_params(b"", "test", SETTINGS)
CLEAN, BROKEN = "more of the same", "replaced, boxes loose"
TWO_RECIPES = {CLEAN: catalogue.RECIPES[CLEAN], BROKEN: catalogue.Recipe(fault=faults.loose, replaces=True)}


def benchmark(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def renders(tmp_path_factory):
    return toy.write_yolo(tmp_path_factory.mktemp("renders"), toy.scenes(90, 7))


@pytest.fixture(scope="module")
def family(real, renders, tmp_path_factory):
    family = catalogue.Family(real, renders, [], tmp_path_factory.mktemp("releases"), PARAMS)
    family.recipes |= TWO_RECIPES
    return family


@pytest.fixture(scope="module")
def run(real, renders):
    def run(out, *options):
        settings = [word for each in SETTINGS for word in ("--set", each)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(catalogue, "RECIPES", TWO_RECIPES)
            return benchmark("run", out, "--real", real, "--synthetic", renders, *settings, *options)

    return run


@pytest.fixture(scope="module")
def records(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("records") / "toy.jsonl"
    result = run(out)
    assert result.exit_code == 0, result.output
    return Records(out)


@pytest.mark.parametrize(
    ("name", "added", "relabelled", "removed", "unlike_the_clean"),
    [
        (CLEAN, 60, 0, 0, 0),
        ("dark", 60, 0, 0, 60),
        ("objects unrendered", 60, 0, 0, 60),
        ("a quarter upside down", 60, 0, 0, 15),
        ("a quarter shifted", 60, 0, 0, 15),
        ("duplicated", 60, 0, 0, 0),
        ("tiny and shifted", 3, 0, 0, 3),
        ("vw-on-rw", 60, 0, 0, 60),
        ("replaced by others", 30, 0, 30, 0),
        ("replaced by half", 0, 0, 15, 0),
        ("replaced, boxes shifted", 0, 30, 0, 30),
    ],
)
def test_a_release_changes_what_its_name_says(family, name, added, relabelled, removed, unlike_the_clean):
    release = family.release(name)
    clean = {sample.digest for sample in family.release(CLEAN).added}

    assert (len(release.added), len(release.relabelled), len(release.removed)) == (added, relabelled, removed)
    assert sum(sample.digest not in clean for sample in release.changed) == unlike_the_clean


def test_an_unrendered_object_leaves_its_box_and_none_of_its_paint(family):
    sample = family.synthetic.samples[0]
    pixels, boxes = faults.unrendered(sample.pixels(), list(sample.boxes), None)

    assert sample.pixels()[..., 0].max() == 235
    assert pixels[..., 0].max() < 220
    assert boxes == list(sample.boxes)


@pytest.mark.parametrize("name", [CLEAN, BROKEN])
def test_the_replay_gives_what_the_gate_gives(records, family, real, name):
    release = family.release(name)
    checked = api.check(real, release.candidate[-1], PARAMS, baseline=release.baseline, replaces=name == BROKEN)
    trial = checked.trial or trial_of(real, release, PARAMS)
    replayed = scores.Results.of(records, "development").predictors
    row = records.settings["releases"].index(name)
    by_seed = replay.last_look(records, name).change.by_seed
    # Stored confidences are rounded, so at the edge of a decision only one of the two may take a second look.
    shared = min(len(by_seed), trial.seeds)
    gates_delta = np.diff([*trial.f1_by_seed[:shared], *by_seed[shared:]]).mean()

    assert replayed[scores.GATE].blocks[row] == (checked.verdict == "block") == (name == BROKEN)
    assert by_seed[:shared] == pytest.approx(np.array(trial.f1_by_seed[:shared]), abs=4e-3)
    assert replayed[scores.GATE].value[row] == pytest.approx(gates_delta, abs=8e-3)
    assert replayed["BCE trend"].value[row] == pytest.approx(checked.latent_bce.delta, abs=1e-9)


def test_the_truth_is_what_train_scores_with_other_seeds(records, family, real):
    params = parse_params(b"", "test", [*SETTINGS, "train.seed=1001"])
    with torch_threads(1):
        trained = api.train(real, params, add=family.release(CLEAN).candidate)
    counts = records.matches(Job("truth", CLEAN, 1), "test").counts()

    assert f1_of(counts.sum(axis=(0, 1))) == pytest.approx(trained.f1) != 0


def test_each_half_of_the_test_split_is_scored_without_the_other(records):
    spoiled = Records(records.path)
    detections = np.array(spoiled.found["truth", CLEAN, 0]["test"])
    spoiled.found["truth", CLEAN, 0]["test"] = detections[:, np.isin(detections[0], records.settings["development"])]

    assert len(records.settings["development"]) == 10
    assert replay.changes(spoiled, "development").tolist() == replay.changes(records, "development").tolist()
    assert replay.changes(spoiled, "held-out")[0] < replay.changes(records, "held-out")[0]
    assert all("test" not in record for job, record in records.found.items() if job.kind == "trial")


def test_a_stopped_pass_goes_on_with_what_it_lacks(records, run, tmp_path):
    lines = records.path.read_text().splitlines(keepends=True)
    stopped = toy.put(tmp_path / "toy.jsonl", "".join(lines[:-1]))

    assert "lacks 1 jobs" in benchmark("report", stopped).output
    assert run(stopped).exit_code == 0
    *kept, redone = stopped.read_text().splitlines(keepends=True)
    assert kept == lines[:-1]
    assert json.loads(redone)["val"] == json.loads(lines[-1])["val"]


def test_records_from_before_a_parameter_existed_are_resumed(records, run, tmp_path):
    first, *rest = records.path.read_text().splitlines(keepends=True)
    settings = json.loads(first)
    del settings["parameters"]["train"]["freeze"], settings["parameters"]["gate"]["engine"]
    assert run(toy.put(tmp_path / "toy.jsonl", "".join([json.dumps(settings), "\n", *rest]))).exit_code == 0


def test_records_of_other_settings_are_left_alone(records, run, tmp_path):
    copy = shutil.copy(records.path, tmp_path)
    result = run(copy, "--set", "gate.trial_steps=81")

    assert result.exit_code == 2
    assert "toy.jsonl was made with other parameters" in result.output
    assert (tmp_path / "toy.jsonl").read_bytes() == records.path.read_bytes()


def test_the_report_has_every_predictor_and_a_plot(records, tmp_path):
    result = benchmark("report", records.path, "--releases", "--plot", tmp_path / "plot.png")

    assert "| The gate | 1.00 / 1.00 | 1.00 (0.00 to 1.00) | 1 of 1, 100%" in result.stdout
    for name in ("BCE trend", "excess_delta", "FID", "KID", "SSIM", "Object BCE", "DataEval drift", "Ridge probe"):
        assert f"\n| {name} |" in result.stdout
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_small_synthetic_set_is_refused(real, synthetic):
    result = benchmark("run", "toy.jsonl", "--real", real, "--synthetic", synthetic)

    assert result.exit_code == 2
    assert "has 24 training images. Give at least 36" in result.output


def test_the_probe_learns_where_boxes_are_and_is_misled_by_shifted_ones(family):
    release = family.release("replaced, boxes shifted")
    clean, broken, val = release.before, release.after, family.real.split("val")
    redness = {s: [np.diff(s.pixels()[4::8, 4::8, 1::-1] / 255)] for s in (*clean, *broken, *val)}

    assert probe_score(clean, val, redness) > 0.5 > probe_score(broken, val, redness)


@pytest.mark.parametrize(
    ("blocked", "of", "text"),  # Newcombe (1998), table I
    [(81, 263, "81 of 263, 31% (26 to 37)"), (0, 20, "0 of 20, 0% (0 to 16)"), (1, 29, "1 of 29, 3% (1 to 17)")],
)
def test_shares_have_wilson_intervals(blocked, of, text):
    assert scores.share_blocked(np.arange(of) < blocked) == text


def test_the_interval_on_a_correlation_is_the_bootstraps():
    random = np.random.default_rng(1)
    truth = random.normal(size=20)
    predicted = (truth + random.normal(size=20)).round()  # with ties, as the label-blind predictors have

    def spearman(x, y):
        return spearmanr(x, y).statistic

    interval = bootstrap((predicted, truth), spearman, n_resamples=2000, paired=True, method="percentile", rng=1)
    ours = map(float, re.findall(r"-?[\d.]+", scores.mean_spearman([(predicted, truth)])))

    assert list(ours) == pytest.approx([spearman(predicted, truth), *interval.confidence_interval], abs=0.03)
