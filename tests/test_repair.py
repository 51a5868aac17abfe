"""A repair is the dataset with its mends, and nothing else changed. The mends are given here, so no model runs."""

import json
import random
import re
import shutil
from collections import Counter
from itertools import count
from pathlib import Path

import exporters
import numpy as np
import pytest
import toy
from conftest import quick
from pycocotools.coco import COCO
from toy import HEIGHT, WIDTH, pixel_boxes, put, scenes

from gapguard import api
from gapguard.audit.mending import moved_to, relabelled, with_labels_of
from gapguard.audit.result import Audit, AuditSummary, Mend
from gapguard.data.dataset import corners
from gapguard.errors import RepairError
from gapguard.repair.copy import write_repair

ASIDE, SIZE = ".gapguard-set-aside", np.array([WIDTH, HEIGHT] * 2)
OTHER = {"car": "bus", "bus": "car"}
FOUND = ("car", [6 / WIDTH, 8 / HEIGHT, 18 / WIDTH, 24 / HEIGHT])
# Where a format keeps a box or a class.
MENDABLE = {"bbox", "bboxes", "boxes", "origin", "dimension", "x", "y", "width", "height", "points"}
MENDABLE |= {"category", "categories", "category_id", "label", "labelName", "labelId", "label_name"}


def flipped(sample):
    return moved_to(sample, corners(sample.boxes_as_written)[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, 1, 0, 1], FLIP)


FLIP = ((1, 0), (0, -1))


def swapped(sample):
    return relabelled(sample, [box._replace(label=OTHER.get(box.label, box.label)) for box in sample.boxes_as_written])


def repair(afters, root="set", params=None, out="out"):
    """`afters` gives each sample's mended self, None to set it aside, or "add" for a box that a model found."""
    params = params or quick()
    dataset = api.load_dataset(root, params)
    mends = {
        sample.file: Mend(sample, sample, None, "missing", [FOUND])
        if after == "add"
        else Mend(sample, sample, after, "y_flipped", [])
        for sample, after in afters(dataset.samples).items()
    }
    result = write_repair(dataset, Audit(AuditSummary("faulty"), mends), Path(out), True, params.data)
    return result, result and json.loads(Path(result.changes).read_text())


def with_things_of_the_users(root, chance):
    """Notes in every record of the label files, which are saved as some other tool would, and files of all kinds."""
    notes = (f"note{number}z" for number in count())

    def noted(record):
        if isinstance(record.get("bbox"), list) and "categories" in record:
            return record | {"note": [next(notes) for _ in record["bbox"]]}
        is_record = record.keys() & {
            "bbox",
            "bboxes",
            "labelName",
            "label_name",
            "label",
            "file",
            "file_name",
            "captures",
        }
        return {"note": next(notes), **record, "score": 1e-07} if is_record else record

    for file in sorted(root.rglob("*")):
        ending, indent = chance.choice(["\n", "\r\n"]), chance.choice([None, 1, "\t"])
        if file.suffix == ".json":
            text = json.dumps(json.loads(file.read_text(), object_hook=noted), indent=indent)
        elif file.suffix in (".jsonl", ".ndjson"):
            lines = (json.loads(line, object_hook=noted) for line in file.read_text().splitlines())
            text = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in lines)
        elif file.suffix == ".xml":
            text = re.sub("<name>", lambda _: f"\n <!-- é --><pose a='>'>{next(notes)}</pose><name>", file.read_text())
        elif file.suffix == ".txt":
            text = file.read_text()
        else:
            continue
        put(file, chance.choice(["", "\ufeff"]) + text.replace("\n", ending))
    for name in ("LICENSE", ".DS_Store", "previews/a.gif", "scratch/scene.blend", ".hidden/x", "run.log"):
        put(root / name, next(notes))
    put(root / ".dvcignore", "scratch/\n")
    (root / "empty").mkdir()


