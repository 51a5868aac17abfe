import json
from pathlib import Path

import exporters
import numpy as np
import pytest
import toy
from conftest import gapguard, quick

from gapguard import api
from gapguard.augment.methods import METHODS
from gapguard.data.dataset import corners
from gapguard.measures.boxes import areas, intersections

PARAMS = quick("augment.vae.steps=200")


def made(method, real, synthetic, count=20, out=None, params=PARAMS):
    out = Path(out or method)
    api.augment(method, real, synthetic, params, count=count, out=out)
    return api.load_dataset(out).samples, json.loads((out / "gapguard-manifest.json").read_text())["images"]


def redness(sample, box):
    x1, y1, x2, y2 = (np.array(box.xyxyn) * (96, 64, 96, 64)).round().astype(int)
    inside = sample.pixels()[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].astype(int)
    return (inside[..., 0] - inside[..., 1] > 100).mean()


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_seeded_valid_and_uses_only_training_images(method, real, synthetic):
    samples, manifest = made(method, real, synthetic, 25)
    assert len(samples) == len(manifest) == 25
    assert api.validate(method, real=real).passed
    assert all(s["file"].startswith("train/") for image in manifest for s in image["sources"] if s["domain"] == "real")
    made(method, real, synthetic, 25, "again")
    assert toy.snapshot(method) == toy.snapshot("again")
    reseeded, _ = made(method, real, synthetic, 25, "other", quick("augment.vae.steps=200", f"augment.{method}.seed=1"))
    assert [each.md5 for each in reseeded] != [each.md5 for each in samples]


@pytest.mark.parametrize(
    ("method", "twin", "background"), [("rw-on-vw", "noise-on-vw", "synthetic"), ("vw-on-rw", "noise-on-rw", "real")]
)
def test_patches_have_true_boxes_and_twins_of_noise(real, synthetic, method, twin, background):
    (patched, manifest), (noisy, twin_manifest) = made(method, real, synthetic), made(twin, real, synthetic)
    for sample, other, record, twin_record in zip(patched, noisy, manifest, twin_manifest, strict=True):
        assert record["sources"] == twin_record["sources"]
        assert [each["domain"] == background for each in record["sources"]] == [True] + [False] * (
            len(record["sources"]) - 1
        )
        old, new = sample.boxes[: len(other.boxes)], sample.boxes[len(other.boxes) :]
        assert len(new) == len(record["sources"]) - 1 > 0
        assert (intersections(corners(new), corners(old)) <= 0.1001 * areas(corners(old))).all()
        assert all(redness(sample, box) > 0.9 > 0.5 > redness(other, box) for box in new)


def test_polygons_become_masks(real, tmp_path):
    exporters.yolo_polygons_and_list_file(tmp_path / "triangles", toy.scenes(6, 0))
    samples, _ = made("vw-on-rw", real, "triangles")
    assert 0.35 < np.mean([redness(sample, sample.boxes[-1]) for sample in samples]) < 0.65


def test_mixup_fades_from_real_to_synthetic_with_its_weights_in_sidecars(real, synthetic):
    samples, manifest = made("mixup", real, synthetic, 10)
    first, last = (samples[index].pixels().astype(float) for index in (0, 9))
    for step, (sample, record) in enumerate(zip(samples, manifest, strict=True)):
        weight = 1 - step / 9
        assert [each["domain"] for each in record["sources"]] == ["real", "synthetic"]
        assert np.abs(sample.pixels() - (weight * first + (1 - weight) * last)).mean() < 3
        expected = [weight] * len(samples[0].boxes) + [1 - weight] * len(samples[9].boxes)
        assert [box.weight for box in sample.boxes] == pytest.approx([each for each in expected if each], abs=1e-5)
    assert {
        len(row.split()) for file in Path("mixup/labels").glob("*.txt") for row in file.read_text().splitlines()
    } == {5}


def test_a_tenth_of_the_noise_images_are_pure_noise(real, synthetic):
    samples, _ = made("noise", real, synthetic, 30)
    assert [index for index, sample in enumerate(samples) if not sample.boxes] == [9, 19, 29]
    assert abs(np.corrcoef(samples[0].pixels().ravel(), samples[9].pixels().ravel())[0, 1]) < 0.05


def test_the_vae_reconstructs_the_objects(real, synthetic):
    samples, _ = made("mfda", real, synthetic)
    assert all(redness(sample, box) > 0.8 for sample in (samples[0], samples[9], samples[10]) for box in sample.boxes)


