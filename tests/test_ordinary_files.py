"""Files as exporters and cameras really write them."""

import io
import json
import os
import re
from pathlib import Path

import cv2
import exporters
import numpy as np
import pytest
from conftest import gapguard, quick
from PIL import Image
from toy import codes, pixel_boxes, put, scenes, write_yolo

from gapguard import api
from gapguard.api import Detections

PIXELS = scenes(1, 0, grain=4)["f0_000"][0]
GREY = PIXELS[..., 1].copy()
ONE = {"a": (PIXELS, [("car", 20, 25, 60, 35)])}


def coco(categories=None, drawn=ONE, **fields):
    exporters.coco(Path("set"), drawn)
    file = Path("set/annotations/instances_default.json")
    document = json.loads(file.read_text())
    document["annotations"][0] |= fields
    document["categories"] = categories or document["categories"]
    put(file, json.dumps(document))
    return api.load_dataset("set")


def edited(file, old, new):
    assert old in Path(file).read_text()
    put(file, Path(file).read_text().replace(old, new, 1))
    return api.load_dataset("set")


def test_blenders_copies_of_an_object_are_one_class():
    dataset = coco([{"id": 40, "name": name} for name in ("car.001", "car", "car.002")])
    assert (dataset.classes, len(dataset), dataset.findings) == (("car",), 1, ())
    clash = coco([{"id": 40, "name": "car.001"}, {"id": 40, "name": "bus.001"}]).findings[0]
    assert "id 40 to 'bus' and 'car'" in clash.message


def test_boxes_in_fractions_are_an_error_wherever_pixels_are_due():
    assert codes(coco(bbox=[0.25, 0.25, 0.25, 0.25]).findings, "error") == {"fractional_coordinates"}
    for export in (exporters.kitti, exporters.unity_solo):
        export(Path(export.__name__), {"a": (PIXELS, [("car", 0.2, 0.2, 0.6, 0.7)])})
        assert codes(api.load_dataset(export.__name__).findings, "error") == {"fractional_coordinates"}


@pytest.mark.parametrize("degrees", [90, 30, 315.5])
def test_a_rotated_box_becomes_the_upright_one_around_it(degrees):
    points = cv2.boxPoints(((40, 30), (40, 10), degrees))
    expected = pytest.approx([*points.min(axis=0), *points.max(axis=0)], abs=1e-3)
    assert pixel_boxes(coco(attributes={"rotation": degrees}).samples[0])[0][1:] == expected
    Path("set").rename("coco")
    exporters.voc(Path("set"), ONE)
    rotation = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    assert (
        pixel_boxes(edited("set/Annotations/a.xml", "</bndbox>", f"</bndbox>{rotation}").samples[0])[0][1:] == expected
    )


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        ({"segmentation": [[60, 40, 90, 40, 90, 60]]}, "error"),
        ({"segmentation": [[20, 25, 60, 25, 60, 35]], "bbox": [20, 25, 60, 35]}, "warning"),
        ({"area": 4000}, "warning"),
    ],
)
def test_a_box_must_agree_with_its_polygon_and_area(fields, severity):
    [finding] = coco(**fields).findings
    assert (finding.code, finding.severity, "a.png" in finding.message) == ("box_disagrees", severity, True)


def test_two_lists_of_classes_must_agree():
    write_yolo(Path("set"), ONE, ("car", "bus"))
    put("set/data.yaml", "names: [bus, car]")
    assert codes(api.load_dataset("set").findings, "error") == {"classes_disagree"}


@pytest.mark.parametrize("polygon", [[20, 25, 60, 25, 60, 35], [[20, 25], [60, 25], [60, 35]]])
def test_a_polygon_needs_no_outer_list(polygon):
    dataset = coco(segmentation=polygon)
    assert (pixel_boxes(dataset.samples[0]), dataset.findings) == (ONE["a"][1], ())


