"""What particular tools write, beyond the boxes that every format gives."""

import json
from pathlib import Path

import exporters
import pytest
from conftest import gapguard, quick
from ruamel.yaml import YAML
from toy import codes, pixel_boxes, put, scenes, write_yolo

from gapguard import api
from gapguard.scoring.matching import match, score

DRAWN = scenes(4, 0)
PIXELS = DRAWN["f0_000"][0]
ONE = {"a": (PIXELS, [("car", 20, 25, 60, 35)])}


def edited(file, change):
    document = json.loads(Path(file).read_text())
    change(document)
    put(file, json.dumps(document))
    return api.load_dataset("set")


def coco_named(name, drawn=ONE):
    exporters.coco(Path("set"), drawn)
    return Path("set/annotations/instances_default.json").rename(f"set/{name}")


def roles(dataset):
    return {file.name: file.role for file in dataset.inventory}


@pytest.mark.parametrize(
    ("categories", "classes", "found"),
    [
        ([(40, "car.001")], ("car",), set()),
        ([(40, "car.001"), (3, "car.002")], ("car",), set()),
        ([(40, "car.001"), (3, "bus"), (40, "car.004")], ("car", "bus"), set()),
        ([(40, "sedan.001"), (40, "pickup")], ("sedan",), {"classes_disagree"}),
    ],
    ids=["one run", "an id for each copy", "appended", "appended with another object first"],
)
def test_blenderproc_names_a_class_after_an_object(categories, classes, found):
    listed = [{"id": key, "name": name} for key, name in categories]
    dataset = edited(coco_named("coco_annotations.json"), lambda document: document.update(categories=listed))
    assert (dataset.classes, len(dataset), codes(dataset.findings, "warning")) == (classes, 1, found)
    assert not codes(dataset.findings, "error")


def test_replicators_coco_file_counts_the_last_pixel():
    def thin(document):
        document["info"] = {"description": "COCO dataset created with Omniverse Replicator"}
        document["annotations"][0]["bbox"] = [20, 25, 0, 6]

    dataset = edited(coco_named("coco_annotations_abcdefgh.json"), thin)
    assert (pixel_boxes(dataset.samples[0]), api.validate(dataset).findings) == ([("car", 20, 25, 21, 32)], [])


def test_bops_masks_and_poses_are_companions():
    scene = Path("set/train_pbr/000000")
    exporters.coco(scene, {f"{number:06}": each for number, each in enumerate(DRAWN.values())})
    (scene / "images").rename(scene / "rgb")
    (scene / "annotations/instances_default.json").rename(scene / "scene_gt_coco.json")
    for name in (
        "mask/000001_000000.png",
        "mask_visib/000001_000007.png",
        "depth/000001.png",
        "mask/000009_000000.png",
    ):
        put(scene / name, PIXELS * 0)
    for name in (scene / "scene_gt.json", scene / "scene_camera.json", "set/camera.json"):
        put(name, "{}")
    dataset = api.load_dataset("set")
    assert [name for name, role in roles(dataset).items() if role == "unread"] == [
        "train_pbr/000000/mask/000009_000000.png"
    ]
    assert len(dataset) == 4


def test_vocs_frames_are_in_jpegimages_and_not_among_its_previews():
    exporters.voc(Path("set"), DRAWN)
    for name in DRAWN:
        put(f"set/AnnotationsVisualization/{name}.jpg", PIXELS)
    put("set/class_names.txt", "_background_\ncar")
    dataset = api.load_dataset("set")
    assert ([each.name for each in dataset.samples], dataset.findings) == ([f"JPEGImages/{n}.png" for n in DRAWN], ())


@pytest.mark.parametrize(("frames", "folder"), [(".", "."), ("Camera/rgb", "Camera/{channel}")])
def test_any_annotators_files_are_companions_but_a_few_more_pictures_are_not(frames, folder):
    exporters.replicator(Path("set"), DRAWN, frames, folder.format(channel="bounding_box_2d_tight"))
    for channel, count in (("SmoothNormal", 4), ("albedo", 4), ("night", 3)):
        for number in range(count):
            put(f"set/{folder.format(channel=channel)}/{channel}_{number:04}.png", PIXELS)
    unread = [Path(name).name for name, role in roles(api.load_dataset("set")).items() if role == "unread"]
    assert unread == [f"night_{number:04}.png" for number in range(3)]


def test_masks_are_no_frames_in_a_folder_without_labels():
    exporters.kubric(Path("set"), DRAWN)
    for file in (Path("set/metadata.json"), *Path("set").glob("object_coordinates*")):
        file.unlink()
    assert [each.name for each in api.load_dataset("set").samples] == [f"rgba_{number:05}.png" for number in range(4)]


