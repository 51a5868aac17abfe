"""The recipe: as a parameter, as a search, and as an export."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pytest
import toy
from conftest import gapguard, quick
from ruamel.yaml import YAML
from toy import put, scenes, write_yolo

from gapguard import api
from gapguard.search.halving import Screened, candidates
from gapguard.search.render_next import render_next
from gapguard.search.worth import read_off
from gapguard.search.yolo_export import export_recipe
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture, short_names
from gapguard.training.team import Team
from gapguard.workspace import Workspace

SHORT = [*toy.QUICK, "train.engine=light", "train.steps=60", "recipe.steps=60", "recipe.seeds=2"]
ODD = "<b>$x_$: #1"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    write_yolo(root / ODD, scenes(40, 11))
    drawn, others = scenes(40, 12), scenes(40, 13).values()
    pairs = zip(drawn.items(), others, strict=True)
    write_yolo(root / "scrambled", {name: (pixels, boxes) for (name, (pixels, _)), (_, boxes) in pairs})
    return root


def shares(recipe, phase):
    mix, found = recipe.mix(recipe.phases[phase]), Counter()
    for sample, share in zip(mix.samples, mix.shares, strict=True):
        found["real" if sample.split == "train" else Path(sample.source).name] += share
    return dict(found)


@pytest.mark.parametrize(
    ("mixture", "expected"),
    [
        (Mixture(), {"real": 16 / 96, ODD: 40 / 96, "scrambled": 40 / 96}),
        (Mixture(weights={ODD: 2}), {"real": 16 / 136, ODD: 80 / 136, "scrambled": 40 / 136}),
        (Mixture(0.6, weights={ODD: 3}), {"real": 0.6, ODD: 0.3, "scrambled": 0.1}),
        (Mixture(0.5, weights={"scrambled": 0}), {"real": 0.5, ODD: 0.5}),
        (Mixture(0.5, 0.3, weights={"scrambled": 0, ODD: 0}), {"real": 1}),
    ],
)
def test_the_parameters_set_each_sources_share(real, sources, load, mixture, expected):
    train, added = load(real).split("train"), load(sources).samples
    recipe = mixture.recipe("", train, added)
    assert (shares(recipe, 0), len(recipe.phases)) == (pytest.approx(expected), 1)
    assert mixture.share_of_real(train, added) == pytest.approx(expected["real"])


@pytest.mark.parametrize(
    ("stored", "added", "share", "lengths"),
    [
        ("{}", 80, 0.5, [0.75, 0.25]),
        ("{}", 4, 0.8, [0.75, 0.25]),
        ("{real_finish: 0}", 80, 0.5, [1]),
        ("{real_share: null}", 80, 16 / 96, [1]),
        ("{real_share: 0.5}", 4, 0.5, [1]),
    ],
)
def test_by_default_rw_gets_at_least_half_and_the_finish(real, sources, load, stored, added, share, lengths):
    mixture = Mixture.of(api.load_params(put("params.yaml", f"gapguard: {{train: {stored}}}")).train)
    train, some = load(real).split("train"), load(sources).samples[:added]
    recipe = mixture.recipe("", train, some)
    assert [shares(recipe, 0)["real"], mixture.share_of_real(train, some)] == pytest.approx([share] * 2)
    assert [phase.length for phase in recipe.phases] == lengths


def test_a_finish_is_a_last_phase_on_rw_alone(real, sources, load):
    recipe = Mixture(0.5, 0.25).recipe("", load(real).split("train"), load(sources).samples, length=2)
    assert ([phase.length for phase in recipe.phases], shares(recipe, 1)) == ([1.5, 0.5], {"real": 1})


def test_an_image_as_rw_and_the_same_as_vw_make_two_trainings(real, load):
    dataset = load(real)
    engine, train = Experiment(Workspace(quick(*SHORT)), dataset, added_views=1).engine, dataset.split("train")
    recipes = [Mixture().recipe("", train[:n], [replace(each, source="held") for each in train[n:]]) for n in (8, 16)]
    first, second = map(engine.plan, recipes)
    assert first[0][0].digest == second[0][0].digest
    assert engine.key(first, 0, 1) != engine.key(second, 0, 1)


def test_folders_of_one_name_are_told_apart_by_their_paths():
    names = short_names(["a/day", "b/day", "b/night"])
    assert list(names.values()) == ["a/day", "b/day", "night"]
    assert [Mixture(weights={"a/day": 0, "night": 2}).weight_of(each) for each in names] == [0, 1, 2]


def test_a_trainer_of_one_phase_is_offered_no_finish():
    screened = Screened(["a", "b", "c"], ["d"])
    assert {each.real_finish for each in candidates(screened, with_phases=False)} == {0}
    assert {each.weight_of("d") for each in candidates(screened, with_phases=True)} == {0}
    assert any(each.real_finish for each in candidates(screened, with_phases=True))


def test_the_search_drops_scrambled_labels_resumes_and_is_followed_by_train(real, sources):
    command = ["recipe", "--real", real, "--synthetic", sources]
    result = gapguard(*command, "--json", "--report", "out", settings=SHORT).json
    by_name = {each["name"]: each for each in result["sources"]}
    assert (by_name["scrambled"]["weight"], by_name["scrambled"]["learnable"], by_name[ODD]["learnable"]) == (
        0,
        False,
        True,
    )
    assert [len(each["f1_by_seed"]) for each in result["search"]] == [4, 2, 2, 1, 1, 1, 1]
    assert result["gain"]["delta"] == pytest.approx(result["best"]["f1"] - result["real_only"]["f1"])
    assert result["best"]["f1"] == max(result["real_only"]["f1"], result["challenger"]["f1"])
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;$x_$" in page and ODD not in page

    again = gapguard(*command, settings=SHORT)
    assert "Training" not in again.stderr and again.stdout.startswith(result["summary"])
    lines = [f"  {line}" for line in again.stdout.splitlines()[3:6]]
    put("params.yaml", "\n".join(["gapguard:", "  train:", *lines]))
    assert json.loads(api.to_json(Mixture.of(api.load_params().train))).items() >= result["best"]["recipe"].items()
    trained = [
        gapguard("train", "--real", real, "--add", sources, "--json", settings=[*SHORT, f"train.seed={seed}"]).json[
            "f1"
        ]
        for seed in (0, 1)
    ]
    assert np.mean(trained) == pytest.approx(result["best"]["test_f1"], abs=0.03)  # on more threads

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    runs = client.search_runs([client.get_experiment_by_name("gapguard-recipes").experiment_id])
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert (len(runs), parent.data.metrics["val/f1"]) == (8, result["best"]["f1"])


def test_rw_test_chooses_nothing(real, sources):
    shutil.copytree(real, "other", ignore=shutil.ignore_patterns("test"))
    first, second = (api.recipe(each, [sources], quick(*SHORT)) for each in (real, "other"))
    assert (first.best.recipe, first.search, first.worth, first.gain) == (
        second.best.recipe,
        second.search,
        second.worth,
        second.gain,
    )
    assert (first.best.test_f1 > 0.5, second.best.test_f1) == (True, None)


def test_with_nothing_to_learn_from_it_says_so_first(real, sources):
    result = api.recipe(real, sources / "scrambled", quick(*SHORT))
    assert result.summary.startswith("Nothing beats real data alone")
    assert (result.best, result.best.recipe.weights, result.worth.real_images) == (
        result.real_only,
        {"scrambled": 0},
        0,
    )


def test_a_copy_of_rw_val_is_refused(real):
    shutil.copy(next((real / "val/images").iterdir()), write_yolo(Path("leaky"), scenes(4, 5)) / "images/f5_000.png")
    result = gapguard("recipe", "--real", real, "--synthetic", "leaky", settings=SHORT)
    assert result.exit_code == 1 and "leaky/images/f5_000.png" in result.stderr


def test_train_warns_of_a_score_below_rw_alone_and_of_an_unknown_source(real, sources):
    command = ["train", "--real", real, "--add", sources / "scrambled", "--json"]
    result = gapguard(*command, settings=[*SHORT, "train.real_share=0.02", "train.weights={scrambeld: 0}"])
    assert result.json["f1"] < result.json["real_only_f1"] == api.train(real, quick(*SHORT)).f1
    assert (
        "scores below real data alone" in result.stderr
        and "names scrambeld, but the sources are scrambled" in result.stderr
    )
    assert gapguard(*command, "--no-compare", settings=SHORT).json["real_only_f1"] is None


def counts_at(*f1):
    """Three seeds and 200 images of 10 objects each."""
    recall = np.array(f1)[:, None, None] + np.random.default_rng(0).normal(0, 0.02, (len(f1), 3, 200))
    return np.stack([10 * recall, np.full_like(recall, 10), np.full_like(recall, 10)], axis=-1)


@pytest.mark.parametrize("more", [0, 15, 120])
def test_the_worth_is_read_off_a_known_curve(more):
    worth = read_off(
        [10, 20, 40], counts_at(*(0.9 - 2 * images**-0.75 for images in (10, 20, 40, 40 + more))), np.arange(200)
    )
    assert worth.real_images == pytest.approx(more, abs=2, rel=0.1)
    assert worth.interval[0] <= more <= worth.interval[1]


@pytest.mark.parametrize(
    ("f1", "groups", "why"),
    [
        ((0.7, 0.7, 0.7, 0.75), np.arange(200), "does not clearly rise"),
        ((0.5, 0.55, 0.58, 0.9), np.arange(200), "more than 360"),
        ((0.5, 0.55, 0.58, 0.6), np.zeros(200, int), "one scene"),
    ],
)
def test_or_it_says_why_that_cannot_be_done(f1, groups, why):
    worth = read_off([10, 20, 40], counts_at(*f1), groups)
    assert (worth.real_images, worth.interval, why in worth.reason) == (None, None, True)


@pytest.mark.parametrize("by", ["class", "look"])
def test_what_is_missed_and_not_rendered_comes_first(params, load, by):
    from gapguard.demo.scenes import real_scene, synthetic_scene
    from gapguard.demo.scenes import scenes as harbours
    from gapguard.demo.ships import KINDS

    from benchmarks.releases.families import written  # isort: skip

    names = {kind: "sail" if kind == "sailboat" else "ship" for kind in KINDS}
    drawn = harbours(lambda random: real_scene(random, names), 60, 0)
    real = load(written(Path("real"), drawn, ["sail", "ship"], ["val"] * 60))
    renders = harbours(lambda random: synthetic_scene(random, params.demo), 40, 1)
    rendered = load(written(Path("renders"), renders, ["ship"])).samples
    missed = np.array([box.label == "sail" for sample in real.samples for box in sample.objects], float)
    sails = {box.xyxyn for sample in real.samples for box in sample.objects if box.label == "sail"}
    if by == "look":
        real = real.with_samples(
            replace(s, boxes=tuple(b._replace(label="ship") for b in s.boxes)) for s in real.samples
        )
    backbone = Workspace(params).backbone
    team = Team.of(real, params.train)
    first = render_next(team, missed, rendered, backbone)[0]
    assert first.by == by and first.synthetic_share < 0.05
    assert np.mean([box.xyxyn in sails for _, box in first.members]) > 0.8
    assert render_next(team, missed, real.samples, backbone) == []


def test_stock_yolo_trains_from_an_export(real, sources, load, yolov8n):
    dataset, params = load(real), quick("train.steps=12", "train.batch=16")
    recipe = Mixture(0.5, 0.5, {"scrambled": 0}).recipe("", dataset.split("train"), load(sources).samples)
    export_recipe(recipe, Team.of(dataset, params.train), Path("an export"), params)
    out = Path("an export").rename("-moved export")
    first, second, val = (out.joinpath(f"{name}.txt").read_text().split() for name in ("phase1", "phase2", "val"))
    assert (len(set(second)), len(set(val)), len(first)) == (16, 40, len(second))
    assert np.mean([name in second for name in first]) == pytest.approx(0.5, abs=0.06)
    assert not {*first, *second} & set(val)

    settings = {"MODEL": shutil.copy(yolov8n, "own.pt"), "YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(Path.cwd())}
    put("Ultralytics/Arial.ttf", "")  # or it would be downloaded
    subprocess.run(
        [sys.executable, "-c", "import ultralytics; ultralytics.settings.update(sync=False, mlflow=False, dvc=False)"],
        env=os.environ | settings,
        check=True,
    )
    done = subprocess.run(
        ["sh", "--", out / "train.sh", "plots=False", "amp=False"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(first)} images" in done.stdout
    assert YAML().load(out / "runs/phase2/args.yaml")["model"] == "runs/phase1/weights/last.pt"
    assert (out / "runs/phase2/weights/last.pt").exists()


def test_an_export_keeps_warm_up_and_mosaic_in_proportion(real, sources, load):
    dataset = load(real)
    recipe = Mixture(0.9, 0.25).recipe("", dataset.split("train"), load(sources).samples)
    export_recipe(recipe, Team.of(dataset, quick().train), Path("out"), quick("train.steps=null"))
    phases = re.findall(r" epochs=(\d+) warmup_epochs=(\S+) close_mosaic=(\d+)", Path("out/train.sh").read_text())
    epochs, warm_up, plain = np.array(phases, float).T
    assert (len(epochs), epochs.max() < 10, plain.tolist()) == (2, True, [1, 1])
    assert warm_up == pytest.approx(0.03 * epochs)
