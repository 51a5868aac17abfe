import json
import re
import shlex
import shutil
from pathlib import Path

import exporters
import numpy as np
import pytest
import toy
from conftest import backbone_of, gapguard
from toy import flipped, put, scenes, write_yolo

from gapguard import api
from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.faults import FAULTS
from gapguard.data.dataset import corners
from gapguard.measures.boxes import iou
from gapguard.training.experiment import Experiment

DRAWN = scenes(60, 3)
BOTH = ("car", "bus")


def cut_off(boxes):
    return [(c, x1, y1, x2, (y1 + y2) / 2) for c, x1, y1, x2, y2 in boxes]


def release(relabel=list, rows=slice(None), root="release", drawn=DRAWN, classes=("car",)):
    """Returns the files whose boxes were changed."""
    names = list(drawn)[rows]
    faulty = {name: (pixels, relabel(boxes) if name in names else boxes) for name, (pixels, boxes) in drawn.items()}
    write_yolo(Path(root), faulty, classes)
    return {f"{root}/images/{name}.png" for name in names if faulty[name][1] != drawn[name][1]}


def overlaps(folder, drawn=DRAWN):
    """Of each box there with the nearest true one of its class."""
    values = []
    for sample in api.load_dataset(folder).samples:
        for box in sample.boxes:
            true = [each[1:] for each in drawn[Path(sample.name).stem][1] if each[0] == box.label]
            values.append(iou(corners([box]) * (96, 64, 96, 64), np.reshape(true, (-1, 4))).max(initial=0))
    return np.array(values)


def audit(real, *options):
    return gapguard("audit", "release", "--real", real, "--json", *options)


def test_a_clean_first_release_is_clean_and_gets_no_copy(real):
    release()
    result = audit(real, "--repair", "out")
    assert (result.exit_code, result.json["outcome"], result.json["faults"]) == (0, "clean", [])
    assert len(result.json["images"]) == 60 and max(each["score"] for each in result.json["images"]) < 0.5
    assert "there is nothing to repair" in result.json["reasons"][-1] and not Path("out").exists()


@pytest.mark.parametrize("cause", ["cannot be read", "no image can be repaired"])
def test_a_copy_that_cannot_be_written_has_an_exit_code_of_its_own(real, synthetic, cause):
    release(flipped if cause == "cannot be read" else lambda boxes: [])
    if cause == "cannot be read":
        put("release/images/f3_000.png", Path("release/images/f3_000.png").read_bytes()[:200])
    else:
        for name in list(DRAWN)[30:]:
            Path(f"release/images/{name}.png").unlink()
    result = audit(real, "--baseline", synthetic, "--repair", "out")
    assert (result.exit_code, cause in result.stdout, "No copy was written" in result.stdout) == (4, True, True)
    assert not Path("out").exists() and audit(real, "--baseline", synthetic).exit_code == 1


@pytest.mark.parametrize(
    ("relabel", "kind", "least", "rows"),
    [(flipped, "y_flipped", 0.9999, slice(None, None, 4)), (cut_off, "cut_off", 0.9, slice(None))],
    ids=["a quarter flipped", "all cut off"],
)
def test_a_fault_is_named_listed_and_mended(real, synthetic, whole_witness, relabel, kind, least, rows):
    bad = release(relabel, rows)
    before, result = toy.snapshot("release"), audit(real, "--baseline", synthetic, "--repair", "out")
    [fault] = result.json["faults"]
    changes = json.loads(Path("out/gapguard-repair.json").read_text())["changes"]

    assert (result.exit_code, fault["kind"], fault["source"]) == (1, kind, "release")
    # A flip hardly moves a box in the middle of the image.
    assert len(set(fault["files"]) - bad) <= 1 and len(fault["files"]) >= 0.75 * len(bad)
    assert {each["file"] for each in result.json["images"][: len(fault["files"])]} == set(fault["files"])
    assert np.median(overlaps("out")) >= least and overlaps("out").min() > 0.75
    assert {change["file"] for change in changes} >= set(fault["files"])
    assert len(api.load_dataset("out")) == 60 - result.json["repair"]["left_out"] >= 54
    assert toy.snapshot("release") == before


