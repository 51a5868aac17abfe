"""The ways in which DVC keeps a folder: imports, several pointers, and older or cloud-versioned ones."""

import hashlib
import json
import shutil
from pathlib import Path

import mlflow
import pytest
import toy
from conftest import commit, gapguard, run, unaudited
from dvc.repo import Repo
from repositories import add, check
from ruamel.yaml import YAML
from toy import put, scenes, write_yolo
from warm import dvc, repro

from gapguard.tracking.run_context import DataVersionContext

pytestmark = unaudited


def by_import(folder):
    run("git", "init", "--initial-branch=main", "../../registry")
    shutil.move(folder, "../../registry/renders")
    for command in (["dvc", "init"], ["dvc", "add", "renders"], ["git", "add", "."], ["git", "commit", "-m", "Render"]):
        run(*command, cwd="../../registry")
    dvc("import", Path("../../registry").resolve(), "renders", "--out", folder)


def by_dvc_2(folder):
    """Its hashes are blind to line ends, and its objects lie at the top of the cache."""

    def stored(content, suffix=""):
        md5 = hashlib.md5(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest() + suffix
        put(f".dvc/cache/{md5[:2]}/{md5[2:]}", content)
        return md5

    files = [{"md5": stored(Path(folder, name).read_bytes()), "relpath": name} for name in sorted(toy.snapshot(folder))]
    put(f"{folder}.dvc", f"outs:\n- md5: {stored(json.dumps(files).encode(), '.dir')}\n  path: synthetic\n")
    put("data/.gitignore", "/synthetic\n")


def by_cloud_versioning(folder):
    """As `dvc push` leaves the pointer for a version-aware remote."""
    add()
    files = [
        {"relpath": name, "md5": md5, "size": Path(folder, name).stat().st_size, "cloud": {"s3": {"version_id": md5}}}
        for name, md5 in sorted(toy.snapshot(folder).items())
    ]
    YAML().dump({"outs": [{"path": "synthetic", "hash": "md5", "files": files}]}, Path(f"{folder}.dvc"))
    for listing in Path(".dvc/cache").rglob("*.dir"):
        listing.unlink()


LAYOUTS = {
    "one pointer": lambda folder: add(folder),
    "several pointers": lambda folder: add(f"{folder}/first", f"{folder}/second"),
    "a pointer above": lambda _: add("data"),
    "an import": by_import,
    "DVC 2": by_dvc_2,
    "cloud versioning": by_cloud_versioning,
    "Git itself": lambda _: None,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_way_to_keep_data_is_checked_tracked_and_loaded_again(layout, monkeypatch, tmp_path):
    run("git", "init", "--initial-branch=main", "repository")
    toy.write_real(Path("repository/ml/data/real"), counts=(4, 3, 3))
    monkeypatch.chdir("repository/ml")
    dvc("init", "--subdir")
    dvc("remote", "add", "--default", "store", tmp_path / "remote")
    run("git", "remote", "add", "origin", (tmp_path / "repository").as_uri())
    for seed, name in enumerate(("first", "second")):
        write_yolo(Path("data/synthetic", name), scenes(3, seed))
    put("data/synthetic/first/classes.txt", "car\r\n")
    LAYOUTS[layout]("data/synthetic")
    if layout == "Git itself":
        commit("Add renders")
    gapguard("init", "--real", "data/real", "--synthetic", "data/synthetic")
    source, version = tracked_source(), toy.snapshot("data/synthetic")
    commit("Accept the first renders")
    if layout not in ("cloud versioning", "Git itself"):
        push()

    if layout == "an import":  # its source moves on
        put("../../registry/renders/README.md", "More to come.")
        run("sh", "-c", "dvc add renders && git commit -am More", cwd="../../registry")
    assert "unchanged" in check().json["reasons"][0]
    assert DataVersionContext().tags()["gapguard.synthetic.dvc_hash"].endswith(".dir")

    shutil.rmtree("data/synthetic/first/images")
    put("data/synthetic/first/classes.txt", "car\nbus\n")
    release = check().json["release"]
    assert (release["baseline_images"], release["removed"]) == (6, 3)
    assert toy.snapshot(source.load(tmp_path / "inside")) == version
    if layout != "cloud versioning":
        monkeypatch.chdir(tmp_path)
        assert toy.snapshot(source.load("outside")) == version


def push():
    with Repo() as repo:
        repo.push([stage.addressing for stage in repo.index.stages if stage.is_data_source])


def tracked_source():
    """What `gap_track` logs, from the hash that DVC gives the folder as a stage's dependency."""
    from gapguard.tracking.lock import Lock
    from gapguard.tracking.runs import _dataset_inputs

    repro("gap_validate", single_item=True)
    inputs = {"synthetic": Lock(Path("dvc.lock").read_bytes()).inputs()["synthetic"]}
    [logged] = _dataset_inputs(Path.cwd(), inputs, None)
    return mlflow.data.get_source(logged.dataset)
