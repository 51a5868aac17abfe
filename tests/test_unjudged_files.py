"""No file of a release goes by unseen."""

import json
import random
import re
import shutil
import tarfile
from pathlib import Path

import exporters
import pytest
import toy
from conftest import gapguard, quick, unaudited
from toy import codes, put, scenes, write_yolo

from gapguard import api
from gapguard.report.comment import markdown
from gapguard.report.text import describe_release

pytestmark = unaudited

LABELLED = [exporters.coco, exporters.voc, exporters.unity_solo, exporters.replicator]


def by_name(export):
    return export.__name__


@pytest.fixture(scope="module")
def trusted(real):
    return api.load_dataset(real, real=True)


@pytest.fixture(scope="module")
def held_out(trusted):
    """Real validation images. Wherever a release puts them, they must be found, or be called unjudged."""
    return [(sample.pixels(), [("car", 9, 9, 30, 30)]) for sample in trusted.split("val")]


def branch(export=exporters.yolo):
    export(Path("before/town1"), scenes(6, 1))
    return Path(shutil.copytree("before", "after"))


def check(real, *settings):
    return api.check(real, "after", quick(*settings), baseline=["before"], replaces=True, trial=False)


def unjudged(result):
    return {file for finding in result.findings if finding.code == "not_judged" for file in finding.files}


def test_a_folder_that_only_sounds_like_a_split_is_training_data(trusted, held_out):
    after = branch()
    for name, scene in zip(("fog_test", "town2-val", "test2", "val"), held_out, strict=False):
        write_yolo(after / name, {"a": scene})
    result = check(trusted)
    assert (result.verdict, result.release.added, codes(result.findings, "error")) == ("block", 4, {"leakage"})


def test_the_lists_of_one_export_hold_out_no_image_of_another(trusted):
    exporters.voc(Path("before/old"), scenes(4, 1))
    put("before/old/ImageSets/Main/val.txt", "f1_000\n")
    exporters.voc(Path(shutil.copytree("before", "after"), "new"), {"f1_000": scenes(1, 5)["f5_000"]})
    assert check(trusted).release.added == 1


def test_a_declared_split_is_not_trained_on_and_is_mentioned(trusted):
    write_yolo(Path("before/fog_train"), scenes(6, 1))
    write_yolo(Path(shutil.copytree("before", "after"), "fog_val"), scenes(2, 2))
    result = check(trusted)
    assert (result.verdict, result.release.added) == ("pass", 0)
    assert "4 files in a val or test split" in " ".join(result.reasons)


def test_real_data_is_still_held_out_on_a_hint(tmp_path):
    for seed, name in enumerate(("train", "val", "night_test")):
        write_yolo(tmp_path / name, scenes(2 + seed, seed))
    real = api.load_dataset(api.load_dataset(tmp_path), real=True)
    assert [len(real.split(split)) for split in ("train", "val", "test")] == [2, 3, 4]


@pytest.mark.parametrize(("export", "folder"), list(zip(LABELLED, ["new", "new/images", "masks", ".new"], strict=True)))
def test_images_without_labels_block_and_the_advice_mends_it(trusted, export, folder):
    after = branch(export)
    drawn = scenes(3, 2, prefix="rgb_")
    for name, (pixels, _) in drawn.items():
        put(after / folder / f"{name}.png", pixels)
    put(after / folder / "scene_gt.json", "{}")
    result = check(trusted)
    assert (result.verdict, result.release.not_judged, len(unjudged(result))) == ("block", 4, 4)
    assert result.reasons[0].startswith("Not judged: 4 new or changed files, 3 of them with images")
    assert "4 files not judged" in describe_release(result.release)

    assert "data.ignore" not in result.reasons[0]  # since one of them may hold the labels
    (after / folder / "scene_gt.json").unlink()
    assert "data.ignore" in check(trusted).reasons[0]
    assert check(trusted, f"data.ignore=['/{folder}/']").verdict == "pass"
    if folder == "new":
        assert "YOLO" in result.reasons[0]
        for name, (_, boxes) in drawn.items():
            put(after / folder / f"{name}.txt", toy.yolo_rows(boxes))
        put(after / folder / "classes.txt", "car")
        mended = check(trusted)
        assert (mended.release.added, mended.findings) == (3, [])