def test_labels_a_frame_late_go_back_in_the_order_of_frame_numbers(real, synthetic, params):
    drawn = {f"frame_{number}": each for number, each in enumerate(DRAWN.values())}
    frames = list(drawn.values())
    write_yolo(Path("release"), {name: (drawn[name][0], frames[row - 1][1]) for row, name in enumerate(drawn)})
    result = api.audit("release", real, params, baseline=[synthetic], repair="out")
    assert "the labels are 1 frame late" in result.reasons[0]
    assert (result.repair.mended, result.repair.left_out) == (59, 1) and overlaps("out", drawn).min() > 0.9999


def test_objects_without_a_box_get_one_only_when_asked_and_it_is_marked(real, synthetic, params):
    bad = release(lambda boxes: boxes[:1])
    result = api.audit("release", real, params, baseline=[synthetic], repair="out")
    [fault] = result.faults
    assert (fault.kind, fault.correction, len(set(fault.files) ^ bad) <= 2) == ("missing", None, True)
    assert not {f"release/{sample.name}" for sample in api.load_dataset("out").samples} & bad
    assert overlaps("out").min() == pytest.approx(1)

    added = api.audit("release", real, params, baseline=[synthetic], repair="added", add_boxes=True).repair
    changes = json.loads(Path(added.changes).read_text())["changes"]
    assert added.added_boxes == sum(len(each["model_labelled"]) for each in changes) == len(fault.files)
    assert np.sort(overlaps("added"))[2] > 0.6


def test_boxes_on_nothing_are_found(real, synthetic, params):
    def haunted(boxes):
        [(label, x1, y1, x2, y2), *others] = boxes
        return boxes if others else [*boxes, (label, 96 - x2, y1, 96 - x1, y2)]

    bad = release(haunted)
    result = api.audit("release", real, params, baseline=[synthetic])
    assert [(each.kind, set(each.files)) for each in result.faults] == [("hidden", bad)]


@pytest.mark.parametrize(
    ("names", "kind", "renames"),
    [
        ({"car": "bus", "bus": "car"}, "wrong_class", {"car": "bus", "bus": "car"}),
        ({"car": "car", "bus": "car"}, "wrong_class", None),
        ({"car": "car"}, "class_dropped", None),
    ],
    ids=["swapped", "merged", "dropped"],
)
def test_classes_that_are_mixed_up_or_dropped(params, names, kind, renames):
    drawn = scenes(60, 4, classes=BOTH)
    release(lambda boxes: [(names[c], *rest) for c, *rest in boxes if c in names], drawn=drawn, classes=BOTH)
    result = api.audit("release", toy.write_real(Path("real"), BOTH), params, repair="out")
    [fault] = result.faults
    assert (fault.kind, fault.correction and fault.correction.classes, "'bus'" in fault.message) == (
        kind,
        renames,
        True,
    )
    assert overlaps("out", drawn).min() > 0.9999


def test_what_cannot_be_seen_is_blind_and_is_neither_blocked_nor_mended(real, synthetic, params):
    random = np.random.default_rng(0)
    few = list(DRAWN.items())[:24]  # so that it is no fair test that nothing can be learnt from them
    write_yolo(Path("release"), {n: (random.integers(112, 136, p.shape, np.uint8), b[:1]) for n, (p, b) in few})
    result = audit(real, "--baseline", synthetic, "--repair", "out")
    assert (result.exit_code, result.json["outcome"], result.json["faults"]) == (0, "blind", [])
    assert not Path("out").exists() and "not judged" in result.json["reasons"][0]
    assert api.check(real, "release", params, baseline=[synthetic], trial=False).verdict == "warn"


