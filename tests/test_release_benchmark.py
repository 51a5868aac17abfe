import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import toy
from scipy.stats import bootstrap, spearmanr
from typer.testing import CliRunner

from benchmarks.releases import catalogue, faults, peers, scores, work
from benchmarks.releases.__main__ import app
from benchmarks.releases.probe import probe_score
from benchmarks.releases.records import Job, Records
from benchmarks.releases.results import TRANSFER, TRIAL, Results, decisions_on_broken
from gapguard import api
from gapguard.features.runtime import torch_threads
from gapguard.params import parse_params

SETTINGS = [*toy.QUICK, "train.steps=60", "measures.max_pairs=100", "model.precision=fp32"]
PARAMS = parse_params(b"", "test", SETTINGS)
CLEAN, HARMFUL, BROKEN = "more of the same", "too far", "boxes loose"
FEW_RECIPES = {name: catalogue.RECIPES[name] for name in (CLEAN, HARMFUL, BROKEN)}


def benchmark(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def renders(tmp_path_factory):
    return toy.write_yolo(tmp_path_factory.mktemp("renders"), toy.scenes(90, 7))


@pytest.fixture(scope="module")
def family(real, renders, tmp_path_factory):
    return catalogue.Family(real, renders, [], tmp_path_factory.mktemp("releases"), PARAMS)


@pytest.fixture(scope="module")
def run(real, renders):
    def run(out, *options):
        settings = [word for each in SETTINGS for word in ("--set", each)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(catalogue, "RECIPES", FEW_RECIPES)
            return benchmark("run", out, "--real", real, "--synthetic", renders, "--share", 0, *settings, *options)

    return run


@pytest.fixture(scope="module")
def records(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("records") / "toy.jsonl"
    with pytest.MonkeyPatch.context() as patch:  # the stopped pass has real workers
        patch.setattr(work, "workers", lambda: ThreadPoolExecutor(1))
        patch.setattr(peers, "OTHER_BACKBONES", [toy.BACKBONE])
        result = run(out)
    assert result.exit_code == 0, result.output
    return Records(out)


@pytest.mark.parametrize(
    ("name", "added", "relabelled", "removed", "unlike_the_clean"),
    [
        (CLEAN, 45, 0, 0, 0),
        ("objects unrendered", 45, 0, 0, 45),
        ("a quarter shifted", 45, 0, 0, 12),
        ("swamped by eight scenes", 176, 0, 0, 0),
        ("swamped, without backgrounds", 90, 0, 0, 90),
        ("other scenes", 45, 0, 45, 0),
        ("one viewpoint", 0, 0, 30, 0),
        ("blurred", 45, 0, 45, 45),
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


@pytest.mark.parametrize(("zoom", "factor"), [(faults.too_far, 0.4), (faults.too_near, 3)])
def test_boxes_stay_on_their_objects_when_the_camera_moves(zoom, factor):
    pixels = np.full((200, 300, 3), 90, np.uint8)
    pixels[80:120, 140:170] = 255, 0, 0
    frame, [box] = zoom(pixels, [api.Box("car", (140 / 300, 0.4, 170 / 300, 0.6))], np.random.default_rng(0))
    rows, columns = np.nonzero(frame[..., 0] > 180)
    drawn = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])

    assert np.multiply(box.xyxyn, (300, 200) * 2) == pytest.approx(drawn, abs=1)
    assert drawn[2:] - drawn[:2] == pytest.approx([30 * factor, 40 * factor], abs=1)


def test_swapped_classes_are_a_release_only_where_there_are_several(family, tmp_path):
    classes = ("car", "bus")
    real = toy.write_real(tmp_path / "real", classes, (4, 4, 4))
    renders = toy.write_yolo(tmp_path / "renders", toy.scenes(36, 7, classes=classes), classes)
    two = catalogue.Family(real, renders, [], tmp_path / "scratch", PARAMS)
    clean, swapped = (
        [box.label for each in two.release(name).added for box in each.boxes] for name in (CLEAN, "classes swapped")
    )

    assert "classes swapped" not in family.recipes
    assert [{"car": "bus", "bus": "car"}[label] for label in clean] == swapped


@pytest.mark.parametrize("name", [CLEAN, HARMFUL])
def test_the_records_give_the_verdict_that_the_gate_gives(records, family, real, name):
    release, row, [results] = family.release(name), records.sound.index(name), Results.of(records)
    params = parse_params(b"", "test", [*SETTINGS, "train.real_share=0"])
    checked = api.check(real, release.candidate[-1], params, baseline=release.baseline, replaces=name == HARMFUL)

    assert (results.decisions[row].verdict, results.decisions[row].cause) == (checked.verdict, checked.cause)
    assert results.blocks[row] == results.kinds["Harmful"][row] == (name == HARMFUL)
    assert results.predictors[TRANSFER][row] == pytest.approx(checked.transfer.smoothed.delta)
    assert results.predictors["BCE trend"][row] == pytest.approx(checked.latent_bce.delta, abs=1e-7)
    assert results.measures["latent/bce"][row] == pytest.approx(checked.latent_bce.delta, rel=1e-3)


def test_a_release_that_is_blocked_for_its_labels_gets_in_after_its_repair(records):
    [before], [after] = (decisions_on_broken(records, kind) for kind in ("gate", "repair"))
    assert (before.verdict, after.verdict != "block") == ("block", True)


def test_records_name_no_file(records):
    assert not re.search(r"\.(png|jpg|txt)|/tmp", records.path.read_text())


def test_the_truth_is_what_train_scores_at_a_fixed_share_with_other_seeds(records, family, real):
    params = parse_params(b"", "test", [*SETTINGS, "train.seed=1000", "train.real_share=0"])
    with torch_threads(1):
        trained = api.train(real, params, add=family.release(CLEAN).candidate)

    assert records.found[Job("truth", CLEAN, 0.0)]["f1"]["test"] == pytest.approx(trained.f1, abs=1e-4) != 0


def test_a_stopped_pass_goes_on_with_what_it_lacks(records, run, tmp_path):
    first, lost, *rest = records.path.read_text().splitlines(keepends=True)
    stopped = toy.put(tmp_path / "toy.jsonl", "".join([first, *rest]))

    assert "No share of real data has all its jobs" in benchmark("report", stopped).output
    assert run(stopped).exit_code == 0
    *kept, redone = stopped.read_text().splitlines(keepends=True)
    assert kept == [first, *rest]
    assert json.loads(redone)["f1"] == json.loads(lost)["f1"]


def test_records_of_other_settings_are_left_alone(records, run, tmp_path):
    copy = shutil.copy(records.path, tmp_path)
    result = run(copy, "--set", "train.views=3")

    assert result.exit_code == 2
    assert "toy.jsonl was made with other parameters" in result.output
    assert (tmp_path / "toy.jsonl").read_bytes() == records.path.read_bytes()


def test_the_report_has_every_predictor_and_a_plot(records, tmp_path):
    result = benchmark("report", records.path, "--releases", "--plot", tmp_path / "plot.png")

    assert "| Broken | 1 | 0 | 0 |" in result.stdout
    assert "| Agreement falls | 1 of 1 |" in result.stdout
    for name in (TRIAL, TRANSFER, "BCE trend", "Agreement of heads", "latent/kid", "latent/kid, test_resnet.r160_in1k"):
        assert f"\n| {name} |" in result.stdout
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_fine_tunes_correlations_are_scipys():
    lego = Records(Path(scores.__file__).parent / "records/lego.jsonl")
    tuned = np.array([lego.by_seed("fine-tune", name, 0.0) for name in catalogue.FINE_TUNED])
    truth = [lego.by_seed("truth", name, 0.0).mean() for name in catalogue.FINE_TUNED]
    table = scores.fine_tune_table(lego, 0.0)

    assert f"| Spearman with its F1 |  |  | {spearmanr(tuned.mean(axis=1), truth).statistic:.2f} |" in table
    assert f"| Spearman between its seeds | {spearmanr(*tuned.T).statistic:.2f} |" in table


def test_a_small_synthetic_set_is_refused(real, synthetic):
    result = benchmark("run", "toy.jsonl", "--real", real, "--synthetic", synthetic)

    assert result.exit_code == 2
    assert "has 24 training images. Give at least 36" in result.output


def test_the_probe_learns_where_boxes_are_and_is_misled_by_shifted_ones(family):
    clean, broken, val = family.release(CLEAN).added, family.release("boxes shifted").added, family.real.split("val")
    redness = {s: [np.diff(s.pixels()[4::8, 4::8, 1::-1] / 255)] for s in (*clean, *broken, *val)}

    assert probe_score(clean, val, redness) > 0.5 > probe_score(broken, val, redness)


def test_the_interval_on_a_correlation_is_the_bootstraps():
    random = np.random.default_rng(1)
    truth = random.normal(size=20)
    predicted = (truth + random.normal(size=20)).round()  # with ties, as the label-blind predictors have

    def spearman(x, y):
        return spearmanr(x, y).statistic

    interval = bootstrap((predicted, truth), spearman, n_resamples=2000, paired=True, method="percentile", rng=1)
    ours = map(float, re.findall(r"-?[\d.]+", scores.mean_spearman([(predicted, truth)])))

    assert list(ours) == pytest.approx([spearman(predicted, truth), *interval.confidence_interval], abs=0.03)
