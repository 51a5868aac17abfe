import io
import json
import unicodedata

import exporters
import numpy as np
import pytest
import toy
from conftest import gapguard, quick
from PIL import Image
from toy import codes, pixel_boxes, put, scenes, write_yolo

from gapguard import api


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("export", exporters.EXPORTERS, ids=lambda export: export.__name__)
def test_every_format_gives_the_same_boxes_and_measures(tmp_path, export, seed, params):
    drawn = scenes(6, seed, classes=exporters.CLASSES)
    export(tmp_path / "set", drawn)
    dataset = api.load_dataset(tmp_path / "set")
    assert (dataset.format, dataset.findings, dataset.orphans) == (exporters.EXPORTERS[export], (), ())
    assert [pixel_boxes(sample) for sample in dataset.samples] == [sorted(boxes) for _, boxes in drawn.values()]

    plain = api.load_dataset(write_yolo(tmp_path / "plain", drawn, exporters.CLASSES))
    assert dataset.digest == plain.digest
    ours, theirs = (api.measure(each, params, spaces=["latent"]).measures["latent"] for each in (dataset, plain))
    assert {name: each.mean for name, each in ours.items()} == pytest.approx(
        {n: e.mean for n, e in theirs.items()}, rel=1e-4
    )


# The carla-voc files hold 4 <object> elements and the roboflow-yolo files 8 rows, by a count of the files.
@pytest.mark.parametrize(
    ("folder", "format", "images", "boxes"),
    [
        ("roboflow-yolo", "yolo", 6, 8),
        ("cvat-yolo", "yolo", 4, 18),
        ("cvat-coco", "coco", 4, 23),
        ("blenderproc", "coco", 3, 54),
        ("carla-voc", "voc", 3, 4),
        ("unity-solo", "unity", 2, 6),
        ("replicator", "replicator", 2, 2000),
    ],
)
def test_real_exports_give_their_counts(public_data, folder, format, images, boxes):
    result = gapguard("validate", public_data / "exports" / folder, "--json")
    assert (result.exit_code, *(result.json[key] for key in ("format", "images", "boxes"))) == (
        0,
        format,
        images,
        boxes,
    )


def test_subfolders_may_come_from_different_tools(tmp_path):
    exporters.coco(tmp_path / "set/a", scenes(2, 0))
    exporters.yolo(tmp_path / "set/b", scenes(3, 1))
    dataset = api.load_dataset(tmp_path / "set")
    assert (dataset.format, len(dataset)) == ("coco+yolo", 5)
    assert len(api.load_dataset(tmp_path / "set", quick("data.format=coco"))) == 2


def test_each_subfolder_is_read_with_its_own_class_names(tmp_path):
    write_yolo(tmp_path / "set", scenes(2, 0), ("car", "bus"))
    write_yolo(tmp_path / "set/later", scenes(2, 1), ("bus", "car"))
    assert {box.label for sample in api.load_dataset(tmp_path / "set").samples for box in sample.boxes} == {"car"}


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_splits_come_from_the_yaml_even_with_roboflows_paths(tmp_path, layout):
    for seed, split in enumerate(("train", "valid")):
        for name, (pixels, boxes) in scenes(2 + seed, seed).items():
            put(tmp_path / layout.format(split=split, kind="images") / f"{name}.png", pixels)
            put(tmp_path / layout.format(split=split, kind="labels") / f"{name}.txt", toy.yolo_rows(boxes))
    train, val, test = (layout.format(split=split, kind="images") for split in ("train", "valid", "test"))
    put(tmp_path / "data.yaml", f"train: ../{train}\nval: ../{val}\ntest: ../{test}\nnames: [no]\n")
    dataset = api.load_dataset(tmp_path)
    assert [len(dataset.split(split)) for split in ("train", "val", "test")] == [2, 3, 0]
    assert (dataset.classes, codes(dataset.findings)) == (("no",), {"missing_split"})


def test_classes_are_renamed_merged_and_dropped(tmp_path):
    write_yolo(tmp_path, scenes(8, 0, classes=("car", "bus")), ("car", "bus"))
    count = lambda dataset: sum(len(sample.boxes) for sample in dataset.samples)  # noqa: E731
    merged = api.load_dataset(tmp_path, quick("data.classes={car: vehicle, bus: vehicle}"))
    dropped = api.load_dataset(tmp_path, quick("data.classes={bus: null}"))
    assert (merged.classes, dropped.classes) == (("vehicle",), ("car",))
    assert 0 < count(dropped) < count(merged) == count(api.load_dataset(tmp_path))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: "0.0" + text[1:],
    ],
)
def test_label_files_as_people_save_them(tmp_path, resave):
    clean = api.load_dataset(write_yolo(tmp_path, scenes(2, 0)))
    for label in (tmp_path / "labels").iterdir():
        put(label, resave(label.read_text()))
    dataset = api.load_dataset(tmp_path)
    assert (dataset.digest, dataset.findings) == (clean.digest, ())


