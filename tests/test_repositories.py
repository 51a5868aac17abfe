"""The gate in the repositories that teams have: subfolders, and pull requests that change more than synthetic data."""

import os
import shutil
from pathlib import Path

import exporters
import pytest
import toy
from conftest import commit, gapguard, run, set_param, unaudited
from repositories import BAD_ROW, add, check, codes, propose, start_project
from toy import put, scenes, write_yolo
from warm import dvc

pytestmark = unaudited


@pytest.fixture
def project(project_in_a_subfolder):
    pass


def fresh_clone(*options):
    run("git", "clone", *options, "..", "../../clone")
    os.chdir("../../clone/ml")


def advised_command(result):
    return next(line for line in result.json["error"].splitlines() if line.startswith("  "))


def test_a_project_in_a_subfolder_is_compared_with_its_base(project):
    assert "unchanged" in check().json["reasons"][0]
    for file in ("images/f1_000.png", "labels/f1_000.txt"):
        Path("data/synthetic/first", file).unlink()
    write_yolo(Path("data/synthetic/new"), scenes(4, 2))
    propose()
    dvc("push", "data/synthetic.dvc")
    fresh_clone()
    run("sh", "-c", advised_command(check()))
    result = check().json
    assert [result["release"][key] for key in ("baseline_images", "added", "removed")] == [12, 4, 1]
    assert not any("working tree's" in reason for reason in result["reasons"])


def test_pointing_at_a_copy_of_the_old_data_is_listed_and_hides_nothing(project):
    shutil.copytree("data/synthetic", "data/copy")
    set_param("data", "synthetic", "data/copy")
    propose("data/copy")
    moved = check()
    assert (moved.json["verdict"], moved.json["ignored_changes"][0].split()[0]) == ("warn", "data.synthetic")
    put("data/synthetic/first/labels/f1_000.txt", BAD_ROW)
    propose()
    assert codes(check()) == {"pixel_coordinates"}
    write_yolo(Path("data/copy/new"), scenes(2, 2))
    assert "both differ" in check().json["error"]


@pytest.mark.parametrize("disguise", [False, True])
def test_a_script_that_puts_the_bases_data_back_earns_no_pass(project, disguise):
    write_yolo(Path("data/synthetic/new"), scenes(4, 2), relabel=toy.shifted)
    propose()
    shutil.rmtree("data/synthetic/new")
    if disguise:
        put("data/synthetic/README.md", "Renders.")
    add()
    result = check()
    assert result.exit_code == 2 and "not this branch's" in result.json["error"]
    commit("Drop the release")
    assert check().json["verdict"] == "pass"


def test_committed_files_that_the_working_tree_lacks_are_not_passed(project):
    for seed in (2, 3):
        write_yolo(Path(f"data/synthetic/v{seed}"), scenes(2, seed))
    propose()
    shutil.rmtree("data/synthetic/v3")
    assert (
        check("--set", toy.ON_RESNET, "--set", "model.sha256=null")
        .json["reasons"][0]
        .startswith("Not judged: 4 files of this branch")
    )
    add()
    assert "not_judged" not in codes(check(), "warning")


@pytest.mark.parametrize("put_in_train", [shutil.copy, shutil.move])
def test_real_val_images_in_real_train_block(project, put_in_train):
    for file in ("images/f101_000.png", "labels/f101_000.txt"):
        put_in_train(f"data/real/val/{file}", f"data/real/train/{file}")
    propose("data/real")
    result = check()
    assert (result.exit_code, codes(result)) == (1, {"leakage"})


def test_sound_new_real_data_is_said_not_to_be_judged(project):
    write_yolo(Path("data/real/train"), scenes(3, 7))
    propose("data/real")
    result = check()
    assert (result.exit_code, result.json["verdict"], "real data" in result.json["reasons"][0]) == (0, "warn", True)


