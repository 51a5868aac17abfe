"""The audit's look at the frames."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import toy
from conftest import gapguard, quick
from PIL import Image
from toy import put, scenes, write_yolo

from benchmarks.audit.frames import FRAME_FAULTS, SOUND_LOOKS, rendered
from benchmarks.releases.families import written
from gapguard import api
from gapguard.audit.case import Case
from gapguard.audit.evidence import look_at_frames
from gapguard.audit.run import examine
from gapguard.audit.witnesses import Witnesses
from gapguard.data.formats.editing import UnwritableError
from gapguard.data.retouching import RETOUCHES, retouched_file
from gapguard.demo.datasets import VARIED, renders
from gapguard.demo.scenes import real_scene
from gapguard.demo.scenes import scenes as harbours
from gapguard.measures import pixels as measured
from gapguard.workspace import Workspace

DRAWN = scenes(60, 3)


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    """Real data, accepted data and a sound release. Unlike the toy scenes, these have a way up and own colours."""
    root = tmp_path_factory.mktemp("harbour")
    real = written(root / "real", harbours(real_scene, 48, 0, 0), ["ship"], ["train"] * 32 + ["val"] * 16)
    accepted, release = (written(root / str(each), renders(VARIED, 0, each, 32), ["ship"]) for each in (1, 2))
    return [api.load_dataset(each) for each in (real, accepted, release)]


def repainted(harbour, render):
    return api.load_dataset(written(Path("release"), rendered(render, harbour[2].samples), ["ship"]))


def examined(real, accepted, release):
    witnesses = Witnesses(real, accepted.samples, release.samples, Workspace(quick("model.imgsz=128")))
    case = Case("release", release.samples, witnesses.classes)
    examine(case, look_at_frames(case, witnesses), "frames")
    return case


def kinds_in_frames(*datasets):
    return [(fault.kind, fault.blocks) for fault in examined(*datasets).faults]


@pytest.mark.parametrize("name", [name for name, fault in FRAME_FAULTS.items() if fault.kinds and name != "mirrored"])
def test_a_renderers_fault_is_named_and_blocks_only_if_it_breaks_the_labels(harbour, name):
    fault = FRAME_FAULTS[name]
    assert kinds_in_frames(*harbour[:2], repainted(harbour, fault.render)) == [(fault.kinds[0], fault.broken)]


@pytest.mark.parametrize("name", [name for name in SOUND_LOOKS if name != "grainy"])
def test_a_sound_change_of_look_is_no_fault(harbour, name):
    assert kinds_in_frames(*harbour[:2], repainted(harbour, SOUND_LOOKS[name])) == []


def test_right_colours_are_not_swapped_to_suit_wrong_accepted_data(harbour):
    swapped = repainted(harbour, FRAME_FAULTS["red and blue swapped"].render)
    assert kinds_in_frames(harbour[0], swapped, harbour[1]) == []


def test_rw_alone_may_name_swapped_colours_but_changes_none(harbour):
    swapped = repainted(harbour, FRAME_FAULTS["red and blue swapped"].render)
    case = examined(harbour[0], harbour[1].with_samples(()), swapped)
    assert ([each.kind for each in case.faults], case.mends) == (["red_blue_swapped"], {})


def test_frames_that_are_upside_down_with_their_labels_are_not_turned(harbour):
    def both(run, row, _):
        boxes = [(box, *box.xyxyn) for box in run[row].objects]
        return run[row].pixels()[::-1].copy(), [box._replace(xyxyn=(a, 1 - d, c, 1 - b)) for box, a, b, c, d in boxes]

    assert kinds_in_frames(*harbour[:2], repainted(harbour, both)) == []


@pytest.mark.parametrize(
    ("spoil", "kind", "verdict"),
    [(np.flipud, "upside_down", "block"), (lambda pixels: pixels[..., ::-1], "red_blue_swapped", "warn")],
)
def test_a_repair_turns_frames_back_and_keeps_the_old_ones(harbour, spoil, kind, verdict):
    real, accepted, sound = harbour
    for sample in sound.samples:
        put(f"release/images/{sample.path.stem}.png", spoil(sample.pixels()).copy())
        put(f"release/labels/{sample.path.stem}.txt", Path(sample.annotation).read_text())
    put("release/classes.txt", "ship")
    options = ["--real", real.root, "--baseline", accepted.root, "--set", "model.imgsz=128", "--json"]
    checked = gapguard("check", "--release", "release", "--no-trial", "--no-track", "--report", "page", *options).json
    assert (checked["verdict"], checked["cause"], checked["audit"]["faults"][0]["kind"]) == (verdict, "frames", kind)
    assert "can merge" not in " ".join(checked["advice"])
    assert Path("page/report.html").read_text().count('alt="Before and after"') == 6

    assert gapguard("audit", "release", "--repair", "out", *options).exit_code == 1
    before, after = toy.snapshot("release"), toy.snapshot("out")
    listed = json.loads(Path("out/gapguard-repair.json").read_text())
    assert {name: after[listed["set_aside"].get(name, name)] for name in before} == before
    assert listed["edited"] == [sample.name for sample in api.load_dataset("release").samples]
    for ours, theirs in zip(api.load_dataset("out").samples, sound.samples, strict=True):
        assert np.array_equal(ours.pixels(), theirs.pixels())


@pytest.mark.parametrize("retouch", RETOUCHES)
@pytest.mark.parametrize(
    ("suffix", "channels", "bits"), [("png", 4, 16), ("png", 1, 8), ("tif", 3, 16), ("webp", 3, 8), ("bmp", 3, 8)]
)
def test_a_retouch_done_twice_gives_back_every_value(retouch, suffix, channels, bits):
    original = np.random.default_rng(0).integers(0, 2**bits, (20, 30, channels)).astype(f"uint{bits}").squeeze()
    path = put(f"set/a.{suffix}", cv2.imencode(f".{suffix}", original)[1].tobytes())
    [sample] = api.load_dataset("set").samples
    for _ in range(2):
        path.write_bytes(retouched_file(sample, [retouch]))
    assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), original)


def test_a_jpeg_is_retouched_unless_exif_turns_it():
    image, turned = Image.fromarray(DRAWN["f3_000"][0]), Image.Exif()
    turned[274] = 3
    Path("set").mkdir()
    image.save("set/a.jpg")
    image.save("set/b.jpg", exif=turned)
    plain, rotated = api.load_dataset("set").samples
    flipped = cv2.imdecode(np.frombuffer(retouched_file(plain, ["flip_frames"]), np.uint8), cv2.IMREAD_COLOR)
    assert np.abs(flipped[::-1, :, ::-1].astype(int) - plain.pixels()).max() <= 4
    with pytest.raises(UnwritableError):
        retouched_file(rotated, ["flip_frames"])


@pytest.mark.parametrize(("name", "share"), [("stripes", 1), ("objects never rendered", 0.1)])
def test_frames_that_do_not_show_their_objects_block(real, synthetic, whole_witness, name, share):
    params = quick(toy.ON_RESNET)
    sound = api.load_dataset(write_yolo(Path("sound"), DRAWN)).samples
    written(Path("release"), rendered(FRAME_FAULTS[name].render, sound, share), ["car"])
    result = api.check(real, "release", params, baseline=[synthetic], trial=False)
    fault = result.audit.faults[0]
    assert (result.verdict, fault.cause, fault.kind) == ("block", "frames", "no_objects")
    assert fault.share == pytest.approx(share, rel=0.3)


def test_empty_frames_are_not_put_down_to_the_labels_nor_given_a_repair(real, synthetic):
    random = np.random.default_rng(0)
    write_yolo(Path("release"), {n: (random.integers(0, 256, p.shape, np.uint8), b) for n, (p, b) in DRAWN.items()})
    options = ["--real", real, "--baseline", synthetic, "--release", "release", "--no-track", "--json"]
    result = gapguard("check", *options).json
    assert [each["kind"] for each in result["audit"]["faults"]] == ["no_objects"] and result["trial"] is None
    assert "--repair" not in " ".join(result["reasons"] + result["commands"])


def test_plain_objects_on_clutter_are_not_called_absent_for_having_lost_their_colour(real, synthetic, params):
    random, grey = np.random.default_rng(0), {}
    for name, (pixels, boxes) in DRAWN.items():
        frame = cv2.resize(random.integers(60, 200, (32, 48), np.uint8), pixels.shape[1::-1])
        for _, left, top, right, bottom in boxes:
            frame[top:bottom, left:right] = 150
        grey[name] = np.dstack([frame] * 3), boxes
    assert api.audit(write_yolo(Path("release"), grey), real, params, baseline=[synthetic]).outcome != "faulty"


def centred(give):
    """One large block in the middle of each frame, with so many pixels of play."""
    random, drawn = np.random.default_rng(0), {}
    for name, (pixels, _) in DRAWN.items():
        left, top, right, bottom = np.add(random.integers(-give, give + 1, 4), (26, 12, 70, 52)).tolist()
        frame = pixels[..., 1:2].repeat(3, axis=2).clip(90)
        frame[top:bottom, left:right] = toy.COLOURS["car"]
        drawn[name] = frame, [("car", left, top, right, bottom)]
    return api.load_dataset(write_yolo(Path("centred"), drawn))


@pytest.mark.parametrize("name", ["noise", "flat"])
def test_guessing_where_objects_always_lie_is_not_learning(real, synthetic, whole_witness, name):
    written(Path("release"), rendered(FRAME_FAULTS[name].render, centred(6).samples), ["car"])
    result = api.audit("release", real, quick(toy.ON_RESNET), baseline=[synthetic])
    assert [(each.kind, each.share, each.correction) for each in result.faults] == [("no_objects", 1, None)]


@pytest.mark.parametrize("give", [0, 6])
def test_objects_that_hardly_move_are_not_called_absent(real, synthetic, params, give):
    assert api.audit(centred(give), real, params, baseline=[synthetic]).outcome == "clean"


@pytest.mark.parametrize("among_sound_frames", [False, True])
def test_objects_too_small_to_learn_are_unseen_and_not_called_absent(real, synthetic, params, among_sound_frames):
    specks = {}
    for name, (pixels, boxes) in list(DRAWN.items())[: 15 if among_sound_frames else 40]:
        frame = cv2.resize(pixels.min(axis=2), None, fx=8, fy=8)[..., None].repeat(3, axis=2) // 4 + 100
        for _, left, top, *_ in boxes:
            frame[8 * top : 8 * top + 5, 8 * left : 8 * left + 5] = 255
        specks[name] = frame, [("car", left, top, left + 5 / 8, top + 5 / 8) for _, left, top, *_ in boxes]
    release = write_yolo(Path("release"), DRAWN | specks if among_sound_frames else specks)
    result = api.audit(release, real, params, baseline=[synthetic])
    assert "no_objects" not in [each.kind for each in result.faults]


def around(boxes):
    corners = np.array([box[1:] for box in boxes])
    return [("car", *corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))]


def halved(boxes):
    return [(c, *part) for c, x1, y1, x2, y2 in boxes for part in ((x1, y1, x2, y1 + 9), (x1, y1 + 9, x2, y2))]


@pytest.mark.parametrize(("relabel", "kind"), [(around, "merged"), (halved, "split")])
def test_one_box_for_several_objects_and_several_for_one(real, synthetic, params, relabel, kind):
    result = api.audit(write_yolo(Path("release"), DRAWN, relabel=relabel), real, params, baseline=[synthetic])
    bad = {f"release/images/{name}.png" for name, (_, boxes) in DRAWN.items() if len(relabel(boxes)) != len(boxes)}
    fault = result.faults[0]
    assert (fault.kind, fault.cause, fault.correction) == (kind, "labels", None)
    assert set(fault.files) <= bad and len(fault.files) >= len(bad) / 3


@pytest.mark.parametrize("deviation", [3, 20])
def test_noise_is_measured_in_grey_levels_whatever_the_scene(deviation):
    grey = cv2.resize(DRAWN["f3_000"][0][..., 1], (400, 300)) // 2 + 64
    noisy = np.random.default_rng(0).normal(grey, deviation).round().astype(np.uint8)
    assert measured.noise(np.dstack([noisy] * 3)) == pytest.approx(deviation, rel=0.1)
