"""The YOLOv8 neck and head that two engines train."""

import io
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torchvision.ops import box_convert

from gapguard.cache import Arrays
from gapguard.errors import ExportError, UsageError
from gapguard.features import yolo
from gapguard.features.backbone import timm_backbone
from gapguard.features.checkpoints import backbone_depth, load_checkpoint, run_layers, taps_of
from gapguard.features.runtime import seeded
from gapguard.features.views import View
from gapguard.files import write_file
from gapguard.training.engines.base import Detector
from gapguard.training.engines.heads import HeadDetector, HeadEngine
from gapguard.training.recipe import Recipe

_NMS_IOU = 0.7  # Ultralytics' default, which an exported detector gets


def _yolov8_on(channels: Sequence[int]) -> dict[str, Any]:
    """YOLOv8n's neck and head. Layers 0 to 3 only give the parser a timm backbone's shapes."""
    p3, p4, p5 = channels
    upsample = [-1, 1, "nn.Upsample", [None, 2, "nearest"]]
    return {
        "nc": 1,
        "backbone": [
            [-1, 1, "Conv", [8, 1, 2]],
            [0, 1, "Conv", [p3, 1, 4]],
            [0, 1, "Conv", [p4, 1, 8]],
            [0, 1, "Conv", [p5, 1, 16]],
        ],
        "head": [
            upsample,
            [[-1, 2], 1, "Concat", [1]],
            [-1, 1, "C2f", [128]],  # 6
            deepcopy(upsample),
            [[-1, 1], 1, "Concat", [1]],
            [-1, 1, "C2f", [64]],  # 9
            [-1, 1, "Conv", [64, 3, 2]],
            [[-1, 6], 1, "Concat", [1]],
            [-1, 1, "C2f", [128]],  # 12
            [-1, 1, "Conv", [128, 3, 2]],
            [[-1, 3], 1, "Concat", [1]],
            [-1, 1, "C2f", [256]],  # 15
            [[9, 12, 15], 1, "Detect", ["nc"]],
        ],
    }


class Head(nn.Module):
    """A model's neck and head, fed with the backbone's feature maps."""

    def __init__(self, model: Any, taps: Sequence[int]) -> None:
        super().__init__()
        self.taps = taps
        self.layers = model.model[backbone_depth(model) :]

    def forward(self, maps: Sequence[torch.Tensor]) -> Any:
        return run_layers(self.layers, maps[-1], dict(zip(self.taps, maps, strict=True)))


class YoloEngine(HeadEngine):
    """Its weights are those of the neck and head or, if the backbone learns too, of the whole model."""

    def fit(self, recipe: Recipe, seed: int) -> Detector:
        model = self.model(seed, self.weights(recipe, seed), not self.params.freeze)
        return _YoloDetector(self, model, _NMS_IOU, View.letterboxed if self.as_deployed else View.whole)

    def require_export(self, path: Path) -> None:
        if path.suffix != ".pt":
            raise UsageError(f"Ultralytics loads only checkpoints that end in .pt, and {path} does not. Rename it.")

    def head(self, model: Any) -> Head:
        weights = self.backbone.weights
        return Head(model, taps_of(weights) if weights.kind == "ultralytics" else (1, 2, 3))

    def model(self, seed: int, state: Arrays | None, with_backbone: bool = False) -> Any:
        """A checkpoint lends its own neck and head, as it does to the stock trainer."""
        weights, channels = self.backbone.weights, self.backbone.channels
        checkpoint = load_checkpoint(weights) if weights.kind == "ultralytics" else None
        config = deepcopy(checkpoint.yaml) if checkpoint else _yolov8_on(channels)
        config["end2end"], config["head"][-1][2] = False, "Detect"  # one kind of head, so one loss and one NMS
        with seeded(seed), yolo.quiet():
            model = yolo.DetectionModel(config, nc=len(self.classes), verbose=False)
            model.names = dict(enumerate(self.classes))
            if checkpoint:
                model.load(checkpoint, verbose=False)
            elif with_backbone:
                _insert_backbone(model, timm_backbone(weights, fused=False))
        model.args = yolo.get_cfg()
        self.restored(self.head(model) if self.params.freeze else model, state)
        return model.to(self.backbone.device)


def _insert_backbone(model: Any, backbone: nn.Module) -> None:
    """Swap the stand-in layers after construction, which would reset every BatchNorm's epsilon."""
    for position, layer in enumerate([backbone, *map(yolo.Index, range(3))]):
        for attribute in ("i", "f", "type", "np"):
            setattr(layer, attribute, getattr(model.model[position], attribute))
        model.model[position] = layer


class _YoloDetector(HeadDetector):
    engine: YoloEngine

    def candidates(self, views: Sequence[View]) -> tuple[torch.Tensor, torch.Tensor]:
        if self.engine.params.freeze:
            outputs, _ = self.engine.head(self.network)([level.float() for level in self.engine.maps.batch(views)])
        else:
            pixels = torch.from_numpy(np.stack([view.render(view.sample.pixels()) for view in views]))
            outputs, _ = self.network(pixels.to(self.engine.backbone.device).permute(0, 3, 1, 2) / 255)
        return box_convert(outputs[:, :4].transpose(1, 2), "cxcywh", "xyxy"), outputs[:, 4:].transpose(1, 2)

    def export(self, path: Path) -> None:
        """A checkpoint as Ultralytics saves them, made of its layers and torch's alone."""
        model, weights = deepcopy(self.network).cpu().eval(), self.engine.backbone.weights
        if weights.kind == "timm":
            layers: Any = timm_backbone(weights, fused=False) if self.engine.params.freeze else model.model[0]
            normalise, *rest = layers
            try:
                traced = torch.fx.symbolic_trace(nn.Sequential(normalise.as_convolution(), *rest).eval())
            except torch.fx.proxy.TraceError:
                raise ExportError(f"{weights.name} cannot be saved without timm's code. Choose a ResNet.") from None
            _insert_backbone(model, nn.Sequential(traced))
        model.args = {"task": "detect", "imgsz": self.engine.backbone.identity.imgsz}
        torch.save({"model": model.half(), "train_args": model.args, "epoch": -1}, content := io.BytesIO())
        write_file(path, content.getvalue())