def notes_in(*folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return {note for file in files for note in re.findall(rb"note\d+z", file.read_bytes())}


def values_in(file):
    """By their place, and as a parser that is not gapguard's sees them."""

    def leaves(value, path):
        if not isinstance(value, dict | list):
            return {path: value}
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, each in pairs for place, leaf in leaves(each, (*path, key)).items()}

    if file.suffix == ".npy":
        return {("bbox", *place): each for place, each in leaves(list(map(list, np.load(file).tolist())), ()).items()}
    text = file.read_text("utf-8-sig")
    if file.suffix == ".xml":
        tags = re.findall(r"<(\w+)[^<]*?>([^<>]*)</", text)
        return {(n, "bbox" if re.fullmatch("[xy]m..|name", tag) else tag): each for n, (tag, each) in enumerate(tags)}
    if file.suffix == ".txt":
        rows = [re.findall(r'"[^"]*"|\S+', row) for row in text.splitlines()]
        return {
            (
                line,
                column,
                "3d" if len(row) == 15 and (column not in (0, 4, 5, 6, 7) or "DontCare" in row) else "bbox",
            ): word
            for line, row in enumerate(rows)
            for column, word in enumerate(row)
        }
    return leaves(json.loads(text) if file.suffix == ".json" else list(map(json.loads, text.splitlines())), ())


def layout_of(file):
    return re.sub(rb"-?[\d.]+|car|bus", b"", file.read_bytes()) if file.suffix != ".npy" else b""


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("export", exporters.EXPORTERS, ids=lambda export: export.__name__)
def test_a_repair_differs_from_its_input_only_in_what_it_lists(export, seed):
    chance, drawn = random.Random(f"{export.__name__} {seed}"), scenes(8, seed, classes=exporters.CLASSES)
    export(Path("set"), drawn)
    with_things_of_the_users(Path("set"), chance)
    params, before, truth = (
        quick("data.ignore=[previews/]"),
        toy.snapshot("set"),
        [boxes for _, boxes in drawn.values()],
    )
    in_place, expected = seed < 3, {}
    fates = chance.choices(["keep", "flip", "swap"] + ["aside", "add", "late"] * (not in_place), k=8)
    fates[0], fates[-1] = "flip", "keep"

    def afters(samples):
        mends = {}
        for row, (sample, fate) in enumerate(zip(samples, fates, strict=True)):
            if fate == "late" and fates[row + 1] not in ("late", "aside"):
                fate = "aside"  # a frame hands on its labels only if they are not its own
            late = fate == "late"
            after, boxes = {
                "keep": ("keep", truth[row]),
                "flip": (flipped(sample), toy.flipped(truth[row])),
                "swap": (swapped(sample), [(OTHER[label], *rest) for label, *rest in truth[row]]),
                "aside": (None, None),
                "add": ("add", [*truth[row], ("car", 6, 8, 18, 24)]),
                "late": (late and with_labels_of(sample, samples[row + 1]), late and truth[row + 1]),
            }[fate]
            expected[sample.name] = boxes
            mends |= {} if fate == "keep" else {sample: after}
        return mends

    result, listing = repair(afters, params=params)
    copy, after = api.load_dataset("out", params), toy.snapshot("out")

    refused = [change for change in listing["changes"] if change["unwritable"]]
    assert all("a new box" in change["unwritable"] for change in refused)
    expected |= {change["file"].removeprefix("set/"): None for change in refused}
    assert {each.name: pixel_boxes(each) for each in copy.samples} == {
        name: sorted(boxes) for name, boxes in expected.items() if boxes
    }
    assert Counter(each.code for each in copy.findings) == {"unread_file": 1} and not copy.orphans
    assert (result.left_out, result.mended + result.unchanged) == (8 - len(copy), len(copy))

    assert toy.snapshot("set") == before and Path("out/empty").is_dir() and notes_in("out") == notes_in("set")
    differing = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    moved = listing["set_aside"].keys() - after.keys()
    assert differing == {*listing["edited"], *moved, *listing["set_aside"].values(), "gapguard-repair.json"}
    assert all(after[listing["set_aside"][name]] == before[name] for name in moved)
    assert moved >= {name for name, boxes in expected.items() if not boxes}

    for name in listing["edited"] if in_place else ():
        old, new = values_in(Path("set", name)), values_in(Path("out", name))
        assert old.keys() == new.keys() and layout_of(Path("set", name)) == layout_of(Path("out", name))
        changed = [place for place in old if old[place] != new[place]]
        assert changed and all([key for key in place if isinstance(key, str)][-1] in MENDABLE for place in changed)