@pytest.mark.parametrize("row", ["0 0.5 0.5 0.25 0.25", "0 0.375 0.375 0.625 0.375 0.625 0.625"])
@pytest.mark.parametrize("track", [1, 7])
def test_a_track_id_after_a_yolo_row_is_dropped(row, track):
    put(write_yolo(Path("set"), ONE) / "labels/a.txt", f"{row} {track}")
    dataset = api.load_dataset("set")
    assert (pixel_boxes(dataset.samples[0]), dataset.findings) == ([("car", 36, 24, 60, 40)], ())


def test_a_confidence_and_a_track_id_are_not_taken_for_a_triangle():
    put(write_yolo(Path("set"), ONE) / "labels/a.txt", "0 0.5 0.5 0.25 0.25 0.9 2")
    assert "track id" in api.load_dataset("set").findings[0].message


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("pixels", [GREY, PIXELS], ids=["grey", "colour"])
@pytest.mark.parametrize(("factor", "found"), [(16, {"rescaled_image"}), (4, {"rescaled_image"}), (257, set())])
def test_ten_and_twelve_bits_in_sixteen_keep_their_picture(suffix, pixels, factor, found):
    wide = pixels.astype(np.uint16) * factor
    put(f"set/a.{suffix}", cv2.imencode(f".{suffix}", wide[..., ::-1] if wide.ndim == 3 else wide)[1].tobytes())
    [sample] = api.load_dataset("set").samples
    assert np.array_equal(sample.pixels(), np.asarray(Image.fromarray(pixels).convert("RGB")))
    assert codes(api.validate("set").findings) - {"unlabelled_images"} == found


def test_a_narrow_band_of_sixteen_bits_is_stretched():
    put("set/a.png", 7500 + 3 * GREY.astype(np.uint16))
    stretched = api.load_dataset("set").samples[0].pixels()[..., 0]
    assert np.abs(stretched.astype(int) - cv2.normalize(GREY, None, 0, 255, cv2.NORM_MINMAX)).max() <= 1


def test_a_jpeg_that_was_cut_short_is_unreadable():
    Image.fromarray(PIXELS).save(whole := io.BytesIO(), "JPEG")
    for name, lost in (("whole", None), ("cut", -200)):
        put(f"set/{name}.jpg", whole.getvalue()[:lost])
    assert list(api.load_dataset("set").unreadable) == ["set/cut.jpg"]


@pytest.mark.parametrize(
    ("bbox", "found"),
    [
        ([95, 20, 0, 10], set()),
        ([20, 0, 10, 0], set()),
        ([95, 20, 30, 10], set()),
        ([-29, 20, 30, 10], set()),
        ([40, 20, 0, 10], {"empty_box"}),
        ([0, 0, 0, 0], {"empty_box"}),
        ([97, 20, 30, 10], {"box_outside"}),
        ([90, 20, 30, 10], {"box_outside"}),
    ],
)
def test_a_sliver_at_the_frames_edge_is_no_error(bbox, found):
    assert codes(api.validate(coco(bbox=bbox)).findings, "error") == found


def test_slivers_alone_are_no_labels():
    write_yolo(Path("set"), scenes(10, 0), relabel=lambda _: [("car", 96, 9, 96, 30)])
    assert codes(api.validate("set").findings, "error") == {"labels_missing"}


def test_a_name_that_is_not_utf_8_is_read_and_reported(real):
    name = os.fsdecode("café".encode("latin-1"))
    write_yolo(Path(name), {name: ONE["a"], f"{name}2": (PIXELS, [("car", 9, 9, 9, 20)])})
    result = gapguard("check", "--real", real, "--release", name, "--no-trial", "--json", "--report", "out")
    assert (result.exit_code, result.json["release"]["added"], "refused" in result.stderr) == (1, 2, False)
    assert "caf\\udce92.txt" in Path("out/report.html").read_text()


def test_two_spellings_of_one_name_are_two_files():
    for seed, name in enumerate(("caf\u00e9", "cafe\u0301")):
        put(f"set/{name}.png", scenes(1, seed)[f"f{seed}_000"][0])
    assert len(api.load_dataset("set")) == 2


