"""Boxes against the export's own masks and occlusion values."""

import json
from pathlib import Path

import exporters
import numpy as np
import pytest
import toy
from numpy.lib.recfunctions import append_fields
from pycocotools import mask as reference
from toy import HEIGHT, WIDTH, put, scenes

from gapguard import api
from gapguard.data.dataset import corners
from gapguard.data.masks import RunLengths

DRAWN = scenes(24, 3)


def mask_of(box):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    mask[box[2] : box[4], box[1] : box[3]] = 1
    return mask


def packed(mask):
    return reference.encode(np.asfortranarray(mask)) | {
        "counts": reference.encode(np.asfortranarray(mask))["counts"].decode()
    }


def test_run_lengths_have_the_extent_that_pycocotools_gives():
    random = np.random.default_rng(0)
    for density in np.repeat([0, 0.002, 0.05, 0.9, 1], 20):
        height, width = random.integers(1, 50, 2)
        mask = (random.random((height, width)) < density).astype(np.uint8)
        left, top, across, down = reference.toBbox(packed(mask))
        counts = np.diff(np.flatnonzero(np.diff(mask.ravel("F"), prepend=0, append=2)), prepend=0).tolist()
        for stored in (packed(mask), {"size": [height, width], "counts": counts}):
            assert RunLengths(stored).extent() * ((width, height) * 2) == pytest.approx(
                [left, top, left + across, top + down]
            )


@pytest.mark.parametrize(
    "stored", [{}, {"counts": [], "size": [0, 0]}, {"counts": [1, 2], "size": [9, 9]}, {"counts": "é~", "size": 3}]
)
def test_a_placeholder_for_a_mask_says_nothing(stored):
    assert RunLengths(stored).extent() is None


@pytest.mark.parametrize("export", ["blenderproc", "unity-solo"])
def test_real_exports_boxes_lie_on_their_masks(public_data, export):
    sample = api.load_dataset(public_data / "exports" / export).samples[0]
    size = (sample.facts.width, sample.facts.height) * 2
    assert np.abs((sample.extents - corners(sample.boxes_as_written)) * size).max() <= 1.01


def coco(relabel=list, remask=list):
    exporters.coco(Path("release"), {name: (pixels, relabel(boxes)) for name, (pixels, boxes) in DRAWN.items()})
    document = json.loads((file := Path("release/annotations/instances_default.json")).read_text())
    masks = [packed(mask_of(box)) for _, boxes in DRAWN.values() for box in remask(boxes)]
    for annotation, mask in zip(document["annotations"], masks, strict=True):
        annotation["segmentation"] = mask
    put(file, json.dumps(document))


def nudged(boxes):
    """Too little for a witness to call it a fault."""
    return [(label, left + 4, top, right + 4, bottom) for label, left, top, right, bottom in boxes]


def test_boxes_beside_their_masks_are_moved_onto_them(real, params):
    coco(relabel=nudged)
    result = api.audit("release", real, params, repair="out")
    assert [(each.kind, each.correction.name) for each in result.faults] == [("off_mask", "fit_to_mask")]
    assert [toy.pixel_boxes(each) for each in api.load_dataset("out").samples] == [sorted(b) for _, b in DRAWN.values()]


@pytest.mark.parametrize(
    "remask",
    [
        toy.flipped,
        lambda boxes: [(c, x1, y1, x2 - 10 * (x1 < 12), y2) for c, x1, y1, x2, y2 in boxes],
        lambda boxes: [("car", 0, 0, 0, 0)] * len(boxes),
    ],
    ids=["the masks are off", "some objects are partly hidden", "all masks are empty"],
)
def test_right_boxes_are_not_moved_onto_their_masks(real, params, remask):
    coco(remask=remask)
    assert api.audit("release", real, params).faults == []


@pytest.mark.parametrize("format", ["coco", "replicator"])
def test_a_box_whose_object_the_export_calls_hidden_is_found(real, params, format):
    hidden = [boxes for _, boxes in list(DRAWN.values())[:3]]
    if format == "coco":
        coco(remask=lambda boxes: [("car", 0, 0, 0, 0)] * len(boxes) if boxes in hidden else boxes)
    else:
        exporters.replicator(Path("release"), DRAWN)
    for number, file in enumerate(sorted(Path("release").glob("bounding_box_2d_tight_0*.npy"))):
        rows = np.load(file)
        np.save(
            file, append_fields(rows, "occlusionRatio", np.full(len(rows), 1 if number < 3 else 0.9), usemask=False)
        )
    [fault] = api.audit("release", real, params).faults
    assert (fault.kind, sorted(fault.files)) == (
        "hidden",
        [each.file for each in api.load_dataset("release").samples[:3]],
    )