def coco(drawn, change=lambda document: None):
    exporters.coco(Path("set"), drawn)
    file = Path("set/annotations/instances_default.json")
    document = json.loads(file.read_text())
    document["annotations"] = [each | {"id": 10 + number} for number, each in enumerate(document["annotations"])]
    change(document)
    put(file, json.dumps(document))
    return document


def mended_coco(folder="out"):
    return COCO(f"{folder}/annotations/instances_default.json")


ONE = {"a": (scenes(1, 0)["f0_000"][0], [("car", 10, 4, 40, 24), ("bus", 50, 30, 70, 50)])}


def test_an_image_moves_aside_with_its_labels_and_companions_and_leaves_the_lists():
    exporters.kitti(Path("set"), scenes(3, 0))
    put("set/ImageSets/train.txt", "f0_000\r\nf0_001\r\nf0_002\r\n")
    _, listing = repair(lambda samples: {samples[1]: None})
    own = [f"training/{each}" for each in ("calib/f0_001.txt", "image_2/f0_001.png", "image_3/f0_001.png")]
    assert list(listing["set_aside"]) == ["ImageSets/train.txt", *own, "training/label_2/f0_001.txt"]
    assert Path("out/ImageSets/train.txt").read_bytes() == b"f0_000\r\nf0_002\r\n"
    assert [each.name for each in api.load_dataset(f"out/{ASIDE}").samples] == ["training/image_2/f0_001.png"]


def test_what_was_set_aside_blocks_nothing_and_outlives_the_next_repair(real):
    document = coco(scenes(4, 0))
    repair(lambda samples: {samples[0]: None})
    result, _ = repair(lambda samples: {samples[0]: None}, "out", out="again")
    parts = [mended_coco(each) for each in (f"again/{ASIDE}", f"again/{ASIDE}-2", "again")]
    assert [each for part in parts for each in part.dataset["annotations"]] == document["annotations"]
    assert result.changes == "again/gapguard-repair-2.json" and Path("again/gapguard-repair.json").exists()
    checked = api.check(real, "again", quick(), trial=False)
    assert (checked.release.not_judged, checked.findings) == (0, [])
    assert "4 files set aside by a repair" in " ".join(checked.reasons)


def test_dropped_classes_regions_to_ignore_and_keypoints_stay():
    def add(document):
        document["annotations"][0] |= {"keypoints": [12, 8, 2], "attributes": {"wet": True}, "area": 600}
        document["annotations"].append({"id": 3, "image_id": 0, "category_id": 40, "bbox": [1, 1, 9, 9], "iscrowd": 1})

    document = coco(ONE, add)
    repair(lambda samples: {samples[0]: flipped(samples[0])}, params=quick("data.classes={bus: null, car: vehicle}"))
    document["annotations"][0]["bbox"] = [10, 40, 30, 20]
    assert mended_coco().dataset == document


@pytest.mark.parametrize(
    ("polygon", "expected", "area"),
    [([10, 4, 40, 4, 10, 24], [10, 4, 30, 4, 10, 24], 200), ([10, 4, 30, 4, 10, 24], [10, 4, 30, 4, 10, 24], 300)],
    ids=["as loose as its box", "right"],
)
def test_a_polygon_moves_only_if_it_shares_the_fault(polygon, expected, area):
    coco(ONE, lambda document: document["annotations"][0].update(segmentation=[polygon], area=300))
    narrower = np.array([[10, 4, 30, 24], [50, 30, 70, 50]]) / SIZE
    repair(lambda samples: {samples[0]: moved_to(samples[0], narrower, ((1, 0), (0, 1)))})
    mended = mended_coco().anns[10]
    assert (mended["bbox"], mended["segmentation"], mended["area"]) == ([10, 4, 20, 20], [expected], area)


def test_a_flip_turns_a_polygon_over():
    exporters.labelme(Path("set"), ONE)
    repair(lambda samples: {samples[0]: flipped(samples[0])})
    assert json.loads(Path("out/a.json").read_text())["shapes"][0]["points"] == [[10, 60], [40, 60], [10, 40]]


