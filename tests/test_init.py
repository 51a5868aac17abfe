import re
import shutil
from pathlib import Path

import pytest
import toy
from conftest import gapguard
from ruamel.yaml import YAML
from warm import dvc, repro

from gapguard.params import Params, flatten, load_params
from gapguard.project import TEMPLATES

REPOSITORY = Path(__file__).parent.parent
ANY_PRECISION = [each for each in toy.QUICK if "precision" not in each]

OWN_STAGES = """\
# Our pipeline.
stages:
  train:  # the real training
    cmd: "python train.py"
    deps:
    - train.py
plots:
- loss.csv  # keep
"""
OWN_PARAMS = "model:   {depth: 3}  # ours\ndata: 'x'\n"


def test_init_keeps_what_is_there_and_a_second_run_changes_nothing(real, synthetic, tmp_path):
    shutil.copytree(real, "photos")
    toy.put("dvc.yaml", OWN_STAGES)
    toy.put("params.yaml", OWN_PARAMS)
    command = ["init", "--real", "photos", "--synthetic", synthetic, "--ci", "github", "--json"]
    assert gapguard(*command, settings=ANY_PRECISION).json["changes"]
    assert Path("params.yaml").read_text().startswith(OWN_PARAMS)
    assert all(line in Path("dvc.yaml").read_text().splitlines() for line in OWN_STAGES.splitlines())
    assert {"train", "gap_train", "gap_study@mfda"} <= set(dvc("stage", "list", "--name-only").split())
    params = load_params()
    assert (params.data.real, params.data.synthetic, len(params.model.sha256)) == ("photos", "data/synthetic", 64)
    assert params.model.precision == "fp32" and Path("photos.dvc").exists()
    assert toy.snapshot("photos") == toy.snapshot(real)

    def files():
        return {name: md5 for name, md5 in toy.snapshot(tmp_path).items() if not name.startswith((".git/", ".dvc/tmp"))}

    before = files()
    assert gapguard(*command).json["changes"] == []
    assert files() == before


def test_init_completes_a_partial_section():
    toy.put("params.yaml", "gapguard:\n  gate:\n    max_f1_drop: 0.05  # agreed\nafter: 1\n")
    assert gapguard("init", "--demo").exit_code == 0
    text = Path("params.yaml").read_text()
    assert "max_f1_drop: 0.05  # agreed" in text and "after: 1" in text and "trial_steps" in text


def test_init_keeps_a_precision_that_was_asked_for_and_explains_pooling():
    gapguard("init", "--demo", "--set", "model.precision=bf16")
    gapguard("init", "--demo", settings=ANY_PRECISION)
    assert load_params().model.precision == "bf16"
    assert re.search("real_share: auto .*null if your trainer just pools", Path("params.yaml").read_text())


def test_the_demo_does_not_take_over_a_project(real, synthetic):
    gapguard("init", "--real", real, "--synthetic", synthetic)
    before, refused = toy.snapshot("."), gapguard("init", "--demo")
    assert (refused.exit_code, "set up for data/real" in refused.stderr, toy.snapshot(".")) == (2, True, before)


def test_init_promises_no_run_that_would_stop_at_the_contract(real):
    shutil.copy(
        next((real / "val/images").iterdir()), toy.write_yolo(Path("vw"), toy.scenes(6, 1)) / "images/f1_000.png"
    )
    said = gapguard("init", "--real", real, "--synthetic", "vw").stdout
    assert "vw/images/f1_000.png (a copy of" in said and "dvc repro" not in said
    assert gapguard(*said.splitlines()[-1].split()[1:]).exit_code == 1


@pytest.mark.parametrize("written", ["before init", "after it"])
def test_class_numbers_may_stand_beside_names(real, synthetic, written):
    classes = "classes: {0: car, blue_cone: car}  # ours"
    if written == "before init":
        toy.put("params.yaml", f"gapguard:\n  data:\n    {classes}\n")
    gapguard("init", "--real", real, "--synthetic", synthetic)
    toy.put("params.yaml", Path("params.yaml").read_text().replace("classes: {}", classes))
    assert repro("gap_validate")
    assert (
        load_params().data.classes == {"0": "car", "blue_cone": "car"} and "# ours" in Path("params.yaml").read_text()
    )


def small_boxes(boxes):
    return [(label, x1, y1, x1 + 4, y1 + 4) for label, x1, y1, _, _ in boxes]


@pytest.mark.parametrize(("scale", "settings", "imgsz"), [(8, [], 288), (8, ["model.imgsz=96"], 96), (1, [], 192)])
def test_init_picks_a_size_that_shows_the_boxes_unless_one_is_set(synthetic, scale, settings, imgsz):
    for seed, split in enumerate(("train", "val")):
        drawn = {n: (p.repeat(scale, 0).repeat(scale, 1), b) for n, (p, b) in toy.scenes(9, seed + 7).items()}
        toy.write_yolo(Path("photos", split), drawn, relabel=small_boxes)
    said = gapguard("init", "--real", "photos", "--synthetic", synthetic, settings=[*toy.QUICK[:2], *settings]).stdout
    assert load_params().model.imgsz == pytest.approx(imgsz, abs=32 * (imgsz > 192))  # 4 px in 96 is just 12 in 288
    assert "yolo format; 9 train, 9 val images; classes car" in said
    assert "The real val split has 9 labelled scenes" in said and "cannot tell a loss of 0.03" in said
    assert scale == 1 or ("Raise model.imgsz" in said) == (imgsz == 96)
    assert said.splitlines()[-2].strip() == "dvc repro gap_track"


def test_init_gives_an_earlier_projects_stages_the_new_parameters():
    gapguard("init", "--demo")
    whole = Path("dvc.yaml").read_text()
    toy.put("dvc.yaml", "".join(line for line in whole.splitlines(True) if "train.weights" not in line))
    gapguard("init", "--demo")
    assert sorted(Path("dvc.yaml").read_text().splitlines()) == sorted(whole.splitlines())


def test_this_repository_runs_what_init_writes():
    gapguard("init", "--demo")
    assert Path("dvc.yaml").read_text() == (REPOSITORY / "dvc.yaml").read_text()
    assert toy.snapshot("stages") == {
        n: md5 for n, md5 in toy.snapshot(REPOSITORY / "stages").items() if n.startswith("gap_")
    }


@pytest.mark.parametrize(
    "file", [TEMPLATES / "params.yaml", REPOSITORY / "params.yaml", REPOSITORY / "params-paper.yaml"]
)
def test_the_parameter_files_have_every_key_that_dvc_needs(file):
    assert (
        flatten(YAML(typ="safe").load(file.read_text())["gapguard"]).keys()
        == flatten(Params().model_dump(by_alias=True)).keys()
    )
    assert (load_params(file) == Params()) == (file.parent == TEMPLATES)


def test_every_parameter_is_in_the_manual():
    manual = (REPOSITORY / "docs/parameters.md").read_text()
    keys = flatten(Params().model_dump(by_alias=True))
    assert [key for key in keys if key.split(".")[-1] + "`" not in manual] == []
