import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import mlflow
import numpy as np
import pytest
import toy
from conftest import backbone_of, gapguard, quick, unaudited

from gapguard import api
from gapguard.augment import optics
from gapguard.augment.edited import EditedRenders
from gapguard.augment.edits import EDITS, Editor
from gapguard.data.dataset import corners
from gapguard.data.images import fit
from gapguard.gap.factors import Ruler, Survey, clearest
from gapguard.measures import camera
from gapguard.search.advice import Effect
from gapguard.training.team import Team
from gapguard.workspace import Workspace

pytestmark = unaudited

ALONE = [*toy.QUICK, "train.real_share=0"]


def changed(name, change, count=24, seed=1, **options):
    drawn = {key: change(*scene) for key, scene in toy.scenes(count, seed, grain=4, **options).items()}
    return toy.write_yolo(Path(name), drawn, options.get("classes", ("car",)))


def far(pixels, boxes):
    canvas = np.full_like(pixels, 125)
    canvas[: toy.HEIGHT // 4, : toy.WIDTH // 4] = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=3)
    return np.roll(canvas, (24, 36), (0, 1)), [
        (label, *(np.add(np.divide(xyxy, 4), (36, 24, 36, 24)))) for label, *xyxy in boxes
    ]


def of_pixels(change):
    return lambda pixels, boxes: (np.clip(change(pixels), 0, 255).astype(np.uint8), boxes)


FAULTS = {
    "size": far,
    "exposure": of_pixels(lambda pixels: pixels * 0.4),
    "contrast": of_pixels(lambda pixels: 120 + (pixels - 120.0) * 0.3),
    "colour": of_pixels(lambda pixels: pixels * (1, 1, 0.6)),
    "sharpness": of_pixels(lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.6)),
    "noise": of_pixels(lambda pixels: cv2.medianBlur(pixels, 5)),
}


def surveys(params, *sets):
    return [Survey(each, Ruler(toy.WIDTH, toy.WIDTH), backbone_of(params)) for each in sets]


@pytest.mark.parametrize("sigma", [0.8, 1.5, 3.0])
def test_blur_is_the_sigma_of_a_known_gaussian(sigma):
    disc = cv2.circle(np.full((240, 320, 3), 40, np.uint8), (160, 120), 80, (220, 220, 220), -1)
    assert camera.blur(cv2.GaussianBlur(disc, (0, 0), sigma)) == pytest.approx(sigma, rel=0.2)


