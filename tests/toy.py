"""Tiny datasets that a detector learns in seconds: coloured blocks on smooth backgrounds."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

WIDTH, HEIGHT = 96, 64
COLOURS = {"car": (235, 30, 30), "bus": (30, 60, 240)}
# timm's pretrained miniature sees these scenes in a tenth of the time. Photographs need the manual's network.
BACKBONE, RESNET = "timm/test_resnet.r160_in1k", "timm/resnet18.a1_in1k"
ON_RESNET = f"model.backbone={RESNET}"
QUICK = [
    f"model.backbone={BACKBONE}",
    f"measures.network={BACKBONE}",
    "model.imgsz=96",
    "model.precision=fp32",  # on every processor alike
    "measures.image_size=24",
    "train.steps=80",
    "train.views=2",
    "gate.trial_steps=80",
    "augment.size=96",
]


def background(random):
    coarse = random.uniform(60, 190, (4, 6, 1)) + random.uniform(-15, 15, (4, 6, 3))
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def scene(random, classes=("car",), grain=0):
    """Pixels, and boxes as (class, left, top, right, bottom) in whole pixels."""
    pixels, boxes = background(random), []
    for half in random.permutation(2)[: random.integers(1, 3)]:
        width, height = random.integers(18, 28, 2).tolist()
        left, top = (
            int(half * 48 + random.integers(2, 46 - width)),
            int(random.integers(2, HEIGHT - height - 2)),
        )
        label = classes[random.integers(len(classes))]
        pixels[top : top + height, left : left + width] = COLOURS[label]
        boxes.append((label, left, top, left + width, top + height))
    return (pixels + random.normal(0, grain, pixels.shape)).clip(0, 255).astype(np.uint8), boxes


def scenes(count, seed, prefix="f", **options):
    random = np.random.default_rng(seed)
    return {f"{prefix}{seed}_{index:03d}": scene(random, **options) for index in range(count)}


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo_rows(boxes, classes=("car",)):
    return "".join(
        f"{classes.index(label)} {(x1 + x2) / 2 / WIDTH:.8f} {(y1 + y2) / 2 / HEIGHT:.8f} "
        f"{(x2 - x1) / WIDTH:.8f} {(y2 - y1) / HEIGHT:.8f}\n"
        for label, x1, y1, x2, y2 in boxes
    )


def write_yolo(root, drawn, classes=("car",), relabel=lambda boxes: boxes):
    for name, (pixels, boxes) in drawn.items():
        put(root / "images" / f"{name}.png", pixels)
        put(root / "labels" / f"{name}.txt", yolo_rows(relabel(boxes), classes))
    put(root / "classes.txt", "\n".join(classes))
    return root


def write_real(root, classes=("car",), counts=(16, 40, 20)):
    for seed, (split, count) in enumerate(zip(("train", "val", "test"), counts, strict=True)):
        write_yolo(root / split, scenes(count, 100 + seed, classes=classes, grain=4), classes)
    return root


def shifted(boxes):
    """By half their size, toward the middle so that they stay in the image."""
    moved = []
    for label, x1, y1, x2, y2 in boxes:
        dx, dy = (x2 - x1) / 2 * (1 if x1 < 48 else -1), (y2 - y1) / 2 * (1 if y1 + y2 < HEIGHT else -1)
        moved.append((label, x1 + dx, y1 + dy, x2 + dx, y2 + dy))
    return moved


def flipped(boxes):
    return [(label, x1, HEIGHT - y2, x2, HEIGHT - y1) for label, x1, y1, x2, y2 in boxes]


def pixel_boxes(sample):
    return sorted((box.label, *(np.array(box.xyxyn) * ((WIDTH, HEIGHT) * 2)).round(3)) for box in sample.objects)


def snapshot(root):
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): hashlib.md5(path.read_bytes()).hexdigest() for path in files}


def codes(findings, severity=None):
    return {finding.code for finding in findings if severity in (None, finding.severity)}