@pytest.mark.parametrize(
    ("export", "file", "old", "new", "image", "field"),
    [
        (exporters.coco, "annotations/instances_default.json", "[20, 25, 40, 10]", "[20, 25]", "a.png", "bbox"),
        (exporters.coco, "annotations/instances_default.json", "[20, 25,", '["x", 25,', "a.png", "bbox"),
        (exporters.coco, "annotations/instances_default.json", '"bbox"', '"box"', "a.png", "bbox"),
        (exporters.coco, "annotations/instances_default.json", '"category_id"', '"class"', "a.png", "category_id"),
        (
            exporters.coco,
            "annotations/instances_default.json",
            '"bbox"',
            '"segmentation": 3, "bbox"',
            "a.png",
            "segmentation",
        ),
        (exporters.coco, "annotations/instances_default.json", '"width": 96', '"width": "wide"', "a.png", "width"),
        (exporters.unity_solo, "solo/sequence.0/step0.frame_data.json", "[20, 25]", "null", "camera.png", "origin"),
        (exporters.unity_captures, "Datasetab12/captures_000.json", '"y"', '"top"', "rgb_a.png", "y"),
        (exporters.replicator, "bounding_box_2d_tight_labels_0000.json", '{"class": "car"}', "[]", "rgb_0000.png", "1"),
    ],
)
def test_an_error_in_json_names_the_file_the_image_and_the_field(export, file, old, new, image, field):
    export(Path("set"), ONE)
    finding = edited(f"set/{file}", old, new).findings[0]
    assert (finding.severity, finding.files) == ("error", (f"set/{file}",))
    assert re.search(f"{image}', .*`{field}`", finding.message)


@pytest.fixture(params=["difficult", "crowd"])
def to_ignore(request):
    """One object, and a region to ignore at the top left."""
    drawn = {"a": (PIXELS, [("car", 0, 0, 48, 40), ("car", 60, 30, 90, 60)])}
    if request.param == "crowd":
        return coco(drawn=drawn, iscrowd=1)
    exporters.voc(Path("set"), drawn)
    return edited("set/Annotations/a.xml", "<name>", "<difficult>1</difficult><name>")


def test_a_region_to_ignore_is_neither_a_miss_nor_a_false_alarm_nor_a_missing_box(to_ignore):
    from gapguard.audit.boxes import Boxes
    from gapguard.scoring.matching import match, score

    found = Detections.of([[*to_ignore.samples[0].boxes[1].xyxyn, 0.9, 0], [0.1, 0.1, 0.17, 0.2, 0.9, 0]])
    result = score(match([found], to_ignore.samples, ["car"]))
    assert (result.boxes, result.f1) == (1, 1)
    objects = Boxes.placed(to_ignore.samples, found.xyxyn, np.zeros(2, int), found.label)
    assert objects.share_with_labels(to_ignore.samples) == pytest.approx([1, 1])
    assert len(Boxes.of(to_ignore.samples, ["car"])) == 1


@pytest.mark.parametrize(
    "rule",
    [
        "table: images, type: expect_column_values_to_be_in_set, kwargs: {column: boxes, value_set: [1]}",
        "table: datasets, type: expect_column_values_to_be_in_set, kwargs: {column: boxes, value_set: [1]}",
        "table: boxes, type: expect_table_row_count_to_equal, kwargs: {value: 1}",
    ],
)
def test_the_contract_does_not_count_a_region_to_ignore(to_ignore, rule):
    assert api.validate(to_ignore, quick(f"contract.expectations=[{{{rule}}}]")).findings == []


def test_measuring_against_unsplit_real_data_leaves_its_test_images_out(synthetic, params):
    real = api.load_dataset(write_yolo(Path("real"), scenes(24, 5)), real=True)
    result = api.measure(synthetic, params, against="real", spaces=["labels"])
    assert result.reference_images == len(real.split("train")) < 24 - len(real.split("val"))