def test_names_links_and_strays_change_nothing(tmp_path):
    clean = api.load_dataset(write_yolo(tmp_path / "set", scenes(2, 0)))
    images, labels = tmp_path / "set/images", tmp_path / "set/labels"
    (images / "f0_000.png").rename(images / unicodedata.normalize("NFD", "café au lait.PNG"))
    (labels / "f0_000.txt").rename(labels / "café au lait.TXT")
    stored = put(tmp_path / "store/files/md5/ab" / ("c" * 30), (images / "f0_001.png").read_bytes())
    (images / "f0_001.png").unlink()
    (images / "f0_001.png").symlink_to(stored)
    for stray in (".DS_Store", "images/._f0_001.png", "__MACOSX/images/x.png"):
        put(tmp_path / "set" / stray, "junk")
    images.chmod(0o555)
    dataset = api.load_dataset(tmp_path / "set")
    assert (dataset.digest, dataset.findings, dataset.unreadable) == (clean.digest, (), {})


def _rotated(grey):
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.fromarray(np.rot90(grey).copy()), {"format": "PNG", "exif": exif}


@pytest.mark.parametrize(
    "encode",
    [
        lambda grey: (Image.fromarray(grey), {"format": "PNG"}),
        lambda grey: (Image.fromarray(grey).convert("P"), {"format": "PNG"}),
        lambda grey: (Image.fromarray(grey).convert("RGBA"), {"format": "PNG"}),
        lambda grey: (Image.fromarray(grey.astype(np.uint16) * 257), {"format": "PNG"}),
        lambda grey: (Image.fromarray(grey), {"format": "WEBP", "lossless": True}),
        _rotated,
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, encode):
    grey = toy.scene(np.random.default_rng(0))[0][..., 1].copy()
    image, options = encode(grey)
    image.save(buffer := io.BytesIO(), **options)
    put(tmp_path / f"a.{options['format']}", buffer.getvalue())
    [sample] = api.load_dataset(tmp_path).samples
    assert np.array_equal(sample.pixels(), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("row", "code", "cause"),
    [
        ("0 48 32 20 20", "pixel_coordinates", "pixel coordinates"),
        ("0 0,5 0,5 0,2 0,2", "decimal_comma", "comma"),
        ("0 0.5 0.5 0.2", "bad_annotation", "has 4 values"),
        ("0 0.5 0.5 0.2 0.2 0.9", "bad_annotation", "confidence"),
        ("0 nan 0.5 0.2 0.2", "bad_annotation", "not a number"),
        ("0.5 0.5 0.5 0.2 0.2", "bad_annotation", "whole number"),
        ("3 0.5 0.5 0.2 0.2", "unknown_class", "classes.txt"),
    ],
)
def test_a_bad_row_is_named_with_its_line_and_cause(tmp_path, row, code, cause):
    write_yolo(tmp_path, scenes(2, 0))
    put(tmp_path / "labels/f0_001.txt", f"0 0.5 0.5 0.1 0.1\n{row}\n")
    dataset = api.load_dataset(tmp_path)
    [finding] = dataset.findings
    assert (finding.code, finding.severity, len(dataset)) == (code, "error", 2)
    assert "f0_001.txt, line 2" in finding.message
    assert cause in finding.message


def test_two_images_with_one_stem_are_ambiguous(tmp_path):
    write_yolo(tmp_path, scenes(1, 0))
    put(tmp_path / "images/f0_000.jpg", toy.scene(np.random.default_rng(5))[0])
    [finding] = api.load_dataset(tmp_path).findings
    assert finding.code == "ambiguous_stem"
    assert "f0_000.jpg" in finding.message and "f0_000.png" in finding.message


@pytest.mark.parametrize(("size", "severity"), [((192, 128), "warning"), ((64, 96), "error")])
def test_a_stated_size_that_differs_is_reported(tmp_path, size, severity):
    exporters.coco(tmp_path, scenes(1, 0))
    file = tmp_path / "annotations/instances_default.json"
    document = json.loads(file.read_text())
    document["images"][0] |= dict(zip(("width", "height"), size, strict=True))
    put(file, json.dumps(document))
    assert codes(api.load_dataset(tmp_path).findings, severity) == {"size_mismatch"}


def test_a_seeded_split_keeps_copies_together_and_stays_as_images_are_added(tmp_path):
    drawn = scenes(40, 0)
    copies = {f"z_copy_{name}": (pixels + 1, boxes) for name, (pixels, boxes) in list(drawn.items())[:10]}
    exports = {f"p{i // 3}_jpg.rf.{i:032x}": each for i, each in enumerate(scenes(18, 1).values())}
    write_yolo(tmp_path, drawn | copies | exports)

    def splits():
        return {sample.path.stem: sample.split for sample in api.load_dataset(tmp_path, real=True).samples}

    before = splits()
    assert set(before.values()) == {"train", "val", "test"}
    assert all(before[name] == before[name.removeprefix("z_copy_")] for name in copies)
    assert len({(name[:2], before[name]) for name in exports}) == 6
    write_yolo(tmp_path, scenes(30, 2, prefix="a"))
    assert before.items() <= splits().items()
