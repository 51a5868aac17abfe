from pathlib import Path

import numpy as np
import pytest
from conftest import gapguard, quick
from PIL import Image, ImageOps
from toy import codes, put, scenes, write_yolo

from gapguard import api
from gapguard.data import duplicates
from gapguard.errors import UsageError

FIRST = scenes(1, 7)["f7_000"][0]


@pytest.fixture
def folder(tmp_path):
    return write_yolo(tmp_path / "set", scenes(12, 7))


def test_clean_data_has_no_findings(folder, real):
    assert api.validate(folder, real=real).findings == []


@pytest.mark.parametrize(
    ("file", "content", "code", "severity"),
    [
        ("images/f7_001.png", b"\x89PNG\r\n\x1a\n broken", "unreadable_image", "error"),
        ("labels/f7_001.txt", "0 0.5 0.5 0 0.2", "empty_box", "error"),
        ("labels/f7_001.txt", "0 1.4 0.5 0.2 0.2", "box_outside", "error"),
        ("labels/f7_001.txt", "0 0.95 0.5 0.3 0.2", "box_clipped", "warning"),
        ("labels/f7_001.txt", "0 0.5 0.5 0.2 0.2\n" * 2, None, None),
        ("labels/lost.txt", "0 0.5 0.5 0.2 0.2", "orphan_label", "warning"),
        ("images/f7_001.png", FIRST * 0, "blank_frame", "error"),
        ("images/f7_001.png", FIRST, "duplicate", "warning"),
        ("images/f7_001.png", FIRST + 1, "near_duplicate", "warning"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_is_found_with_its_file(folder, file, content, code, severity):
    put(folder / file, content)
    [finding] = api.validate(folder).findings
    expected = (code, severity, file) if code else ("repeated_box", "warning", "images/f7_001.png")
    assert (finding.code, finding.severity, *finding.files) == (*expected[:2], f"{folder}/{expected[2]}")


def test_a_blank_frame_only_warns_without_boxes_or_with_a_speck_in_its_box(folder):
    speck = FIRST * 0
    speck[32, 48] = 20
    for name, pixels, rows in (("f7_000", FIRST * 0 + 200, ""), ("f7_001", speck, "0 0.5 0.5 0.05 0.05")):
        put(folder / f"images/{name}.png", pixels)
        put(folder / f"labels/{name}.txt", rows)
    assert [(each.code, each.severity, len(each.files)) for each in api.validate(folder).findings] == [
        ("blank_frame", "warning", 2)
    ]


def test_a_leak_names_the_training_files_also_in_data_docs(folder, real):
    sources = sorted((real / "val/images").iterdir())[:30]
    for number, source in enumerate(sources):
        put(folder / f"images/leak{number:02}.png", source.read_bytes())
    [leaks] = [each for each in api.validate(folder, real=real, docs="docs").findings if each.code == "leakage"]
    pages = "".join(page.read_text() for page in Path("docs").rglob("*.html"))
    assert f"{folder}/images/leak09.png (a copy of {sources[9]}) and 20 more. Move them out" in leaks.message
    assert len(leaks.files) == 30 and all(file in pages for file in leaks.files)


def test_a_box_a_pixel_over_the_edge_is_clipped_quietly(folder):
    put(folder / "labels/f7_000.txt", f"0 {1 - 9 / 96} 0.5 {20 / 96} 0.2")
    assert api.validate(folder).findings == []
    assert api.load_dataset(folder).samples[0].boxes[0].xyxyn[2] == 1


def test_unlabelled_images_warn_then_fail_by_the_users_threshold(folder):
    for label in sorted((folder / "labels").iterdir())[:6]:
        label.write_text("")
    assert codes(api.validate(folder).findings) == {"unlabelled_images"}
    strict = api.validate(folder, quick("contract.max_unlabelled_share=0.4"))
    assert codes(strict.findings, "error") == {"labels_missing"}


def test_classes_that_the_real_data_lacks_are_errors(folder, real):
    put(folder / "classes.txt", "vehicle")
    [finding] = api.validate(folder, real=real).findings
    assert (finding.code, len(finding.files)) == ("unknown_class", 12)
    assert api.validate(folder, quick("data.classes={vehicle: car}"), real=real).passed


@pytest.mark.parametrize(("split", "size"), [("val", (192, 128)), ("test", (72, 48))])
def test_a_resized_and_recompressed_leak_is_found(folder, real, split, size):
    source = sorted((real / split / "images").iterdir())[3]
    Image.open(source).resize(size, Image.BICUBIC).save(folder / "images/leak.jpg", quality=80)
    [finding] = api.validate(folder, real=real).findings
    assert (finding.code, finding.severity, finding.files) == (
        "leakage",
        "error",
        (f"{folder}/images/leak.jpg",),
    )
    assert source.name in finding.message


@pytest.mark.parametrize(
    ("split", "window", "mirrored", "size"),
    [
        ("val", (0, 0, 96, 64), True, (96, 64)),
        ("test", (7, 5, 85, 58), False, (78, 53)),
        ("val", (30, 0, 94, 64), True, (128, 128)),
        ("test", (0, 20, 70, 64), False, (96, 64)),
        ("train", (7, 5, 85, 58), True, (96, 64)),
    ],
)
def test_a_mirrored_or_cropped_copy_of_a_held_out_image_is_a_leak(folder, real, split, window, mirrored, size):
    source = sorted((real / split / "images").iterdir())[3]
    crop = Image.open(source).crop(window).resize(size, Image.BICUBIC)
    (ImageOps.mirror(crop) if mirrored else crop).save(folder / "images/leak.jpg", quality=85)
    found = [(each.code, each.files, source.name in each.message) for each in api.validate(folder, real=real).findings]
    assert found == [("leakage", (f"{folder}/images/leak.jpg",), True)] * (split != "train")


def test_crops_of_a_fixed_cameras_frames_are_leaks_only_if_the_frame_is_held_out(public_data):
    real = api.load_dataset(public_data / "cars/real", real=True)
    for split in ("train", "val", "test"):
        for number, sample in enumerate(real.split(split)[:30:3]):
            height, width = sample.facts.height, sample.facts.width
            crop = sample.pixels()[height // 9 :, width // 7 : -width // 11]
            put(f"crops/images/{split}{number}.jpg", crop[:, :: (-1) ** number].copy())
    [leaks] = [each for each in api.validate("crops", real=real).findings if each.code == "leakage"]
    assert sorted(Path(file).stem[:-1] for file in leaks.files) == ["test"] * 10 + ["val"] * 10


def test_frames_of_one_video_are_not_leaks(public_data):
    assert api.validate(public_data / "cars/real").passed


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ('{"schema_version": 1, "images": [{"file": "images/f7_001.png"}]}', set()),
        ('{"schema_version": 1, "images": [{"file": "images/f7_002.png"}]}', {"near_duplicate"}),
        ("{}", {"near_duplicate", "unread_file"}),
        ("", {"near_duplicate", "unread_file"}),
    ],
)
def test_only_the_images_that_a_manifest_lists_may_be_near_copies(folder, manifest, expected):
    put(folder / "images/f7_001.png", FIRST + 1)
    put(folder / "gapguard-manifest.json", manifest)
    assert codes(api.validate(folder).findings) == codes(api.validate(folder.parent).findings) == expected


def test_findings_list_every_file_beyond_two_hundred(tmp_path):
    write_yolo(tmp_path, scenes(230, 0), relabel=lambda _: [("car", 9, 9, 9, 20)])
    [finding] = api.validate(tmp_path).findings
    assert len(finding.files) == 230


def test_duplicate_search_compares_few_pairs(tmp_path, monkeypatch):
    samples = api.load_dataset(
        write_yolo(tmp_path, {f"c{i}": (np.roll(FIRST, i % 2, 0) // 2 + i % 5, []) for i in range(120)})
    ).samples
    compared, are_copies = [], duplicates._are_copies
    monkeypatch.setattr(duplicates, "_are_copies", lambda *sides: compared.extend(sides[0]) or are_copies(*sides))
    assert len(duplicates.find_copies(samples, samples, 24)) >= len(samples)
    assert 0 < len(compared) <= 8 * len(samples)


def test_users_add_expectations_of_their_own(folder):
    own = "{table: boxes, type: expect_column_values_to_be_between, kwargs: {column: %s, min_value: 24}}"
    [finding] = api.validate(folder, quick(f"contract.expectations=[{own % 'width_px'}]")).findings
    assert (finding.code, finding.severity) == ("custom_1", "error")
    assert 0 < len(finding.files) < 12
    with pytest.raises(UsageError, match="width_px"):
        api.validate(folder, quick(f"contract.expectations=[{own % 'widht'}]"))


def test_data_docs_keep_names_as_text(folder):
    put(folder / "images/<img src=x onerror=alert(1)>.png", FIRST)
    put(folder / "images/z.png", FIRST)
    assert gapguard("validate", folder, "--docs", "docs").exit_code == 0
    assert gapguard("validate", folder, "--docs", "docs").exit_code == 0
    pages = "".join(page.read_text() for page in Path("docs").rglob("*.html"))
    assert Path("docs/index.html").exists()
    assert "onerror=alert" in pages and "<img src=x" not in pages