@pytest.mark.parametrize(
    ("file", "verdict", "mend"),
    [("v2.tar", "block", "Unpack"), ("0001.exr", "block", "PNG or JPEG"), ("scene.hdf5", "warn", "is not read")],
)
def test_a_release_that_cannot_be_read_gets_a_verdict(real, synthetic, file, verdict, mend):
    path = put(Path("release", file), b"\x76\x2f\x31\x01")
    if file.endswith(".tar"):
        with tarfile.open(path, "w") as archive:
            archive.add(real / "val", "frames")
    options = ["--real", real, "--baseline", synthetic, "--release", "release", "--no-trial", "--no-track"]
    result = gapguard("check", *options, "--strict", "--report", "out")
    first, second = result.stdout.splitlines()[:2]
    assert (result.exit_code, first) == (1, f"{verdict.upper()}  Synthetic images go from 24 to 24: 1 file not judged")
    assert file in second and mend in second
    assert "Not judged: 1 new or changed file" in Path("out/comment.md").read_text().splitlines()[2]


def test_a_data_yaml_that_lists_only_the_old_folder_blocks_until_it_lists_both(trusted):
    write_yolo(Path("before/town1"), scenes(6, 1))
    put("before/data.yaml", "train: town1/images\nnames: [car]\n")
    write_yolo(Path(shutil.copytree("before", "after"), "town2"), scenes(3, 2))
    result = check(trusted)
    assert (result.verdict, len(unjudged(result)), "List them in the data.yaml" in result.reasons[0]) == (
        "block",
        6,
        True,
    )
    put("after/data.yaml", "train: [town1/images, town2/images]\nnames: [car]\n")
    listed = check(trusted)
    assert (listed.release.added, listed.findings) == (3, [])


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_a_change_to_polygons_alone_is_not_judged(trusted, format):
    for folder, x in (("before", 20), ("after", 25)):
        points = [10, 10, 40, 10, x, 40]
        (exporters.yolo if format == "yolo" else exporters.coco)(
            Path(folder), {"a": (scenes(1, 1)["f1_000"][0], [("car", 10, 10, 40, 40)])}
        )
        if format == "yolo":
            put(f"{folder}/labels/a.txt", "1 " + " ".join(str(value / 100) for value in points))
        else:
            file = Path(folder, "annotations/instances_default.json")
            put(file, file.read_text().replace('"bbox"', f'"segmentation": [{points}], "bbox"'))
    result = check(trusted)
    assert (result.verdict, result.release.relabelled, "polygons" in result.reasons[0]) == ("warn", 0, True)


def test_what_the_baseline_left_unread_only_warns_until_it_changes(trusted):
    put("before/previews/a.png", scenes(1, 8)["f8_000"][0])
    after = branch(exporters.coco)
    same = check(trusted)
    assert (same.verdict, codes(same.findings), "byte for byte" in same.reasons[0]) == ("pass", {"unread_file"}, True)
    put(after / "previews/a.png", scenes(1, 9)["f9_000"][0])
    assert check(trusted).verdict == "block"


def test_only_the_frame_that_blenderproc_was_saving_may_be_unlisted(trusted):
    after, (pixels, _) = branch(), scenes(1, 9)["f9_000"]
    exporters.coco(after / "run", {f"{number:06}": each for number, each in enumerate(scenes(3, 2).values())})
    (after / "run/annotations/instances_default.json").rename(after / "run/coco_annotations.json")
    shutil.copytree(after / "run", "run")
    put(after / "run/images/000003.png", pixels)
    result = check(trusted)
    assert (unjudged(result), codes(result.findings), "left over" in markdown(result)) == (
        set(),
        {"unlisted_image"},
        True,
    )
    put(after / "run/images/000004.png", pixels)
    assert unjudged(check(trusted)) == {"after/run/images/000004.png"}
    shutil.copytree("run", "before/run")  # now they come with no listed image
    assert len(unjudged(check(trusted))) == 2


@pytest.mark.parametrize(
    "folder", ["roboflow-yolo", "cvat-yolo", "cvat-coco", "blenderproc", "carla-voc", "unity-solo", "replicator"]
)
def test_real_exports_are_accounted_for(public_data, folder):
    from gapguard.data.release import Release

    dataset = api.load_dataset(public_data / "exports" / folder)
    assert {file.name for file in dataset.inventory} == set(toy.snapshot(dataset.root))
    assert Release([], [dataset]).not_judged == []


def test_a_few_voc_pairs_do_not_hide_the_yolo_images_around_them(tmp_path):
    write_yolo(tmp_path / "town1", scenes(5, 0))
    write_yolo(tmp_path / "town2", scenes(4, 1))
    exporters.voc(tmp_path / "town1/extra", scenes(3, 2))
    dataset = api.load_dataset(tmp_path)
    assert (dataset.format, len(dataset), dataset.findings) == ("voc+yolo", 12, ())
    assert all(sample.boxes for sample in dataset.samples)


