"""Teams that train on synthetic data alone, or have no labelled real data, from `init` to a block and a pass."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import mlflow
import numpy as np
import pytest
import toy
from conftest import commit, gapguard, quick, unaudited
from toy import scenes, write_yolo
from warm import dvc, repro

from gapguard import api
from gapguard.data.detections import Detections
from gapguard.features.runtime import torch_threads
from gapguard.report.ci_files import junit
from gapguard.scoring.agreement import agreement
from gapguard.scoring.matching import f1_of
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team

SMALL = [*toy.QUICK, "train.engine=light", "recipe.steps=60", "recipe.seeds=2"]
UNMEASURED = "F1 was not measured"


def far(count, seed):
    """Sound labels, on objects that are far smaller than any in real data."""
    random, drawn = np.random.default_rng(seed), {}
    for name, (pixels, boxes) in scenes(count, seed).items():
        backdrop = toy.background(random).clip(0, 255).astype(np.uint8)
        small = [(label, left, top, left + 10, top + 10) for label, left, top, _, _ in boxes]
        for _, left, top, right, bottom in small:
            backdrop[top:bottom, left:right] = pixels[top:bottom, left:right]
        drawn[name] = backdrop, small
    return drawn


@pytest.fixture
def held_out(real):
    shutil.copytree(real, "photos", ignore=shutil.ignore_patterns("train"))
    return "photos"


@pytest.fixture
def unlabelled(real):
    return shutil.copytree(real / "val/images", "photos")


def set_up(*real, settings=SMALL):
    write_yolo(Path("renders/first"), scenes(48, 1))
    said = gapguard("init", *real, "--synthetic", "renders", settings=settings).stdout
    summary = "".join(repro().values())
    commit("Accept the first renders")
    return said, summary


def check(drawn, replaces=False, **options):
    for name in ("new", *["first"] * replaces):
        shutil.rmtree(f"renders/{name}", ignore_errors=True)
    write_yolo(Path("renders/new"), drawn, **options)
    dvc("add", "renders")
    return gapguard("check", "--json", "--report", "gapguard-report", settings=()).json


def versions():
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    return client.search_runs([client.get_experiment_by_name("gapguard").experiment_id], order_by=["start_time"])


@unaudited
def test_a_team_without_an_rw_train_split(held_out):
    said, summary = set_up("--real", held_out)
    assert "You train on synthetic data alone" in said and api.load_params().train.real_share == 0
    assert (
        "F1 on the real test split is" in summary
        and "Transfer, the F1 on real images" in summary
        and "mahalanobis" not in summary
    )
    recipe = json.loads(Path("results/gapguard/recipe_report/result.json").read_text())
    assert (recipe["real_only"], recipe["best"]["recipe"]["real_share"], recipe["best"]["f1"] > 0.8) == (None, 0, True)

    passed = check(scenes(24, 2))
    transfer = passed["transfer"]
    assert (passed["verdict"], passed["trial"]["real_share"], passed["trial"]["val_images"]) == ("pass", 0, 40)
    assert (transfer["candidate"], transfer["images"]) == (passed["trial"]["f1_candidate"], 40)
    assert transfer["f1_by_source"].keys() == {"renders/first", "renders/new"}
    [release] = gapguard("history", "--json", settings=()).json["releases"]
    assert release["transfer"] == versions()[0].data.metrics["transfer"] == pytest.approx(transfer["baseline"])

    blocked = check(far(48, 3), replaces=True)
    assert (blocked["verdict"], blocked["cause"], blocked["transfer"]["delta"] < -0.3) == ("block", "content", True)


@pytest.mark.parametrize("photographs", ["unlabelled", "none"])
def test_a_team_without_labelled_rw(request, photographs):
    real = ["--real", request.getfixturevalue(photographs)] if photographs != "none" else []
    said, summary = set_up(*real, settings=[*toy.QUICK, "train.steps=4", "recipe.steps=4", "recipe.seeds=2"])
    assert "F1 is not measured" in said and UNMEASURED in summary
    assert Path("results/gapguard/detector/detector.pt").exists()
    [version] = versions()
    assert ("f1" in version.data.metrics, "gap/latent/kid" in version.data.metrics) == (False, bool(real))
    [release] = gapguard("history", "--json", "--plot", "history.png", settings=()).json["releases"]
    assert (release["f1"], release["transfer"], release["latent_bce"] > 0) == (None, None, True)
    dvc("plots", "show")

    if real:
        passed = check(scenes(24, 2))
    else:
        blocked = check(scenes(40, 3), relabel=toy.flipped)
        assert (blocked["verdict"], blocked["audit"]["faults"][0]["kind"]) == ("block", "y_flipped")
        assert gapguard(*blocked["commands"][0].split()[1:], settings=()).exit_code == 1
        shutil.rmtree("renders")
        shutil.move("renders-repaired", "renders")
        dvc("add", "renders")
        passed = gapguard("check", "--json", settings=()).json
    assert (passed["verdict"], passed["trial"], passed["transfer"]) == ("pass", None, None)
    assert UNMEASURED in passed["reasons"][0] and passed["latent_bce"]["excess_delta"] is not None
    assert (passed["agreement"] or {}).get("outcome") == ("clear" if real else None)


@unaudited
def test_detectors_that_agree_less_on_unlabelled_photographs_are_a_warning(unlabelled):
    accepted, release = write_yolo(Path("accepted"), scenes(48, 1)), write_yolo(Path("release"), far(48, 3))
    result = api.check(unlabelled, release, quick(), baseline=[accepted], replaces=True)
    assert (result.verdict, result.cause, result.agreement.outcome) == ("warn", "content", "harm")
    assert "agree less" in result.reasons[0] and any(UNMEASURED in each for each in result.reasons)
    assert result.agreement.baseline > 0.8 and result.transfer is None
    failed = ElementTree.fromstring(junit(result, failed=True)).iterfind("*/testcase[failure]")
    assert [case.get("name") for case in failed] == ["agreement", "verdict"]


def test_agreement_is_the_f1_of_each_detector_with_the_next_as_its_labels(synthetic):
    image = api.load_dataset(synthetic).samples[:1]
    left, right, faint = (0.1, 0.1, 0.3, 0.3, 0.9, 0), (0.6, 0.6, 0.8, 0.8, 0.9, 0), (0.1, 0.6, 0.3, 0.8, 0.2, 0)
    by_seed = [[Detections.of(np.array(rows))] for rows in ([left, right], [left, faint], [right])]
    found = [f1_of(each.counts().sum(axis=(0, 1))) for each in agreement(by_seed, image, ["car"])]
    assert found == pytest.approx([2 / 3, 0, 2 / 3])


def test_photographs_that_come_later_join_the_pipeline_and_are_never_dropped(real, synthetic):
    gapguard("init", "--synthetic", synthetic)
    assert "data.real}" not in Path("dvc.yaml").read_text() and "gap_study" not in Path("dvc.yaml").read_text()
    gapguard("init", "--real", real, "--synthetic", synthetic)
    assert '"data/real.dvc" -> "gap_train"' in dvc("dag", "--dot") and "gap_study" in Path("dvc.yaml").read_text()
    refused = gapguard("init", "--synthetic", synthetic)
    assert (refused.exit_code, api.load_params().data.real) == (2, "data/real")


@unaudited
def test_a_pull_request_cannot_take_rw_away_from_its_own_check(held_out):
    write_yolo(Path("renders/first"), scenes(48, 1))
    gapguard("init", "--real", held_out, "--synthetic", "renders")
    commit("Accept the first renders")
    toy.put("params.yaml", Path("params.yaml").read_text().replace("real: photos", "real: null"))
    toy.put("dvc.yaml", Path("dvc.yaml").read_text().replace("      - ${gapguard.data.real}\n", ""))
    assert check(far(48, 3), replaces=True)["verdict"] == "block"


@pytest.mark.parametrize(("share", "verdict"), [(0.1, "block"), ("auto", "warn")])
@unaudited
def test_a_fall_in_transfer_that_rw_hides_blocks_only_a_recipe_of_mostly_vw(real, share, verdict):
    accepted, release = write_yolo(Path("accepted"), scenes(48, 1)), write_yolo(Path("release"), far(48, 3))
    params = quick(f"train.real_share={share}", "gate.max_f1_drop=0.3")
    result = api.check(real, release, params, baseline=[accepted], replaces=True)
    assert (result.trial.outcome != "harm", result.transfer.outcome, result.transfer.images) == (True, "harm", 56)
    assert (result.verdict, result.cause, "lowers transfer" in result.reasons[0]) == (verdict, "content", True)


@unaudited
def test_transfer_that_is_too_low_says_so_and_decides_nothing(real):
    accepted, release = write_yolo(Path("accepted"), far(24, 1)), write_yolo(Path("release"), far(24, 2))
    said = gapguard("check", "--real", real, "--baseline", accepted, "--release", release, "--no-track").stdout
    assert said.startswith("PASS") and "is too low to tell" in said
    alone = api.check(real, release, quick("train.real_share=0"), baseline=[accepted])
    assert (alone.verdict, alone.trial.blind, "do not merge it" in alone.advice[0]) == ("warn", True, True)


def test_on_vw_alone_a_first_release_passes_and_removing_it_blocks(held_out, synthetic, params):
    first = api.check(held_out, synthetic, params)
    assert (first.verdict, first.audit.outcome, first.transfer.baseline) == ("pass", "clean", 0)
    nothing = api.load_dataset(synthetic).with_samples(())
    assert api.check(held_out, nothing, params, baseline=[synthetic], replaces=True).verdict == "block"


@unaudited
def test_the_trial_is_the_training_that_the_recipe_describes(real, synthetic):
    params = quick("train.engine=light", "train.real_share=0.2", "train.real_finish=0.25", "train.steps=80")
    photos = api.load_dataset(real)
    photos = photos.with_samples(photos.split("train") + photos.split("val"))
    release = write_yolo(Path("release"), far(24, 2))
    trial = api.check(photos, release, params, baseline=[synthetic]).trial
    with torch_threads(1):
        trained = api.train(photos, params, add=[synthetic, release], compare=False)
    assert (trial.real_share, trial.f1_by_seed[0][1]) == (0.2, pytest.approx(trained.f1, abs=1e-9))


@pytest.mark.parametrize("labels", ["only in the test split", "empty files", "in a format that is not read"])
@unaudited
def test_labels_that_no_verdict_can_use_are_no_pass(real, synthetic, params, labels):
    if labels == "only in the test split":
        shutil.copytree(real / "test", "photos/test")
    elif labels == "empty files":
        write_yolo(Path("photos/val"), scenes(20, 9), relabel=lambda _: [])
    else:
        toy.put(shutil.copytree(real / "val/images", Path("photos")) / "boxes.csv", "f101_000.png,car,1,2,30,40\n")
    result = api.check("photos", write_yolo(Path("release"), scenes(24, 2)), params, baseline=[synthetic])
    assert (result.verdict, result.transfer, "do not merge it" in result.advice[0]) == ("warn", None, True)


def test_unlabelled_train_images_are_never_trained_on_as_backgrounds(real, synthetic, params):
    shutil.copytree(real, "photos", ignore=lambda folder, _: ["labels"] if folder.endswith("train") else [])
    team = Team.of(api.load_dataset("photos", real=True), params.train)
    assert (team.kind, team.train, len(team.val)) == ("synthetic only", (), 40)
    assert api.train("photos", quick("train.steps=2"), add=[synthetic]).real_images == 0


@pytest.mark.parametrize(
    ("mixture", "share", "is_mostly_synthetic"),
    [(Mixture(0.0), 0, True), (Mixture(0.0, 0.6), 0, False), (Mixture(), 0.4, True), (Mixture("auto"), 0.5, False)],
)
def test_rws_share_of_the_draws(real, synthetic, mixture, share, is_mostly_synthetic):
    photos, renders = api.load_dataset(real).split("train"), api.load_dataset(synthetic).samples
    recipe = mixture.recipe("", photos, renders)
    drawn = [sample in photos for sample, _ in recipe.mix(recipe.phases[0]).draw(2000, 0)]
    assert (np.mean(drawn), mixture.share_of_real(photos, renders)) == pytest.approx((share, share), abs=0.01)
    assert mixture.is_mostly_synthetic(photos, renders) == is_mostly_synthetic


@pytest.mark.parametrize("with_photographs", [True, False])
def test_a_recipe_without_rw_leaves_out_a_source_that_cannot_be_learnt(held_out, with_photographs):
    write_yolo(Path("renders/sound"), scenes(40, 1))
    frames, others = scenes(40, 2), scenes(40, 3).values()
    write_yolo(
        Path("renders/noise"), {n: (f[0] // 8 + 90, o[1]) for (n, f), o in zip(frames.items(), others, strict=True)}
    )
    real = ["--real", held_out] * with_photographs
    options = ["--synthetic", "renders", "--export", "out", "--report", "page", "--json"]
    result = gapguard("recipe", *real, *options, settings=[*SMALL, toy.ON_RESNET, "train.engine=cached"]).json
    assert [(each["name"], each["learnable"]) for each in result["sources"]] == [("noise", False), ("sound", True)]
    assert (result["best"]["recipe"]["real_share"], UNMEASURED in result["summary"]) == (0, not with_photographs)
    assert result["best"]["recipe"]["weights"] == {"noise": 0} and Path("out/train.sh").exists()