def test_the_study_ranks_on_val_resumes_and_draws_the_figures(real, synthetic):
    import mlflow

    command = ["study", "--real", real, "--synthetic", synthetic, "--method", "mixup", "--method", "vw-on-rw", "--json"]
    command += [
        "--set",
        "study.amounts=[10, 20]",
        "--set",
        "study.seeds=2",
        "--set",
        "study.steps=4",
        "--report",
        "out",
    ]
    result = gapguard(*command).json
    assert [row["val_f1"] for row in result["ranking"]] == sorted(
        (row["val_f1"] for row in result["ranking"]), reverse=True
    )
    assert [(row["arm"], row["images"]) for row in result["references"]] == [
        ("rw-only", 16),
        ("rw+vw", 40),
        ("control", 50),
        ("control", 60),
    ]
    assert {score["name"] for score in result["measures"]} >= {"latent/bce", "image/ssim", "prediction/is_test_resnet"}
    assert {"report.html", "pca.png", "f1_by_amount.png", "moments.png", "sequence_mixup.jpg"} <= set(
        toy.snapshot("out")
    )

    again = gapguard(*command)
    assert (again.json, "Training" in again.stderr) == (result, False)
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("gapguard-study").experiment_id])
    }
    assert len(runs) == 6
    assert [each.step for each in client.get_metric_history(runs["mixup"].info.run_id, "gap/latent/bce")] == [0, 10, 20]


def ranked(**methods):
    """Rank methods, each given as its recall (one value, or one a seed) and its test F1, beside a control of 0.6."""
    from gapguard.search.grid import Cell
    from gapguard.search.ranking import rank

    random = np.random.default_rng(0)

    def cell(arm, amount, recall, test_f1):
        found = np.reshape(recall, (-1, 1)) + random.normal(0, 0.1, (3, 50))
        return Cell(
            arm, amount, 0, np.stack([found, found, found * 0 + 1], -1)[:, :, None].tolist(), [test_f1] * 3, {}, {}
        )

    references = [cell("rw-only", 0, 0.68, 0.5), cell("rw+vw", 0, 0.6, 0.5), cell("control", 10, 0.6, 0.5)]
    cells = [*references, *(cell(arm, 10, *scores) for arm, scores in methods.items())]
    ranking, _, recommendation = rank(cells, np.arange(50))
    return [row.arm for row in ranking], recommendation


@pytest.mark.parametrize(("gain", "recommended"), [(0.15, "mixup"), (0.0, None)])
def test_a_method_is_recommended_only_if_it_beats_the_control(gain, recommended):
    order, recommendation = ranked(noise=(0.5, 0.99), mixup=(0.6 + gain, 0.1))
    assert (order, recommendation.method) == (["mixup", "noise"], recommended)
    assert ("Real data alone scores higher" in recommendation.reason) == (recommended is None)
    assert "may be chance" not in recommendation.reason


def test_a_steady_gain_is_recommended_over_a_leader_that_varies_between_seeds():
    order, recommendation = ranked(noise=([0.55, 0.9, 0.95], 0.5), mixup=(0.72, 0.5))
    assert (order, recommendation.method) == (["noise", "mixup"], "mixup")
    assert "noise at 10 images leads" in recommendation.reason and "may be chance" in recommendation.reason


def test_the_demo_is_seeded_and_its_boxes_are_exact():
    from gapguard.demo.scenery import plain_seascape
    from gapguard.demo.scenes import real_scene, synthetic_scene
    from gapguard.params import DemoParams

    assert np.array_equal(*(real_scene(np.random.default_rng(3))[0] for _ in range(2)))
    controls = DemoParams(light=(1, 1), sea_state=(0, 0), ship_types=("tug", "sailboat", "container"))
    for seed in range(8):
        pixels, boxes = synthetic_scene(np.random.default_rng(seed), controls)
        random = np.random.default_rng(seed)
        horizon, sea_state = int(random.uniform(0.35, 0.6) * 240), random.uniform(0, 0)
        ships = np.abs(pixels - plain_seascape(random, horizon, sea_state) * 255).max(axis=2) > 1
        for x1, y1, x2, y2 in (corners(boxes) * (384, 240, 384, 240)).round().astype(int):
            inside = ships[y1:y2, x1:x2]
            assert inside[:2].any() and inside[-2:].any() and inside[:, :2].any() and inside[:, -2:].any()
            inside[:] = False
        assert boxes and not ships.any()


@pytest.mark.parametrize(("settings", "share"), [([], 0.5), (["train.real_share=0.8"], 0.8)])
def test_every_arm_of_the_study_has_one_share_of_rw(real, synthetic, monkeypatch, settings, share):
    from gapguard.training.experiment import Experiment

    seen, matches = {}, Experiment.matches

    def noting(experiment, recipes, *arguments):
        for recipe in recipes:
            mix = recipe.mix(recipe.phases[0])
            seen[recipe.title] = sum(mix.shares[[sample.path.is_relative_to(real) for sample in mix.samples]])
        return matches(experiment, recipes, *arguments)

    monkeypatch.setattr(Experiment, "matches", noting)
    api.study(
        real, synthetic, quick("study.amounts=[10]", "study.seeds=1", "study.steps=2", *settings), methods=["mixup"]
    )
    assert seen == pytest.approx({"rw-only": 1, "rw+vw": share, "control at 10": share, "mixup at 10": share})
