"""Frames that are large for their objects: networks learn from windows, and see whole frames as tiles."""

from pathlib import Path

import numpy as np
import pytest
import toy
from conftest import gapguard, quick

from gapguard import api
from gapguard.data.dataset import SPLITS, Box, corners
from gapguard.data.detections import Detections
from gapguard.data.drawing import before_and_after
from gapguard.data.scale import fitting_scale
from gapguard.data.windows import Cutter
from gapguard.data.write import YoloWriter

CELLS = 4
SIZE = np.array([toy.WIDTH, toy.HEIGHT] * 2) * CELLS
WINDOWS = ("model.imgsz=384", "model.window=96")


def frame(random, grain):
    """Two toy scenes among backgrounds."""
    rows = [np.hstack([toy.background(random) for _ in range(CELLS)]) for _ in range(CELLS)]
    pixels, boxes = np.vstack(rows), []
    for cell in random.permutation(CELLS**2)[:2]:
        left, top = cell % CELLS * toy.WIDTH, cell // CELLS * toy.HEIGHT
        pixels[top : top + toy.HEIGHT, left : left + toy.WIDTH], own = toy.scene(random)
        boxes += [Box(label, tuple(np.add(xyxy, (left, top) * 2) / SIZE)) for label, *xyxy in own]
    return (pixels + random.normal(0, grain, pixels.shape)).clip(0, 255).astype(np.uint8), boxes


def write(out, count, seed, moved=lambda xyxyn: xyxyn, is_real=False):
    out.mkdir(exist_ok=True)
    writer, random = YoloWriter(out, ["car"], SPLITS if is_real else ()), np.random.default_rng(seed)
    for number in range(count):
        pixels, boxes = frame(random, 4 * is_real)
        boxes = [box._replace(xyxyn=tuple(moved(np.array(box.xyxyn)).clip(0, 1))) for box in boxes]
        writer.add(f"{seed}_{number:03d}", pixels, boxes, SPLITS[number % 3] if is_real else None)
    return out


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return write(tmp_path_factory.mktemp("real"), 36, 1, is_real=True)


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    return write(tmp_path_factory.mktemp("synthetic"), 30, 2)


def test_windows_hold_their_objects_and_some_are_empty(synthetic):
    windows = [each for sample in api.load_dataset(synthetic).samples for each in Cutter(384, 96).lessons(sample, 6)]
    assert 0.1 < np.mean([not each.objects for each in windows]) < 0.5
    for window in windows:
        pixels = window.pixels().astype(int)
        assert pixels.shape == (96, 96, 3)
        for left, top, right, bottom in (corners(window.objects) * 96).round().astype(int):
            assert np.abs(pixels[top:bottom, left:right].mean(axis=(0, 1)) - toy.COLOURS["car"]).max() < 30


@pytest.mark.parametrize("windows_a_side", [1, 2, 6])
def test_tiles_find_each_object_once_and_whole(synthetic, windows_a_side):
    cutter = Cutter(384, 96)
    for sample in api.load_dataset(synthetic).samples:
        tiles = cutter.tiles(sample, windows_a_side)
        seen = [Detections.of([(*box.xyxyn, 0.9, 0) for box in tile.objects]) for tile in tiles]
        found, truth = cutter.joined(tiles, seen).rows[:, :4] * SIZE, corners(sample.objects) * SIZE
        assert len(found) == len(truth) and np.abs(found[:, None] - truth).max(axis=2).min(axis=0).max() < 5


def sized(name, width, height, box_px):
    toy.put(f"{name}/images/a.png", np.random.default_rng(0).integers(255, size=(height, width, 3), dtype=np.uint8))
    toy.put(f"{name}/labels/a.txt", f"0 0.5 0.5 {box_px / width} {box_px / height}\n")
    return api.load_dataset(name).samples


@pytest.mark.parametrize(
    ("real_px", "synthetic_px", "scale"),
    [(160, 120, (192, None)), (16, 16, (1920, 128)), (48, 12, (1280, 128)), (3, 3, (2560, 128))],
)
def test_the_scale_follows_from_the_boxes_of_both(real_px, synthetic_px, scale):
    assert fitting_scale(sized("a", 1280, 720, real_px), sized("b", 1280, 720, synthetic_px), least=192) == scale


def test_init_tells_the_size_of_both_sides_boxes(real):
    tiny = write(Path("tiny"), 8, 3, lambda xyxyn: xyxyn[[0, 1, 0, 1]] + (0, 0, 4, 4) / SIZE)
    pinned = [each for each in toy.QUICK if toy.BACKBONE in each]
    said = " ".join(gapguard("init", "--real", real, "--synthetic", tiny, settings=pinned).stdout.split())
    model = api.load_params().model
    assert api.load_params().augment.size == 384
    assert (
        (model.imgsz, model.window) == (768, 128)
        and "px in real images and 8 px in synthetic images" in said
        and "times smaller" in said
    )
    coarse = gapguard("init", "--real", real, "--synthetic", tiny, "--set", "model.imgsz=192", settings=pinned)
    assert "blind: the median box is 2.0 px" in " ".join(coarse.stdout.split())


def test_a_sound_release_passes_a_trial_that_can_see(real, synthetic):
    result = api.check(real, write(Path("more"), 30, 4), quick(*WINDOWS), baseline=[synthetic])
    assert (result.verdict, result.audit.outcome) == ("pass", "clean") and result.trial.f1_baseline > 0.8


def sides(xyxyn):
    return np.tile(xyxyn[2:] - xyxyn[:2], 2)


@pytest.mark.parametrize(
    "moved",
    [
        lambda xyxyn: xyxyn + 0.25 * sides(xyxyn) * (-1, -1, 1, 1),
        lambda xyxyn: xyxyn[[0, 3, 2, 1]] * (1, -1, 1, -1) + (0, 1, 0, 1),
    ],
    ids=["loose", "flipped"],
)
def test_the_audit_mends_every_box_though_it_sees_a_few_windows(real, synthetic, moved):
    audit = api.audit(write(Path("faulty"), 40, 5, moved), real, quick(*WINDOWS), baseline=[synthetic], repair="out")
    truth = {each.name: corners(each.objects) for each in api.load_dataset(write(Path("sound"), 40, 5)).samples}
    errors = [np.abs(corners(each.objects) - truth[each.name]) * SIZE for each in api.load_dataset("out").samples]
    assert audit.outcome == "faulty" and len(errors) >= 28 and np.vstack(errors).mean() < 1.5


def test_the_detector_that_train_keeps_finds_objects_in_a_whole_frame(real, synthetic):
    from ultralytics import YOLO

    settings = quick(*WINDOWS, "train.engine=cached", "train.steps=150")
    result = api.train(real, settings, add=[synthetic], export="best.pt", compare=False)
    tested = api.load_dataset(real, real=True).split("test")
    found = YOLO("best.pt").predict([str(each.path) for each in tested], conf=0.5, verbose=False)
    assert result.f1 > 0.7
    assert sum(len(each.boxes) for each in found) == pytest.approx(sum(len(each.objects) for each in tested), rel=0.3)


def test_the_report_zooms_in_on_boxes_that_would_be_specks():
    toy.put("set/images/a.png", np.zeros((720, 1280, 3), np.uint8))
    toy.put("set/labels/a.txt", "0 0.1 0.1 0.0125 0.02\n0 0.9 0.9 0.0125 0.02\n")
    [sample] = api.load_dataset("set").samples
    outlined = before_and_after(sample, sample, [])[:, :240].any(axis=(0, 2))
    assert 45 <= outlined.sum() <= 55
