import json
import struct
import zlib
from pathlib import Path

import exporters
import numpy as np
import pytest
from conftest import quick
from toy import codes, put, scenes, write_yolo

from gapguard import api
from gapguard.errors import UsageError


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def test_nothing_in_a_yaml_is_run(tmp_path):
    write_yolo(tmp_path / "set", scenes(2, 0))
    put(
        "set/data.yaml",
        "download: touch ran\nx: !!python/object/apply:os.mkdir [ran]\ntrain: images\nnames: [car]\n",
    )
    assert len(api.load_dataset("set")) == 2
    assert not Path("ran").exists()


def test_arrays_are_not_unpickled(tmp_path):
    exporters.replicator(tmp_path / "set", scenes(1, 0))
    np.save("set/bounding_box_2d_tight_0000.npy", np.array([LeavesAMark()], object))
    assert codes(api.load_dataset("set").findings, "error") == {"bad_annotation"}
    assert not Path("ran").exists()


def test_checkpoints_are_not_unpickled(synthetic):
    import torch

    torch.save({"model": LeavesAMark()}, "own.pt")
    with pytest.raises(UsageError, match=r"own\.pt is not an Ultralytics checkpoint"):
        api.measure(synthetic, quick("model.backbone=own.pt"), spaces=["latent"])
    assert not Path("ran").exists()


@pytest.mark.parametrize("reference", ["../outside.png", "{root}/outside.png", "..\\outside.png"])
def test_no_path_leads_outside_the_folder(tmp_path, reference):
    exporters.coco(tmp_path / "set", scenes(2, 0))
    put("outside.png", scenes(1, 9)["f9_000"][0])
    file = Path("set/annotations/instances_default.json")
    document = json.loads(file.read_text())
    document["images"][0]["file_name"] = reference.format(root=tmp_path)
    put(file, json.dumps(document))
    dataset = api.load_dataset("set")
    assert (len(dataset), codes(dataset.findings, "error")) == (1, {"missing_image"})


def test_links_outside_are_refused_unless_allowed(tmp_path):
    write_yolo(tmp_path / "set", scenes(1, 0))
    Path("set/images/b.png").symlink_to(put(tmp_path / "elsewhere/b.png", scenes(1, 9)["f9_000"][0]))
    Path("set/images/loop").symlink_to(tmp_path / "set")
    refused, allowed = api.load_dataset("set"), api.load_dataset("set", quick("data.link_roots=[elsewhere]"))
    assert (len(refused), codes(refused.findings)) == (1, {"link_outside"})
    assert (len(allowed), codes(allowed.findings)) == (2, set())


def test_xml_entities_are_not_expanded(tmp_path):
    exporters.voc(tmp_path / "set", scenes(2, 0))
    file = Path("set/Annotations/f0_000.xml")
    put(file, '<!DOCTYPE annotation [<!ENTITY e "expanded">]>' + file.read_text().replace("car", "&e;"))
    dataset = api.load_dataset("set")
    assert (codes(dataset.findings), dataset.classes) == ({"xml_entity"}, ("car",))


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = (write_yolo(tmp_path, scenes(2, 0)) / "images/f0_000.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    put("images/f0_000.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    [cause] = api.load_dataset(tmp_path).unreadable.values()
    assert "more than 80,000,000 pixels" in cause


def test_huge_annotations_are_refused(tmp_path):
    write_yolo(tmp_path, scenes(3, 0))
    put("labels/f0_000.txt", "0 0.5 0.5 0.1 0.1\n" * 20_001)
    put("labels/f0_001.txt", "0 0.5 0.5 0.1 0.1\n" * 2_000)
    with Path("labels/f0_002.txt").open("wb") as file:
        file.truncate(65_000_000)
    dataset = api.load_dataset(tmp_path)
    assert codes(dataset.findings) == {"too_many_boxes", "too_large"}
    assert [len(sample.boxes) for sample in dataset.samples] == [0, 2000, 0]