def test_a_new_fault_is_one_record(real, synthetic, params, monkeypatch):
    """The manual's example."""
    manual = (Path(__file__).parent.parent / "CONTRIBUTING.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], module := {})
    monkeypatch.setattr("gapguard.audit.run.FAULTS", (*FAULTS, *module["FAULTS"]))
    bad = release(lambda boxes: [*boxes, ("car", 0, 0, 96, 64)], slice(None, None, 12))
    result = api.audit("release", real, params, baseline=[synthetic], repair="out")
    assert [(each.kind, set(each.files)) for each in result.faults] == [("whole_frame", bad)]
    assert "the fault is 'whole frame'" in result.reasons[0] and result.repair.left_out == 5


def test_copies_of_one_wrong_image_are_no_systematic_fault(real, synthetic, params):
    pixels, boxes = next(each for each in DRAWN.values() if len(each[1]) > 1)
    write_yolo(Path("release"), DRAWN | {f"copy_{number}": (pixels, boxes[:1]) for number in range(30)})
    assert api.audit("release", real, params, baseline=[synthetic]).outcome == "clean"


def test_every_copy_of_a_faulty_image_is_mended(real, synthetic, params):
    drawn = {f"{name}_{copy}": each for name, each in list(DRAWN.items())[:40] for copy in "ab"}
    release(flipped, drawn=drawn)
    result = api.audit("release", real, params, baseline=[synthetic], repair="out")
    assert result.repair.mended >= 70 and overlaps("out", drawn).min() > 0.9999


def test_two_faulty_images_are_too_few_to_be_called_clean(real, synthetic, params):
    release(lambda boxes: [(c, 96 - x2, y1, 96 - x1, y2) for c, x1, y1, x2, y2 in boxes[:1]], drawn=scenes(2, 3))
    assert api.audit("release", real, params, baseline=[synthetic]).outcome == "blind"


def test_no_witness_learns_from_an_image_that_it_judges(real, params, monkeypatch, fresh_cache):
    """The accepted data holds the release's images too, with other labels, and copies of them."""
    release(cut_off, slice(None, None, 4))
    write_yolo(Path("accepted"), scenes(30, 1) | dict(list(DRAWN.items())[::4]))
    write_yolo(
        Path("accepted"),
        {f"copy_{name}": (pixels // 2 * 2, boxes) for name, (pixels, boxes) in list(DRAWN.items())[4:40:4]},
    )
    predicted, taught, run, teach = [], [], Experiment._run, CloseUp.taught

    def scene_names(samples):
        return {Path(sample.name).stem.removeprefix("copy_") for sample in samples}

    def watched(self, jobs):
        for job in jobs:
            learnt = scene_names(each for pool in job.recipe.sources.values() for each in pool)
            predicted.extend((learnt, scene_names(images)) for images in job.image_sets)
        return run(self, jobs)

    monkeypatch.setattr(Experiment, "_run", watched)
    monkeypatch.setattr(CloseUp, "taught", lambda self, *pools: taught.extend(pools) or teach(self, *pools))
    api.audit("release", real, params, baseline=["accepted"])
    assert len(predicted) >= 4 and any(learnt & set(DRAWN) for learnt, _ in predicted)
    assert not any(learnt & judged for learnt, judged in predicted)
    assert taught and not any(scene_names(pool) & set(DRAWN) for pool in taught)


def test_each_folds_close_up_is_blind_to_its_own_labels(real, params):
    samples = api.load_dataset(real).split("val")
    start = CloseUp(backbone_of(params), ("car",)).taught(api.load_dataset(real).split("train"))
    lessons, folds = start.lessons(samples), {sample.md5: row % 2 for row, sample in enumerate(samples)}
    boxes = Boxes.of(samples, ("car",))
    honest = start.cross_fitted(lessons, folds).look(samples, boxes).found.xyxyn
    lessons.offsets[np.isin(lessons.images, [sample.md5 for sample in samples[::2]])] += 0.3
    misled = start.cross_fitted(lessons, folds).look(samples, boxes).found.xyxyn
    assert (np.abs(honest - misled).max(axis=1) > 1e-3).tolist() == (boxes.image % 2 == 1).tolist()


def test_the_gate_blocks_one_source_of_two_without_a_trial_and_lets_its_repair_in(real, synthetic):
    write_yolo(Path("new data/sound"), scenes(30, 5))
    release(flipped, root="new data/<b>broken")
    options = ["check", "--real", real, "--baseline", synthetic, "--no-track", "--no-trial", "--json", "--release"]
    blocked = gapguard(*options, "new data", "--report", "report")
    outcomes = {each["name"]: each["outcome"] for each in blocked.json["audit"]["sources"]}

    assert (blocked.exit_code, outcomes) == (1, {"new data/<b>broken": "faulty", "new data/sound": "clean"})
    assert (
        blocked.json["reasons"][0].startswith("new data/<b>broken: in ")
        and "y is flipped" in blocked.json["reasons"][0]
    )
    page, [command] = Path("report/report.html").read_text(), blocked.json["commands"]
    assert page.count('alt="Before and after"') == 6 and "<b>" not in page
    assert f"\n    {command}\n" in Path("report/comment.md").read_text()

    assert gapguard(*shlex.split(command)[1:], settings=()).exit_code == 1
    assert toy.snapshot("new data-repaired/sound") == toy.snapshot("new data/sound")
    mended = gapguard(*options, "new data-repaired")
    assert (mended.exit_code, mended.json["audit"]["outcome"], mended.json["release"]["not_judged"]) == (0, "clean", 0)


def test_a_fault_of_the_accepted_data_only_warns_and_misleads_no_witness(real, params):
    release(cut_off, root="accepted", drawn=scenes(40, 6))
    release(root="sound")
    release(cut_off, root="alike")
    sound, alike = (api.check(real, each, params, baseline=["accepted"], trial=False) for each in ("sound", "alike"))

    assert (sound.audit.outcome, sound.verdict != "block") == ("clean", True)
    assert "Already in the baseline: accepted: in 100%" in next(
        f.message for f in sound.findings if f.code == "label_fault"
    )
    assert (alike.verdict, [(each.kind, each.inherited) for each in alike.audit.faults]) == (
        "warn",
        [("cut_off", True)],
    )


def test_only_what_the_baseline_lacks_is_judged_and_all_is_copied(real, synthetic, params):
    shutil.copytree(synthetic, "release")
    assert api.audit("release", real, params, baseline=[synthetic]).images == []
    bad = release(flipped)
    result = api.audit("release", real, params, baseline=[synthetic], repair="out")
    assert bad <= {each.file for each in result.images} and len(result.images) == 60
    assert {s.digest for s in api.load_dataset(synthetic).samples} < {s.digest for s in api.load_dataset("out").samples}


def test_a_repair_keeps_the_format_and_all_that_it_does_not_mend(real, synthetic, params):
    exporters.kitti(Path("release"), {name: (pixels, flipped(boxes)) for name, (pixels, boxes) in DRAWN.items()})
    exporters.kitti(Path("right"), DRAWN)
    repair = api.audit("release", real, params, baseline=[synthetic], repair="out").repair
    Path(repair.changes).unlink()
    assert toy.snapshot("out") == toy.snapshot("right")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repair", "release/mended"], "is inside the dataset"),
        (["--repair", "taken"], "already exists"),
        (["--report", "release"], "is inside the dataset"),
        (["--add-boxes"], "--repair"),
        (["--base", "main"], "either --base"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(real, options, message):
    release()
    put("taken/file", "")
    result = audit(real, *options)
    assert (result.exit_code, message in result.json["error"], "Auditing" in result.stderr) == (2, True, False)