def test_exposure_leaves_the_cameras_other_numbers_alone():
    pixels, _ = toy.scene(np.random.default_rng(0))
    before, after = ({name: of(each) for name, of in camera.NUMBERS.items()} for each in (pixels, pixels // 2))
    assert after.pop("exposure") == pytest.approx(before.pop("exposure") / 2, abs=0.5)
    assert after == pytest.approx(before | {"noise": after["noise"]}, rel=0.03, abs=0.05)


@pytest.mark.parametrize("factor", FAULTS)
def test_a_difference_is_seen_and_its_edit_closes_most_of_it(factor, real, params, load):
    renders = load(changed("renders", FAULTS[factor], 40)).samples
    photographs, rendered = surveys(params, load(real).split("val"), renders)
    [before] = [each for each in clearest(rendered.differences(photographs)) if each.factor == factor]
    assert before.clearness > 1

    editor = Editor(photographs, rendered)
    edited = {frame.md5: editor.edited(frame, [factor], 0) for frame in renders}
    drawn = {
        name: (each.pixels, [(box.label, *np.multiply(box.xyxyn, (toy.WIDTH, toy.HEIGHT) * 2)) for box in each.boxes])
        for name, each in edited.items()
    }
    [after] = surveys(params, load(toy.write_yolo(Path("edited"), drawn)).samples)
    (was, wanted), now = before.typical, np.median(after.of(before.trait))
    left = 0.6 if factor == "sharpness" else 0.5  # blur loses detail that nothing brings back
    assert abs(now - wanted) < left * abs(was - wanted)


def test_a_sharp_render_gets_the_blur_of_the_photograph_at_any_size():
    disc = cv2.circle(np.full((480, 640, 3), 40, np.uint8), (320, 240), 160, (220, 220, 220), -1)
    assert camera.blur(fit(optics.focused(disc, {"blur": 2.0}, 320), 320)) == pytest.approx(2.0, rel=0.15)


def test_frames_with_a_class_that_is_too_rare_are_repeated(params, load):
    classes = ("car", "bus")
    real = load(toy.write_yolo(Path("real"), toy.scenes(30, 0, classes=classes), classes))
    renders = load(toy.write_yolo(Path("renders"), toy.scenes(32, 1) | toy.scenes(4, 2, classes=["bus"]), classes))
    editor = Editor(*surveys(params, real.samples, renders.samples))
    EditedRenders(editor, real, Workspace(params)).write(renders.samples, ["classes"], Path("out"))
    before, after = (Counter(box.label for e in each.samples for box in e.objects) for each in (renders, load("out")))
    assert after == {"car": before["car"], "bus": 4 * before["bus"]}


def test_without_a_train_split_no_photograph_is_both_fitted_to_and_scored_or_is_exported(real, load):
    photographs = load(real).with_samples(load(real).split("val"))
    renders = changed("renders", far, 12)
    result = api.advise(photographs, renders, quick("gate.trial_steps=20"), export="out")
    assert result.scored_images == 26 and result.real_share == 0
    assert "backgrounds" in {each.factor for each in result.changes} - set(result.gain.factors)
    assert not any(each.made_from for each in load("out").samples)


@pytest.mark.parametrize("factors", [*([each] for each in EDITS), list(EDITS)], ids=[*EDITS, "all"])
def test_after_any_edit_the_boxes_are_on_the_objects_and_no_object_lacks_one(factors, real, synthetic, params, load):
    photographs, renders = surveys(params, load(real).split("train"), load(synthetic).samples)
    editor, strays = Editor(photographs, renders), []
    for frame in renders.samples:
        edited = editor.edited(frame, factors, 0)
        pixels, boxes = edited.pixels.astype(int), corners(edited.boxes) * ((toy.WIDTH, toy.HEIGHT) * 2)
        is_car, in_a_box = pixels[..., 0] > 2.2 * pixels[..., 1] + 10, np.zeros(pixels.shape[:2], bool)
        for left, top, right, bottom in boxes.round().astype(int):
            assert is_car[top:bottom, left:right].mean() > 0.6
            in_a_box[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = True
        strays.append((is_car & ~in_a_box).sum())
        assert np.array_equal(editor.edited(frame, factors, 0).pixels, edited.pixels)
    assert np.quantile(strays, 0.75) < 5 and max(strays) < 200  # under a quarter of an object gets no box


def test_small_objects_are_named_first_and_the_export_mends_them(real):
    renders = changed("renders", far, 40)
    before = toy.snapshot(renders)
    command = ["advise", "--real", real, "--synthetic", renders]
    result = gapguard(*command, "--export", "out", "--report", "page", "--json", settings=ALONE).json
    first = result["changes"][0]
    assert (first["factor"], first["outcome"]) == ("size", "helps")
    assert (first["synthetic"], first["real"]) == pytest.approx((22.5 / 4, 22.5), rel=0.1)
    assert re.fullmatch(
        r"'car' objects are 6 px in your renders and 2\d px in .* closer, to cover .* px\.", first["advice"]
    )
    assert 0 < result["gain"]["interval"][0] < result["gain"]["delta"] and "size" in result["gain"]["factors"]
    assert toy.snapshot(renders) == before

    as_rendered, edited = (
        api.train(real, quick(*ALONE, "train.engine=light"), add=[each], compare=False).f1 for each in (renders, "out")
    )
    assert edited > as_rendered + 0.3
    assert api.validate("out", real=real).passed
    manifest = json.loads(Path("out/gapguard-manifest.json").read_text())
    used = [source for image in manifest["images"] for source in image["sources"]]
    assert manifest["params"]["changes"] == result["gain"]["factors"]
    assert len({each["md5"] for each in used if each["domain"] == "synthetic"}) == 40
    assert all(each["file"].startswith("train/") for each in used if each["domain"] == "real")
    assert Path("page/report.html").read_text().count('alt="The render, edited"') == len(result["changes"])

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    [run] = client.search_runs([client.get_experiment_by_name("gapguard-advice").experiment_id])
    assert run.data.metrics["change/size"] == first["delta"]
    again = gapguard(*command, settings=ALONE)
    assert "Training" not in again.stderr and first["advice"] in " ".join(again.stdout.split())


def test_with_nothing_wrong_nothing_is_found_and_rw_test_plays_no_part(real, load):
    renders, photographs = changed("renders", lambda *scene: scene, 40), load(real)
    result = api.advise(photographs, renders, quick(*ALONE), export="out")
    assert result.summary.startswith("Nothing found") and not result.gain.advised
    assert {"size", "exposure", "sharpness"} <= {each.factor for each in result.alike}
    assert json.loads(Path("out/gapguard-manifest.json").read_text())["params"]["changes"] == []
    without_test = photographs.with_samples(each for each in photographs.samples if each.split != "test")
    assert api.to_json(replace(api.advise(without_test, renders, quick(*ALONE)), data=result.data)) == api.to_json(
        result
    )


def test_a_gain_that_a_trainers_mosaics_would_give_is_not_advised():
    gains = {name: Effect((name,), (0.2, 0.6), (0.2, 0.6), (0.3, 0.5), 4) for name in ("size", "position")}
    assert {name: each.is_sure for name, each in gains.items()} == {"size": True, "position": False}


def test_the_papers_methods_are_tried_where_the_recipe_trains_on_photographs(real, synthetic):
    result = api.advise(real, synthetic, quick("gate.trial_steps=4", "augment.vae.steps=2"))
    methods = {each.factor for each in result.changes if each.real is None}
    assert methods == {"rw-on-vw", "vw-on-rw", "noise-on-vw", "noise-on-rw", "mixup", "fade-to-noise", "mfda"}
    assert result.real_share == 0.5


def test_photographs_that_an_export_was_made_from_score_nothing(real, synthetic, params, load):
    api.augment("vw-on-rw", real, synthetic, params, count=5, out="mixed")
    photographs, mixed = load(real), load("mixed").samples
    used = {md5 for each in mixed for md5 in each.made_from}
    scored = Team.of(photographs, params.train, mixed).without_real().val
    assert used and {each.md5 for each in photographs.samples if each.split != "test"} - {e.md5 for e in scored} == used


def test_of_a_large_source_only_some_images_are_read(synthetic, params):
    some = Workspace(params).load(synthetic, most=5)
    assert len(some) == 5 and not some.findings


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--real", "photos"], "needs labelled photographs"),
        (["--export", "photos"], "already exists"),
        (["--set", "train.weights={renders: 0}"], "with a weight"),
    ],
)
def test_what_cannot_be_advised_on_is_refused(real, arguments, said):
    for name, (pixels, _) in toy.scenes(8, 5).items():
        toy.put(f"photos/{name}.png", pixels)
    done = gapguard("advise", "--real", real, "--synthetic", changed("renders", far, 4), *arguments)
    assert done.exit_code == 2 and said in " ".join(done.stderr.split())


def test_a_check_says_in_the_same_factors_what_changed(real, synthetic, params):
    release = changed("release", FAULTS["exposure"], seed=2)
    explanation = api.check(real, release, params, baseline=[synthetic], trial=False).explanation
    [shift] = [each for each in explanation.shifts if each.factor == "exposure"]
    assert shift.notable and shift.release == pytest.approx(0.4 * shift.accepted, rel=0.1)
    assert any(
        re.match(r"The mean grey level is 1\d\d in the accepted data and [45]\d in", each)
        for each in explanation.causes
    )
    assert not {"size", "contrast", "colour"} & {each.factor for each in explanation.shifts if each.notable}


def test_there_is_no_transfer_where_every_photograph_went_into_the_release(real, synthetic, params, load):
    photographs = load(real).with_samples(load(real).split("train")[:2])
    api.augment("mixup", photographs, synthetic, params, count=80, out="mixed")
    mixed = load("mixed")
    release = mixed.with_samples(mixed.samples[7::10])
    assert {md5 for each in release.samples for md5 in each.made_from} == {each.md5 for each in photographs.samples}
    assert api.check(photographs, release, params, baseline=[synthetic]).transfer is None
