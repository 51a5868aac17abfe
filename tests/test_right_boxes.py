"""Right boxes are never repaired, and what nothing could see never passes."""

from dataclasses import replace
from pathlib import Path

import exporters
import numpy as np
import pytest
import toy
from conftest import gapguard, quick, unaudited
from toy import put, scenes, write_yolo

from gapguard import api
from gapguard.audit.case import Case
from gapguard.data.dataset import corners
from gapguard.data.write import YoloWriter

ON_CARS = quick(toy.ON_RESNET, "model.imgsz=128")


def scaled(by):
    def relabel(boxes):
        middles = [np.tile(np.add(box[1:3], box[3:]) / 2, 2) for box in boxes]
        return [(box[0], *(middle + by * (box[1:] - middle))) for box, middle in zip(boxes, middles, strict=True)]

    return relabel


def test_objects_that_are_known_by_their_colour_keep_their_boxes_in_grey_frames(public_data, whole_witness):
    params = quick(toy.ON_RESNET, "model.imgsz=192", "data.group_by='^(.+?)__'")
    run = api.load_dataset(public_data / "duckietown/synthetic/ysli-new")
    writer = YoloWriter(Path("grey"), run.classes)
    for number, sample in enumerate(run.samples[100:220]):
        grey = (sample.pixels() @ [[0.3] * 3, [0.59] * 3, [0.11] * 3]).round().astype(np.uint8)
        writer.add(f"{number:04d}", grey, list(sample.objects))
    result = api.audit("grey", public_data / "duckietown/real", params, baseline=[run.with_samples(run.samples[:100])])
    assert (result.outcome, result.faults) == ("clean", [])


def test_where_rw_sides_with_the_release_the_accepted_data_is_named(real, params):
    write_yolo(Path("accepted"), scenes(40, 6), relabel=scaled(0.78))
    result = api.audit(write_yolo(Path("release"), scenes(60, 3)), real, params, baseline=["accepted"], repair="out")
    [fault] = result.accepted_faults
    assert (result.outcome, fault.source, fault.kind, Path("out").exists()) == ("clean", "accepted", "tight", False)
    assert "real boxes side with release" in fault.message and fault.message in result.reasons


def linear_light(pixels, boxes):
    return (255 * (pixels / 255) ** 2.2).astype(np.uint8)


def cut_out(pixels, boxes):
    alpha = np.zeros((*pixels.shape[:2], 1), np.uint8)
    for left, top, right, bottom in (corners(boxes) * (pixels.shape[1::-1] * 2)).astype(int):
        alpha[top:bottom, left:right] = 255
    return np.dstack([pixels * (alpha > 0), alpha])


@pytest.mark.parametrize(
    ("repaint", "found", "said"), [(linear_light, "linear_light", "darker"), (cut_out, "no_background", "transparent")]
)
def test_a_fault_of_the_frames_is_not_put_down_to_their_boxes(public_data, whole_witness, repaint, found, said):
    real, accepted, town = (
        api.load_dataset(public_data / "cars" / each) for each in ("real", "synthetic/town2", "synthetic/town3")
    )
    writer = YoloWriter(Path("release"), ["car"])
    for number, sample in enumerate(town.samples[::4][:60]):
        writer.add(f"{number:04}", sample.pixels(), sample.boxes)
        Path(f"release/images/{number:04}.jpg").unlink()
        put(f"release/images/{number:04}.png", repaint(sample.pixels(), sample.boxes))
    result = api.check(real, "release", ON_CARS, baseline=[accepted.with_samples(accepted.samples[::2])], trial=False)
    assert ([each.kind for each in result.audit.faults], result.audit.accepted_faults) == ([found], [])
    assert result.cause != "labels" and result.audit.outcome != "faulty"
    assert said in " ".join([*result.reasons, *(each.message for each in result.findings)])


def noise(count, seed):
    """With too few boxes to be sure that the frames are empty."""
    random = np.random.default_rng(seed)
    return {n: (random.integers(112, 136, p.shape, np.uint8), b[:1]) for n, (p, b) in scenes(count, seed).items()}


def check(real, synthetic, *options):
    return gapguard("check", "--real", real, "--baseline", synthetic, "--release", "release", "--no-track", *options)


def test_a_clear_trial_does_not_pass_what_the_audit_could_not_see(real, synthetic):
    write_yolo(Path("release"), noise(24, 3))
    result = check(
        real, synthetic, "--strict", "--json", "--set", "train.real_share=0.9", "--set", "gate.max_f1_drop=0.3"
    )
    assert (result.exit_code, result.json["verdict"], result.json["trial"]["outcome"]) == (1, "warn", "clear")
    assert "not judged" in result.json["reasons"][0] and "can merge" not in result.stdout


def test_only_a_source_that_was_seen_is_told_that_it_can_merge(real, synthetic):
    write_yolo(Path("release/flipped"), scenes(40, 3), relabel=toy.flipped)
    write_yolo(Path("release/noise"), noise(24, 4))
    write_yolo(Path("release/sound"), scenes(24, 5))
    assert "What to do: release/sound can merge without the rest" in check(real, synthetic, "--no-trial").stdout


@pytest.mark.parametrize("unseen", ["a file", "no trial"])
@unaudited
def test_nor_is_a_release_with_a_file_or_a_stage_left_out(real, synthetic, unseen):
    write_yolo(Path("release"), scenes(24, 5))
    if unseen == "a file":
        put("release/scene.hdf5", "x")
        said = check(real, synthetic, "--no-trial").stdout
    else:
        said = check(real / "train", synthetic, "--set", "data.split={val: 0.0001, test: 0}").stdout
    assert said.startswith("WARN") and "do not merge it" in said and "can merge" not in said


@unaudited
def test_blank_frames_with_boxes_block(real, synthetic):
    write_yolo(Path("release"), {name: (pixels * 0, boxes) for name, (pixels, boxes) in scenes(12, 3).items()})
    result = check(real, synthetic, "--json").json
    [error] = [each for each in result["findings"] if each["severity"] == "error"]
    assert (result["verdict"], error["code"], len(error["files"])) == ("block", "blank_frame", 12)


@pytest.mark.parametrize("layout", ["solo", "a folder for each scene"])
def test_sources_too_small_to_judge_alone_are_judged_together(real, synthetic, layout):
    drawn = {name: (pixels, toy.flipped(boxes)) for name, (pixels, boxes) in scenes(60, 3).items()}
    if layout == "solo":
        exporters.unity_solo(Path(), drawn)
        Path("solo").rename("release")
    for number, name in enumerate(drawn if layout != "solo" else ()):
        write_yolo(Path("release", f"scene{number // 3}"), {name: drawn[name]})
    result = check(real, synthetic, "--no-trial", "--json").json
    assert (result["verdict"], [each["kind"] for each in result["audit"]["faults"]]) == ("block", ["y_flipped"])
    assert [each["cause"] for each in result["sources"]] == ["labels"] * (1 if layout == "solo" else 20)


def test_a_small_source_that_looks_wrong_does_not_hide_among_the_others(synthetic):
    samples = api.load_dataset(synthetic).samples
    case = Case("all", [replace(each, source=f"scene{row // 4}") for row, each in enumerate(samples)], ["car"])
    case.doubts[[0, 8, 9, 10, 11]] = 1
    assert [each.name for each in case.summaries() if each.outcome == "blind"] == ["scene2"]
