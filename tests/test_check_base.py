"""`check --base` on real Git and DVC repositories with a local remote."""

import os
import shutil
from pathlib import Path

import pytest
import toy
from conftest import commit, gapguard, run, set_param, unaudited
from ruamel.yaml import YAML
from toy import put, scenes, write_yolo
from warm import dvc


def check(*options):
    return gapguard("check", "--base", "main", "--no-track", *options, settings=())


@pytest.fixture(scope="module")
def origin(tmp_path_factory, real, synthetic):
    root = tmp_path_factory.mktemp("origin")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert gapguard("init", "--real", real, "--synthetic", synthetic).exit_code == 0
        dvc("remote", "add", "--default", "store", tmp_path_factory.mktemp("remote"))
        commit("Accept the first renders")
        for branch, drawn, relabel in (
            ("helpful", scenes(16, 2, grain=4), list),
            ("harmful", scenes(40, 3), toy.flipped),
        ):
            run("git", "switch", "--create", branch)
            write_yolo(Path("data/synthetic/new"), drawn, relabel=relabel)
            if branch == "harmful":  # it also drops an image, and tries to loosen its own gate
                for file in ("images/f1_000.png", "labels/f1_000.txt"):
                    Path("data/synthetic", file).unlink()
                set_param("gate", "max_f1_drop", 0.99)
                shutil.rmtree("data/real/val")
            dvc("add", "data/synthetic", "data/real")
            commit(f"Add {branch} renders")
            run("git", "switch", "main")
            dvc("checkout", "data/synthetic.dvc", "data/real.dvc")
        dvc("push", "--all-branches", "data/synthetic.dvc", "data/real.dvc")
    return root


def clone(origin, branch, *options):
    run("git", "clone", "--branch", branch, *options, origin.as_uri(), "clone")
    os.chdir("clone")
    dvc("pull", "data/synthetic.dvc", "data/real.dvc")


@unaudited
def test_a_helpful_branch_passes_from_a_fresh_clone(origin):
    clone(origin, "helpful")
    result = check("--json")
    assert (result.exit_code, result.json["release"]["added"], result.json["ignored_changes"]) == (0, 16, [])


def test_a_harmful_branch_is_blocked_by_the_bases_rules_and_data(origin):
    clone(origin, "harmful")
    before = toy.snapshot("data")
    result = check("--json")
    [fault] = result.json["audit"]["faults"]
    assert (result.exit_code, fault["source"]) == (1, "data/synthetic/new")
    assert result.json["reasons"][-1] == "No trial ran, since the release is blocked already."
    assert (result.json["release"]["added"], result.json["release"]["removed"]) == (40, 1)
    assert [change.split()[0] for change in result.json["ignored_changes"]] == ["gate.max_f1_drop", "data/real"]
    assert (toy.snapshot("data"), run("git", "status", "--porcelain")) == (before, "")


def test_the_verdicts_command_mends_a_branch_so_that_it_can_merge(origin):
    clone(origin, "main")
    run("git", "switch", "--create", "flipped")
    write_yolo(Path("data/synthetic/new"), scenes(40, 3), relabel=toy.flipped)
    [command] = check("--json").json["commands"]
    assert command == "gapguard audit --base main --repair synthetic-repaired"

    repaired = gapguard(*command.split()[1:], "--json", settings=()).json
    assert (len(repaired["images"]), repaired["repair"]["left_out"]) == (40, 0)
    shutil.rmtree("data/synthetic")
    Path("synthetic-repaired").rename("data/synthetic")
    dvc("add", "data/synthetic")
    result = check("--json")
    summary = [result.json["release"][key] for key in ("added", "relabelled", "removed", "not_judged")]
    assert (result.exit_code, result.json["audit"]["outcome"], summary) == (0, "clean", [40, 0, 0, 0])


def test_unchanged_data_passes_without_a_model(origin):
    clone(origin, "main")
    result = check("--json", "--set", "model.backbone=absent.pt", "--report", "../out")
    assert (result.exit_code, result.json["verdict"], result.json["latent_bce"]) == (0, "pass", None)
    assert "unchanged" in Path("../out/report.html").read_text()


@unaudited
def test_a_shallow_clone_is_given_the_command_that_mends_it(origin):
    clone(origin, "helpful", "--depth", "1")
    refused = check("--no-trial")
    assert refused.exit_code == 2
    run("sh", "-c", refused.stderr.splitlines()[-1])
    assert check("--no-trial", "--json").json["release"]["added"] == 16


@pytest.mark.parametrize("lost", ["a file", "the listing"])
@unaudited
def test_a_missing_remote_object_is_named_and_not_taken_for_a_first_release(origin, lost):
    clone(origin, "harmful")
    shutil.copytree(dvc("config", "remote.store.url").strip(), "../partial")
    dvc("remote", "modify", "--local", "store", "url", Path("../partial").resolve())
    md5 = toy.snapshot(origin / "data/synthetic")["images/f1_000.png"]
    if lost == "the listing":
        md5 = YAML().load(origin / "data/synthetic.dvc")["outs"][0]["md5"]
    Path("../partial/files/md5", md5[:2], md5[2:]).unlink()
    result = check("--no-trial")
    assert result.exit_code == 3
    assert "dvc push" in result.stderr and ("f1_000.png" if lost == "a file" else "data/synthetic") in result.stderr


def test_data_that_was_not_checked_out_is_not_called_unchanged(origin):
    clone(origin, "main")
    run("git", "switch", "helpful")
    result = check()
    assert result.exit_code == 2 and "dvc checkout" in result.stderr


@unaudited
def test_a_stages_output_is_a_first_release_then_a_baseline_and_must_not_be_stale(real, synthetic):
    shutil.copytree(real, "data/real")
    shutil.copytree(synthetic, "renders")
    run("git", "init", "--initial-branch=main")
    dvc("init")
    put("params.yaml", f"gapguard: {{model: {{backbone: {toy.BACKBONE}, imgsz: 96}}}}")
    commit("Keep the real data in Git itself")
    dvc(
        "stage",
        "add",
        "--name",
        "render",
        "--deps",
        "renders",
        "--outs",
        "data/synthetic",
        "cp -r renders data/synthetic",
    )
    dvc("repro")
    first = check("--no-trial", "--json").json
    assert (first["release"]["baseline_images"], "first release" in first["reasons"][-1]) == (0, True)

    commit("Render")
    write_yolo(Path("renders"), scenes(3, 9))
    stale = check("--no-trial")
    assert stale.exit_code == 2 and "dvc repro render" in stale.stderr
    dvc("repro")
    assert check("--no-trial", "--json").json["release"]["added"] == 3