def test_labelmes_shapes():
    shapes = [
        {"label": "car", "points": [[10, 10], [20, 10], [20, 20]], "group_id": 1, "shape_type": "polygon"},
        {"label": "bus", "points": [[50, 30], [53, 34]], "group_id": 1, "shape_type": "circle"},
        {"label": "car", "points": [[30, 12], [40, 30], [30, 30]], "group_id": 1},
        {"label": "lane", "points": [[0, 0], [90, 60]], "shape_type": "line"},
    ]
    exporters.labelme(Path("set"), ONE)
    dataset = edited("set/a.json", lambda document: document.update(shapes=shapes))
    assert pixel_boxes(dataset.samples[0]) == [("bus", 45, 25, 55, 35), ("car", 10, 10, 40, 30)]


def test_an_imagefolder_without_class_names_says_how_to_give_them():
    exporters.imagefolder(Path("set"), ONE)
    Path("set/README.md").unlink()
    [finding] = api.load_dataset("set").findings
    assert (finding.code, finding.severity, "data.classes" in finding.message) == ("no_class_names", "warning", True)
    assert api.load_dataset("set", quick("data.classes={0: car}")).classes == ("car",)


def test_ndjson_declares_its_splits_and_downloads_nothing():
    exporters.ndjson(Path("set"), DRAWN)
    file = Path("set/set.ndjson")
    put(file, file.read_text().replace('"train"', '"val"', 1) + "{broken\n")
    Path("set/images/train/f0_001.png").unlink()
    dataset = api.load_dataset("set")
    assert [each.split for each in dataset.samples] == ["val", "train", "train"]
    assert sorted(each.message.partition(":")[0] for each in dataset.findings) == [f"{file}, line {n}" for n in (3, 6)]


TWO = {"a": (PIXELS, [("car", 0, 0, 48, 40), ("car", 60, 30, 90, 60)])}
COCO = exporters.coco, "annotations/instances_default.json", '"bbox"'


@pytest.mark.parametrize(
    ("export", "file", "old", "new", "of_any_class"),
    [
        (*COCO, '"ignore": 1, "bbox"', False),
        (*COCO, '"attributes": {"difficult": true}, "bbox"', False),
        (exporters.voc, "Annotations/a.xml", "<name>", "<ignore>1</ignore><name>", False),
        (exporters.kitti, "training/label_2/a.txt", "car", "DontCare", True),
        (exporters.labelme, "a.json", '"car"', '"__ignore__"', True),
        (exporters.labelme, "a.json", '"label"', '"difficult": true, "label"', False),
        (exporters.imagefolder, "train/metadata.jsonl", '"bbox"', '"iscrowd": [1, 0], "bbox"', False),
    ],
)
def test_every_formats_mark_makes_a_region_to_ignore(export, file, old, new, of_any_class):
    export(Path("set"), TWO)
    put(f"set/{file}", Path("set", file).read_text().replace(old, new, 1))
    dataset = api.load_dataset("set")
    [sample], inside = dataset.samples, [0.1, 0.1, 0.17, 0.2, 0.9]
    assert (pixel_boxes(sample), set(dataset.classes) - {"bus"}) == ([("car", 60, 30, 90, 60)], {"car"})
    for label, is_ignored in ((0, True), (1, of_any_class)):
        found = api.Detections.of([[*sample.objects[0].xyxyn, 0.9, 0], [*inside, label]])
        assert score(match([found], [sample], ["car", "bus"])).precision == (1 if is_ignored else 0.5)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("metadata.csv", "file_name,bbox"),
        ("labels.xml", "<annotations><image/></annotations>"),
        ("annotations.json", '{"f0_000.png": {"regions": []}}'),
        ("train.tfrecord", "x"),
    ],
)
def test_labels_in_a_format_that_is_not_read_are_called_that(real, file, content):
    for name, (pixels, _) in scenes(12, 0).items():
        put(f"set/{name}.png", pixels)
    put(f"set/{file}", content)
    checked = gapguard("check", "--real", real, "--release", "set", "--no-trial", "--no-track")
    assert checked.exit_code == 1
    for said in (gapguard("validate", "set").stdout, checked.stdout):
        assert file in said and "format is not read" in said and "LabelMe" in said and "data.ignore" not in said


def test_classes_named_like_truth_values_stay_names():
    import yaml  # Ultralytics' parser

    for root, seed in (("photos/train", 1), ("renders", 2)):
        write_yolo(Path(root), scenes(6, seed, classes=("car", "bus")), ("car", "bus"))
        Path(root, "classes.txt").unlink()
        put(f"{root}/data.yaml", "names: [on, off]")
    put("params.yaml", "gapguard: {data: {classes: {off: no}}}")
    api.augment("mixup", "photos", "renders", api.load_params(), count=10, out="mixed")
    written = Path("mixed/data.yaml").read_text()
    assert yaml.safe_load(written)["names"] == YAML().load(written)["names"] == {0: "no", 1: "on"}
    assert api.load_dataset("mixed").classes == ("no", "on")


def test_a_solo_run_is_one_source():
    exporters.unity_solo(Path("set"), DRAWN)
    assert {each.source for each in api.load_dataset("set/solo").samples} == {"set/solo"}
    assert {each.source for each in api.load_dataset("set").samples} == {"set/solo"}
