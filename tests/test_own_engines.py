"""The `command` engine, and engines from plugins."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import toy
from conftest import commit, gapguard, quick, set_options, set_param, unaudited
from warm import dvc

from gapguard import api

pytestmark = unaudited

EXAMPLE = Path(__file__).parent.parent / "examples/torchvision_trainer.py"
PLACES = ["{data}", "{images}", "{predictions}"]

# It needs no training to find the toy's red blocks, so its F1 is known: 1.
FINDER = """
import json, pathlib, sys
import cv2

data, images, out = map(pathlib.Path, sys.argv[1:4])
labels = sorted(data.parent.glob("labels/*.txt"))
with open("calls.jsonl", "a") as calls:
    seen = {"arguments": sys.argv[4:], "yaml": data.read_text(), "beside": sorted({f.suffix for f in images.iterdir()})}
    print(json.dumps(seen | {"labels": [label.read_text() for label in labels]}), file=calls)
results = []
for file in sorted(images.iterdir()):
    blue, _, red = cv2.split(cv2.imread(str(file)))
    stats = cv2.connectedComponentsWithStats((cv2.subtract(red, blue) > 120).astype("uint8"))[2][1:, :4].tolist()
    results += [{"image_id": int(file.stem), "category_id": 0, "bbox": box, "score": 0.9} for box in stats]
    if "yolo" in sys.argv:
        rows = (f"0 {(x + w / 2) / 96} {(y + h / 2) / 64} {w / 96} {h / 64} 0.9\\n" for x, y, w, h in stats)
        (out / f"{file.stem}.txt").write_text("".join(rows))
if "yolo" not in sys.argv:
    (out / "results.json").write_text(json.dumps(results))
"""


def command(script, *arguments):
    words = ["{python}", str(toy.put("trainer.py", script)), *PLACES, *arguments]
    return ["train.engine=command", f"train.command={json.dumps(words)}"]


def calls():
    return [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_the_command_gets_the_recipe_as_a_dataset_and_its_predictions_are_scored(real, format):
    toy.write_yolo(Path("added"), toy.scenes(48, 1), relabel=lambda _: [("car", 0, 0, 48, 32)])
    settings = command(FINDER, format, "seed={seed}", "{steps}", "$(touch ran); {other}")
    params = quick(*settings, "train.real_share=0.5", "train.seed=7")
    assert api.train(real, params, add=["added"]).f1 == 1
    [call] = calls()
    assert call["arguments"] == [format, "seed=7", "80", "$(touch ran); {other}"] and not Path("ran").exists()
    added = call["labels"].count("0 0.250000 0.250000 0.500000 0.500000\n")
    assert (added, len(call["labels"]), call["beside"]) == (48, 96, [".jpg"])
    assert "val: images" in call["yaml"]  # and never the real val split

    api.train(real, params, add=["added"])
    assert len(calls()) == 1
    toy.put("trainer.py", FINDER + "# changed")
    api.train(real, params, add=["added"])
    assert len(calls()) == 2


def test_a_result_is_not_reused_after_a_module_or_what_it_imports_is_edited(real):
    toy.put("mine/__init__.py", "")
    toy.put("mine/train.py", "import json, helper as h\n" + FINDER)
    toy.put("helper.py", "from deeper import RATE")
    toy.put("deeper.py", "RATE = 1")
    params = quick("train.engine=command", f"train.command={['{python}', '-m', 'mine.train', *PLACES]}")
    for file, runs in (("unused.py", 1), ("unused.py", 1), ("mine/train.py", 2), ("deeper.py", 3)):
        with Path(file).open("a") as edited:
            edited.write("  # changed")
        api.train(real, params)
        assert len(calls()) == runs


@pytest.mark.parametrize(
    "rewrite",
    [
        "[{**each, 'bbox': list(map(str, each['bbox'])), 'score': '0.9', 'category_id': '0'} for each in results]",
        "[{'image_id': each['image_id'], 'file_name': 'a.jpg', **each, 'category_id': 1} for each in results]",
    ],
    ids=["numbers as text", "Ultralytics' save_json"],
)
def test_predictions_as_other_programs_write_them(real, rewrite):
    script = FINDER.replace('"results.json"', '"predictions.json"').replace("dumps(results)", f"dumps({rewrite})")
    assert api.train(real, quick(*command(script))).f1 == 1


def test_a_cancelled_job_leaves_no_trainer_and_no_copies(real, tmp_path):
    script = "import os, pathlib, time; pathlib.Path('pid').write_text(str(os.getpid())); time.sleep(200)"
    options = set_options([*toy.QUICK, *command(script)])
    Path("scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(
        [sys.executable, "-m", "gapguard", "train", "--real", real, *options], env=environment
    ) as job:
        while not (Path("pid").exists() and Path("pid").read_text()):
            assert job.poll() is None
            time.sleep(0.05)
        trainer = psutil.Process(int(Path("pid").read_text()))
        job.terminate()
    assert (job.returncode, list(Path("scratch").glob("gapguard-*"))) == (143, [])
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs([trainer], 3)[1])


def writes(name, content):
    return f"import pathlib, sys; print('last words'); pathlib.Path(sys.argv[3], {name!r}).write_text({content!r})"


def result(**fields):
    return writes("r.json", json.dumps([{"image_id": 0, "category_id": 0, "bbox": [1, 1, 9, 9], "score": 1} | fields]))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print('noise\\n' * 99, 'last words'); raise SystemExit(4)", "exit code 4"),
        ("print('last words')", "holds 0 JSON files"),
        (writes("r.json", "[{"), "r.json"),
        (writes("r.json", "{}"), "is no list"),
        (result(image_id=20), "no image of"),
        (result(category_id=1), "Count from 0 to 0"),
        (result(score=90), "from 0 to 1"),
        (result(bbox=[1, 1]), "`bbox`"),
        (result(bbox=[0.1, 0.1, 0.2, 0.2]), "fractions"),
        (writes("000003.txt", "0 0.5 0.5 0.1 0.1"), "000003.txt, line 1"),
    ],
    ids=range(10),
)
def test_a_failure_is_named_with_the_end_of_the_log(real, script, cause):
    failed = gapguard("train", "--real", real, settings=[*toy.QUICK, *command(script)])
    assert (failed.exit_code, cause in failed.stderr, "last words" in failed.stderr) == (3, True, True)
    assert failed.stderr.count("noise") < 20 and "fault in gapguard" not in failed.stderr


def test_a_trainer_that_runs_too_long_is_stopped_with_its_workers(real):
    script = """