def test_both_formats_of_an_image_are_mended():
    coco(ONE)
    toy.write_yolo(Path("set"), {"a": (ONE["a"][0], ONE["a"][1][::-1])}, exporters.CLASSES)
    repair(lambda samples: {samples[0]: flipped(samples[0])})
    for format in ("coco", "yolo"):
        [sample] = api.load_dataset("out", quick(f"data.format={format}")).samples
        assert pixel_boxes(sample) == sorted(toy.flipped(ONE["a"][1]))


def test_a_background_without_a_label_file_gets_one():
    toy.write_yolo(Path("set"), scenes(2, 0))
    Path("set/labels/f0_001.txt").unlink()
    _, listing = repair(lambda samples: {samples[1]: "add"})
    assert listing["edited"] == ["labels/f0_001.txt"]
    assert np.loadtxt("out/labels/f0_001.txt") == pytest.approx([0, 12 / WIDTH, 16 / HEIGHT, 12 / WIDTH, 16 / HEIGHT])


def test_a_mend_that_its_format_cannot_hold_sets_the_image_aside():
    exporters.kubric(Path("set"), scenes(3, 0))
    document = json.loads(Path("set/metadata.json").read_text())
    document["instances"] = [{"category": "car", "bbox_frames": [0, 1, 2], "bboxes": [[0.1, 0.1, 0.5, 0.5]] * 3}]
    put("set/metadata.json", json.dumps(document))
    result, listing = repair(lambda samples: {samples[0]: swapped(samples[0])})
    assert (result.left_out, "this image alone" in listing["changes"][0]["unwritable"]) == (1, True)
    assert [box.label for sample in api.load_dataset("out").samples for box in sample.boxes] == ["car", "car"]
    assert repair(lambda samples: {each: swapped(each) for each in samples}, out="all")[0].mended == 3


def test_links_into_dvcs_cache_become_files_and_others_stay_links(tmp_path):
    toy.write_yolo(Path("set"), scenes(2, 0))
    for number, name in enumerate(("images/f0_000.png", "labels/f0_000.txt")):
        stored = tmp_path / "cache/files/md5/ab" / (str(number) * 30)
        put(stored, Path("set", name).read_bytes()).chmod(0o444)
        Path("set", name).unlink()
        Path("set", name).symlink_to(stored)
    put("set/.dvcignore", "assets")
    Path("set/assets").symlink_to(put(tmp_path / "elsewhere/a.blend", "").parent)
    before = toy.snapshot(tmp_path / "cache")
    repair(lambda samples: {samples[0]: flipped(samples[0])})
    assert [path.name for path in Path("out").rglob("*") if path.is_symlink()] == ["assets"]
    assert toy.snapshot(tmp_path / "cache") == before


def test_a_full_disk_leaves_no_half_copy(monkeypatch):
    toy.write_yolo(Path("set"), scenes(2, 0))
    monkeypatch.setattr(shutil, "copy2", lambda source, _: Path("/dev/full").write_bytes(source.read_bytes()))
    with pytest.raises(RepairError, match=r"No copy was written.*No space left"):
        repair(lambda samples: {samples[0]: None})
    assert [path.name for path in Path.cwd().iterdir()] == ["set"]


@pytest.mark.parametrize(
    "folder", ["roboflow-yolo", "cvat-yolo", "cvat-coco", "blenderproc", "carla-voc", "unity-solo", "replicator"]
)
def test_real_exports_are_mended_in_their_own_format(public_data, folder):
    root = public_data / "exports" / folder
    given = api.load_dataset(root)
    result, listing = repair(lambda samples: {samples[0]: None, **{each: flipped(each) for each in samples[1:]}}, root)
    copy, before, after = api.load_dataset("out"), toy.snapshot(root), toy.snapshot("out")
    assert (copy.format, result.left_out, toy.codes(copy.findings) - toy.codes(given.findings)) == (
        given.format,
        1,
        set(),
    )
    for old, new in zip(given.samples[1:], copy.samples, strict=True):
        assert corners(new.objects) == pytest.approx(corners(flipped(old).objects), abs=1e-3)
    assert {name for name in before if before[name] != after.get(name)} == {*listing["edited"], *listing["set_aside"]}