def test_images_in_the_root_stay_when_subfolders_differ(tmp_path):
    for name, (pixels, boxes) in scenes(2, 0).items():
        put(f"{name}.png", pixels)
        put(f"{name}.txt", toy.yolo_rows(boxes))
    put("classes.txt", "car")
    exporters.coco(tmp_path / "a", scenes(3, 1))
    exporters.kitti(tmp_path / "b", scenes(4, 2))
    dataset = api.load_dataset(tmp_path)
    assert (dataset.format, len(dataset), dataset.findings) == ("coco+kitti+yolo", 9, ())


def test_a_val_only_coco_file_costs_no_training_split_and_must_agree(tmp_path):
    write_yolo(tmp_path / "train", scenes(4, 0))
    write_yolo(tmp_path / "val", scenes(3, 1))
    exporters.coco(tmp_path / "val", scenes(3, 1))
    dataset = api.load_dataset(tmp_path)
    assert (len(dataset.split("train")), len(dataset.split("val")), dataset.findings) == (4, 3, ())
    write_yolo(tmp_path / "val", scenes(1, 1), relabel=toy.shifted)
    [finding] = api.load_dataset(tmp_path).findings
    assert (finding.code, finding.files) == ("labels_disagree", (f"{tmp_path}/val/labels/f1_000.txt",))


def test_validate_does_not_call_a_part_the_whole():
    put(branch(exporters.coco) / "new/a.png", scenes(1, 9)["f9_000"][0])
    assert "leaves out 1 file." in gapguard("validate", "after").stdout


AWKWARD = [
    *("fog_test", "town2-val", "test2", "valid", "masks", "depth/rgb", "images", "labels", "a b/é", ".hidden"),
    *("README", "town1/extra", "town1/images/more", "town1/segmentation", "metadata.json", ""),
]


class Editor:
    """Each edit leaves a test of what the verdict then has to say."""

    def __init__(self, root, export, canaries, seed):
        self.root, self.export, self.random = root, export, random.Random(seed)
        self.canaries = self.random.sample(canaries, 12)
        self.accepted = api.load_dataset(root).samples
        self.planted, self.expected = set(), []

    def _plant(self, write):
        drawn = {f"n{len(self.canaries)}": self.canaries.pop()}
        md5 = toy.snapshot(put(self.root.parent / "one/a.png", next(iter(drawn.values()))[0]).parent)["a.png"]
        write(drawn)
        self.planted.add(md5)

    def _unused_folder(self):
        return self.root / self.random.choice(AWKWARD) / self.random.choice(["", "", f"v{len(self.canaries)}"])

    def add_beside(self):
        frame = self.random.choice(self.accepted).path
        self._plant(
            lambda drawn: [put(frame.with_stem(f"{frame.stem}9{name[1:]}"), each[0]) for name, each in drawn.items()]
        )

    def add_bare(self):
        self._plant(lambda drawn: [put(self._unused_folder() / f"{name}.png", each[0]) for name, each in drawn.items()])

    def nest(self):
        self._plant(lambda drawn: self.export(self._unused_folder(), drawn))

    def mix(self):
        self._plant(lambda drawn: self.random.choice(list(exporters.EXPORTERS))(self._unused_folder(), drawn))

    def remove(self):
        self.accepted[0].path.unlink(missing_ok=True)
        self.expected.append(lambda result: result.release.removed + result.release.replaced)

    def rename(self):
        files = [path for path in sorted(self.root.rglob("*")) if path.is_file() and path.suffix != ".png"]
        file = self.random.choice([*files, self.accepted[1].path])
        if file.exists():
            file.rename(file.with_name(f"renamed {file.name}"))

    def relabel(self):
        self.export(
            self.root / "town1", {name: (pixels, toy.shifted(boxes)) for name, (pixels, boxes) in scenes(6, 1).items()}
        )
        self.expected = [lambda result: result.release.relabelled or result.verdict == "block"]


@pytest.mark.parametrize("export", exporters.EXPORTERS, ids=by_name)
def test_no_random_edit_passes_as_unchanged_or_goes_unmentioned(trusted, held_out, export):
    editor = Editor(branch(export), export, held_out, export.__name__)
    edits = ["add_beside", "add_bare", "nest", "mix", "remove", "rename", "relabel"]
    for edit in editor.random.sample(edits, editor.random.randint(1, 3)):
        getattr(editor, edit)()
    before, after = toy.snapshot("before"), toy.snapshot("after")
    result = check(trusted)

    assert before != after
    assert not re.search("unchanged|no change", f"{describe_release(result.release)} {markdown(result)}")
    assert all(holds(result) for holds in editor.expected)
    blamed = {file for finding in result.findings if finding.severity == "error" for file in finding.files}
    planted = {f"after/{name}" for name, md5 in after.items() if md5 in editor.planted}
    assert planted <= blamed, json.dumps(result.reasons)
    assert result.verdict == "block" or not planted