import subprocess, sys, time
print("worker", subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid, flush=True)
time.sleep(60)
"""
    failed = gapguard("train", "--real", real, settings=[*toy.QUICK, *command(script), "train.timeout_s=3"])
    assert failed.exit_code == 3 and "train.timeout_s" in failed.stderr
    alive = [each for each in psutil.process_iter(["status"]) if each.pid == int(failed.stderr.split()[-1])]
    assert all(each.info["status"] == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["train.engine=command"], "lacks {data}"),
        (["train.engine=command", f"train.command={['nowhere', *PLACES]}"], "cannot start nowhere"),
        (["train.engine=mine"], "Choose from light, cached"),
        (["train.freeze=false"], "cannot train the backbone"),
    ],
)
def test_settings_that_cannot_work_say_what_would(real, settings, message):
    refused = gapguard("train", "--real", real, settings=[*toy.QUICK, *settings])
    assert (refused.exit_code, message in refused.stderr) == (2, True)


def test_the_trial_runs_the_bases_command_and_not_the_pull_requests(real, synthetic):
    settings = [*toy.QUICK, *command(FINDER, "base"), "gate.engine=command"]
    gapguard("init", "--real", real, "--synthetic", synthetic, settings=settings)
    commit("Accept the first renders")
    toy.write_yolo(Path("data/synthetic/new"), toy.scenes(24, 2))
    set_param("train", "command", ["{python}", "trainer.py", *PLACES, "branch"])
    dvc("add", "data/synthetic")
    checked = gapguard("check", "--no-track", "--json", settings=()).json
    assert (checked["trial"]["f1_candidate"], checked["ignored_changes"][0].split()[0]) == (1, "train.command")
    assert {call["arguments"][0] for call in calls()} == {"base"}


def test_the_torchvision_example_learns_and_exports(real):
    options = [word for name in ("steps", "batch", "imgsz", "seed", "export") for word in (f"--{name}", f"{{{name}}}")]
    settings = ["train.engine=command", f"train.command={['{python}', str(EXAMPLE), *PLACES, *options]}"]
    assert api.train(real, quick(*settings), export="fcos.pt").f1 > 0.7
    assert Path("fcos.pt").stat().st_size > 10**6


PLUGIN = """
from gapguard.api import Detections, Detector, Engine


class Copier(Detector):
    def __init__(self, recall):
        self.recall = recall

    def predict(self, samples):
        found = (sample.objects if int(sample.md5, 16) % 100 < 100 * self.recall else () for sample in samples)
        return [Detections.of([[*box.xyxyn, 0.9, 0] for box in boxes]) for boxes in found]


class Counting(Engine):
    def fit(self, recipe, seed):
        mix, _ = self.plan(recipe)[0]
        return Copier(recall=1 if len(mix.samples) < 50 else 0.3)
"""


def test_a_new_engine_is_one_file_and_serves_training_the_trial_and_the_study(real, synthetic, monkeypatch):
    toy.put("site/counting_engine.py", PLUGIN)
    toy.put("site/counting-1.dist-info/METADATA", "Name: counting\nVersion: 1\n")
    toy.put("site/counting-1.dist-info/entry_points.txt", "[gapguard.engines]\ncounting = counting_engine:Counting\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    monkeypatch.delitem(sys.modules, "counting_engine", raising=False)
    params = quick(
        "train.engine=counting", "gate.engine=counting", "study.amounts=[10]", "study.seeds=1", "study.real_share=null"
    )

    trained = api.train(real, params)
    assert (trained.engine, trained.f1) == ("counting", 1)
    trial = api.check(real, toy.write_yolo(Path("more"), toy.scenes(20, 2)), params, baseline=[synthetic]).trial
    assert (trial.f1_baseline, trial.outcome) == (1, "harm")
    study = api.study(real, synthetic, params, methods=["mixup"])
    assert {row.arm: row.val_f1 == 1 for row in study.references} == {"rw-only": True, "rw+vw": True, "control": False}
