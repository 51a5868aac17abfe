"""A verdict names its cause and its source, and its command leads somewhere."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
from conftest import commit, gapguard, quick, run, set_param, trial_of, unaudited
from toy import put, scenes, write_yolo
from warm import dvc

from gapguard import api
from gapguard.data.release import Release
from gapguard.gate.arena import too_small_to_see
from gapguard.report.trial_text import describe_doubt

# Its detectors find fewer objects as the real share falls, and as images from a folder named "poor" take up the draws.
PLUGIN = """
from gapguard.api import Detections, Detector, Engine


class Copier(Detector):
    def __init__(self, recall):
        self.recall = recall

    def predict(self, samples):
        found = (sample.objects if row < self.recall * len(samples) else () for row, sample in enumerate(samples))
        return [Detections.of([[*box.xyxyn, 0.9, 0] for box in boxes]) for boxes in found]


class Shares(Engine):
    def fit(self, recipe, seed):
        [(mix, _)] = self.plan(recipe)
        real = sum(share for sample, share in zip(mix.samples, mix.shares) if sample.split == "train")
        poor = sum(share for sample, share in zip(mix.samples, mix.shares) if "poor" in sample.file)
        return Copier(min(1, 0.2 + 3 * real) - 3 * poor)
"""
BY_SHARES = [*toy.QUICK, "gate.engine=shares", "train.real_share=null"]


@pytest.fixture(autouse=True)
def plugin(monkeypatch):
    put("site/shares_engine.py", PLUGIN)
    put("site/shares-1.dist-info/METADATA", "Name: shares\nVersion: 1\n")
    put("site/shares-1.dist-info/entry_points.txt", "[gapguard.engines]\nshares = shares_engine:Shares\n")
    monkeypatch.syspath_prepend(Path("site").absolute())


def check(real, synthetic, *options, settings=BY_SHARES):
    folders = ["--real", real, "--baseline", synthetic, "--release", "release"]
    return gapguard("check", *folders, "--no-track", "--json", *options, settings=settings).json


def follow(command):
    return gapguard(*shlex.split(command)[1:], "--no-track", "--json", settings=()).json


def verdicts(result):
    return {each["name"].removeprefix("release/"): (each["verdict"], each["cause"]) for each in result["sources"]}


@unaudited
def test_amount_warns_with_a_share_that_then_passes(real, synthetic):
    write_yolo(Path("release"), scenes(110, 2))
    result = check(real, synthetic)
    trial, [command] = result["trial"], result["commands"]

    assert (result["verdict"], result["cause"], trial["outcome"], trial["real_share"]) == (
        "warn",
        "amount",
        "clear",
        pytest.approx(16 / 150),
    )
    assert trial["amount"]["real_shares"] == pytest.approx([16 / 40, 16 / 150])
    assert (trial["amount"]["cure"], trial["control"]["cause"]) == ({"real_share": 0.5, "f1": 1}, "amount")
    cured = follow(command)
    assert (cured["verdict"], cured["trial"]["amount"]) == ("pass", None)


@unaudited
def test_a_pull_request_can_bring_the_share_that_cures_its_amount(real, synthetic):
    gapguard("init", "--real", real, "--synthetic", synthetic, settings=BY_SHARES)
    commit("Accept the first renders")
    write_yolo(Path("data/synthetic/new"), scenes(110, 2))
    dvc("add", "data/synthetic")
    warned = follow("gapguard check")
    set_param("train", "real_share", warned["trial"]["amount"]["cure"]["real_share"])

    assert (warned["cause"], "pull request of its own" in " ".join(warned["reasons"])) == ("amount", False)
    assert follow("gapguard check")["verdict"] == "pass"


@unaudited
def test_more_of_the_accepted_data_is_not_blocked_however_much(real, synthetic):
    write_yolo(Path("release"), scenes(240, 11))
    result = check(real, synthetic, settings=toy.QUICK)
    assert (result["verdict"] != "block", result["trial"]["outcome"], result["trial"]["blind"]) == (
        True,
        "clear",
        False,
    )


@unaudited
def test_a_first_release_is_not_blocked_for_its_size(real):
    result = api.check(real, write_yolo(Path("release"), scenes(110, 2)), quick(*BY_SHARES, "train.real_share=0.1"))
    assert (result.verdict, result.cause, result.trial.real_share) == ("warn", "amount", 0.75)


@unaudited
def test_poor_content_in_one_folder_of_three_is_named_and_can_be_held_back(real, synthetic):
    for seed, name in enumerate(("good", "poor one", "sound"), 2):
        write_yolo(Path("release", name), scenes(12, seed))
    shutil.copytree(synthetic, "accepted")
    for label in map(Path, ("release/good/labels/f2_000.txt", "accepted/labels/f1_000.txt")):
        put(label, label.read_text() * 2)
    result = check(real, "accepted", "--report", "out", "--set", "train.real_share=0.5")
    move, again = result["commands"]

    assert verdicts(result) == {"good": ("pass", None), "poor one": ("block", "content"), "sound": ("pass", None)}
    comment = Path("out/comment.md").read_text()
    in_order = [
        "gapguard: block",
        "The content of release/poor one lowers F1 on real validation images",
        "What to do",
        f"    {move}\n",
    ]
    in_order += ["| F1 with your recipe | 1.000 | 0.", "| Transfer", "| Latent BCE", "<details>"]
    in_order += ["| release/good | 12 | pass |", "F1 on 40 real validation images", "f2"]
    places = list(map(comment.index, in_order))
    assert places == sorted(places) and len(comment.partition("<details>")[0].splitlines()) < 20
    assert "accepted/images" not in comment and "accepted/images/f1_000" in Path("out/report.html").read_text()

    run(*shlex.split(move))
    assert verdicts(follow(again)) == {"good": ("pass", None), "sound": ("pass", None)}


def test_the_other_folders_are_tried_when_labels_or_the_contract_block_some(real, synthetic):
    write_yolo(Path("release/flipped"), scenes(40, 3), relabel=toy.flipped)
    write_yolo(Path("release/sound"), scenes(20, 4))
    write_yolo(Path("release/leaky"), scenes(12, 5))
    put("release/leaky/images/f5_000.png", np.fliplr(api.load_dataset(real).split("test")[0].pixels()).copy())
    put("release/unreadable/images/a.png", "no image")
    put("release/unreadable/labels/a.txt", "")
    result = check(real, synthetic)

    assert verdicts(result) == {
        "flipped": ("block", "labels"),
        "leaky": ("block", "contract"),
        "sound": ("pass", None),
        "unreadable": ("block", "contract"),
    }
    assert (result["cause"], result["trial"]["outcome"]) == ("contract", "clear")
    assert "The trial leaves out release/flipped, release/leaky." in result["reasons"]


@unaudited
def test_an_error_outside_every_source_blocks_them_all(real, synthetic):
    for seed, name in enumerate(("first", "second"), 2):
        write_yolo(Path("release", name), scenes(12, seed))
    shutil.make_archive("release/third", "tar", "release/first")
    result = check(real, synthetic)
    assert (set(verdicts(result).values()), result["trial"]) == ({("block", "contract")}, None)


def test_a_part_of_a_release_leaves_the_other_sources_as_they_were():
    for root in ("before", "after"):
        write_yolo(Path(root, "kept"), scenes(3, 1))
        write_yolo(Path(root, "relabelled"), scenes(3, 2), relabel=toy.shifted if root == "after" else list)
    write_yolo(Path("before/removed"), scenes(3, 3))
    write_yolo(Path("after/added"), scenes(4, 4))
    before, after = map(api.load_dataset, ("before", "after"))
    part = Release([before], [after]).only(["after/added"])
    expected = [*before.samples, *api.load_dataset("after/added").samples]

    assert sorted(each.digest for each in part.after) == sorted(each.digest for each in expected)
    assert part.sources == {"after/added": 4}


def test_boxes_too_small_to_see_blind_the_trial_and_name_a_size_that_shows_them(real):
    val = api.load_dataset(real).split("val")
    assert too_small_to_see(val, 96) is None
    assert describe_doubt(too_small_to_see(val, 32)).endswith("Raise model.imgsz to 64.")


def test_the_trial_follows_the_recipe_but_tries_a_source_without_weight(real):
    poor, good = (api.load_dataset(write_yolo(Path(name), scenes(40, n))) for n, name in enumerate(("poor", "good"), 2))
    used, unused = quick(*BY_SHARES), quick(*BY_SHARES, "train.weights={poor: 0}")
    assert [trial_of(real, Release([poor], [poor, good]), each).f1_baseline for each in (used, unused)] == [0, 1]
    assert trial_of(real, Release([good], [good, poor]), unused).outcome == "harm"