def test_dvcignore_leaves_files_out_but_hides_none_that_were_committed(project):
    put("data/synthetic/scratch/preview.png", scenes(1, 9)["f9_000"][0])
    blocked = check()
    assert blocked.exit_code == 1 and ".dvcignore" in blocked.json["reasons"][0]
    put(".dvcignore", "scratch/\n")
    assert "unchanged" in check().json["reasons"][0]
    assert gapguard("validate", "data/synthetic", "--json").json["findings"] == []
    assert gapguard("validate", "data/synthetic/scratch", "--json").json["images"] == 1

    put(".dvcignore", "")
    propose()
    put(".dvcignore", "scratch/\n")
    commit("Hide what was added")
    assert codes(check()) == {"not_judged"}


def test_advice_on_a_setting_of_the_base_says_where_to_set_it(project):
    put("data/synthetic/logs/run.log", "Done.")
    set_param("data", "ignore", ["logs/"])
    propose()
    assert "reads data.ignore from main" in " ".join(check().json["reasons"])
    assert check("--set", "data.ignore=[logs/]").json["verdict"] == "pass"
    run("git", "switch", "main")
    set_param("data", "ignore", ["logs/"])
    run("git", "commit", "--message", "Ignore logs", "params.yaml")
    run("git", "switch", "release")
    run("git", "merge", "--no-edit", "main")
    assert check().json["verdict"] == "pass"


def test_a_new_class_can_be_mapped_in_its_own_pull_request_and_a_known_one_cannot(project):
    put(write_yolo(Path("data/synthetic/new"), scenes(4, 2)) / "classes.txt", "vehicle")
    propose()
    assert "data.classes" in check().json["findings"][0]["message"]
    set_param("data", "classes", {"vehicle": "car", "car": None})
    result = check()
    assert (codes(result), [change.split()[0] for change in result.json["ignored_changes"]]) == (
        set(),
        ["data.classes.car"],
    )


def test_a_deleted_params_file_is_given_the_command_that_restores_it(project):
    run("git", "rm", "params.yaml")
    commit("Tidy up")
    refused = check()
    assert refused.exit_code == 2
    run("sh", "-c", advised_command(refused))
    assert check().json["verdict"] == "pass"
    put("params.yaml", "other: 1\n")
    refused = check()
    assert (refused.exit_code, "DVC cannot read" in refused.json["error"]) == (2, True)


@pytest.mark.parametrize("keep_folder", [False, True])
def test_deleting_all_synthetic_data_gets_a_verdict(project, keep_folder):
    shutil.rmtree("data/synthetic")
    if keep_folder:
        Path("data/synthetic").mkdir()
        add()
    else:
        Path("data/synthetic.dvc").unlink()
    commit("Do without renders")
    result = check("--trial", "--set", "gate.trial_steps=4", "--report", "out").json
    assert (result["release"]["removed"], result["release"]["candidate_images"], result["trial"]["steps"]) == (12, 0, 4)


def test_an_error_is_old_by_its_file_and_content_and_not_by_its_message(real):
    def export(count, broken):
        faulty = {name: (scenes(1, seed)[f"f{seed}_000"][0], [("car", 9, 9, 9, 20)]) for name, seed in broken.items()}
        exporters.coco(Path("data/synthetic/coco"), scenes(count, 1) | faulty)

    export(3, {"x": 7, "y": 8, "z": 9})
    put(write_yolo(Path("data/synthetic/yolo"), scenes(3, 2)) / "labels/f2_000.txt", BAD_ROW)
    start_project(real)
    export(5, {"x": 7, "y": 8, "z": 9})
    old = check()
    assert (codes(old), codes(old, "warning") >= {"empty_box", "pixel_coordinates"}) == (set(), True)
    export(5, {"x": 7, "y": 8, "z": 10})
    put("data/synthetic/yolo/labels/f2_000.txt", "0 48 20 9 9\n")
    assert codes(check()) == {"empty_box", "pixel_coordinates"}
