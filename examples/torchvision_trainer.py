"""A trainer for gapguard's `command` engine that is not Ultralytics: torchvision's FCOS on a ResNet-18.

    train:
      engine: command
      command: ["{python}", examples/torchvision_trainer.py, "{data}", "{images}", "{predictions}",
                --steps, "{steps}", --batch, "{batch}", --imgsz, "{imgsz}", --seed, "{seed}", --export, "{export}"]

It does not import gapguard.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from ruamel.yaml import YAML
from safetensors.torch import load_file
from torchvision.io import decode_image
from torchvision.models import resnet18
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.fcos import FCOS, FCOSHead
from torchvision.ops import FrozenBatchNorm2d, box_convert

WIDTH = 64


def build(classes: int, imgsz: int) -> FCOS:
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    body.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    levels = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = BackboneWithFPN(body.requires_grad_(False), levels, [128, 256, 512], WIDTH)
    anchors = AnchorGenerator(((8,), (16,), (32,), (64,)), ((1.0,),) * 4)
    head = FCOSHead(WIDTH, 1, classes, num_convs=2)
    return FCOS(backbone, classes, imgsz, imgsz, anchor_generator=anchors, head=head, score_thresh=0.05, nms_thresh=0.4)


def example(file: Path) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    image = decode_image(file, "RGB") / 255
    text = (file.parent.with_name("labels") / f"{file.stem}.txt").read_text()
    rows = torch.tensor([float(word) for word in text.split()]).view(-1, 5)
    if random.random() < 0.5:
        image, rows[:, 1] = image.flip(2), 1 - rows[:, 1]
    boxes = box_convert(rows[:, 1:], "cxcywh", "xyxy") * torch.tensor(image.shape[:0:-1]).repeat(2)
    whole = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
    return image, {"boxes": boxes[whole], "labels": rows[whole, 0].long()}


def shuffled_forever(files: list[Path]) -> Iterator[Path]:
    while True:
        yield from random.sample(files, len(files))


def train(model: FCOS, files: list[Path], steps: int, batch: int) -> None:
    optimiser = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 2e-3)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 20, 1 - step / steps))
    stream = shuffled_forever(files)
    for step in range(steps):
        images, targets = zip(*(example(next(stream)) for _ in range(batch)), strict=True)
        loss = sum(model.train()(list(images), list(targets)).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        print(f"step {step + 1} of {steps}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def predict(model: FCOS, file: Path) -> list[dict[str, object]]:
    [found] = model.eval()([decode_image(file, "RGB") / 255])
    columns = box_convert(found["boxes"], "xyxy", "xywh").tolist(), found["labels"].tolist(), found["scores"].tolist()
    return [
        {"image_id": int(file.stem), "category_id": label, "bbox": bbox, "score": score}
        for bbox, label, score in zip(*columns, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train FCOS on a YOLO dataset, and predict as COCO results JSON.")
    for name in ("data", "images", "predictions", "--export"):
        parser.add_argument(name, type=Path)
    for name, default in (("--steps", 500), ("--batch", 8), ("--imgsz", 192), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    random.seed(options.seed)
    torch.manual_seed(options.seed)

    data = YAML(typ="safe").load(options.data)
    model = build(len(data["names"]), options.imgsz)
    train(model, sorted((options.data.parent / data["train"]).iterdir()), options.steps, options.batch)
    results = [result for file in sorted(options.images.iterdir()) for result in predict(model, file)]
    (options.predictions / "results.json").write_text(json.dumps(results))
    if options.export:
        torch.save(model.state_dict(), options.export)


if __name__ == "__main__":
    main()
