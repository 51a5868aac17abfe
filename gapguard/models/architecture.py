"""Ultralytics detection models, cut in two: a frozen backbone, and the neck and head that learn."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from gapguard.cache import Arrays
from gapguard.errors import UsageError
from gapguard.models import yolo
from gapguard.models.runtime import GENERATOR_LOCK
from gapguard.models.weights import Weights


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


@cache
def load_checkpoint(weights: Weights) -> Any:
    try:
        # Left to itself, it drops apostrophes from the path, and loads or downloads another file than was hashed.
        with patch.object(yolo.downloads, "attempt_download_asset", lambda file: file):
            checkpoint, _ = yolo.torch_safe_load(str(weights.path), safe_only=True)
        model = (checkpoint.get("ema") or checkpoint["model"]).float().eval()
        head = model.yaml["head"][-1][2]
    except Exception as error:  # unpickling a wrong file can raise anything
        raise UsageError(
            f"{weights.name} is not an Ultralytics checkpoint that loads without running code "
            f"({type(error).__name__}). Download it or save it again."
        ) from None
    if head not in ("Detect", "v10Detect") or int(model.stride.max()) != 32 or model.is_fused():
        raise UsageError(f"{weights.name} must be an unfused detection checkpoint with a largest stride of 32.")
    return model


def new_model(weights: Weights, classes: Sequence[str], channels: Sequence[int], seed: int) -> Any:
    """A detector to train. A checkpoint lends its own neck and head, as it does to the stock trainer."""
    checkpoint = load_checkpoint(weights) if weights.kind == "ultralytics" else None
    config = deepcopy(checkpoint.yaml) if checkpoint else _yolov8_on(channels)
    config["end2end"], config["head"][-1][2] = False, "Detect"  # one kind of head, so one loss and one NMS
    with GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = yolo.DetectionModel(config, nc=len(classes), verbose=False)
        model.names = dict(enumerate(classes))
        if checkpoint:
            model.load(checkpoint, verbose=False)
    model.args = yolo.get_cfg()
    return model


def insert_timm_backbone(model: Any, backbone: nn.Module) -> None:
    """Swap the stand-in layers after construction, which would reset every BatchNorm's epsilon."""
    for position, layer in enumerate([backbone, *map(yolo.Index, range(3))]):
        for attribute in ("i", "f", "type", "np"):
            setattr(layer, attribute, getattr(model.model[position], attribute))
        model.model[position] = layer


def backbone_depth(model: Any) -> int:
    return len(model.yaml["backbone"])


def _taps(model: Any) -> list[int]:
    """The backbone layers whose output the neck reads; the last layer is always one."""
    depth = backbone_depth(model)
    sources = (layer.f if isinstance(layer.f, list) else [layer.f] for layer in model.model[depth:])
    return sorted({index for indices in sources for index in indices if 0 <= index < depth} | {depth - 1})


def _run(layers: Any, value: Any, outputs: dict[int, Any]) -> Any:
    for layer in layers:
        outputs[-1] = value
        value = layer([outputs[index] for index in layer.f] if isinstance(layer.f, list) else outputs[layer.f])
        outputs[layer.i] = value
    return value


class CheckpointBackbone(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model = deepcopy(load_checkpoint(weights)).fuse(verbose=False)
        self.taps = _taps(model)
        self.layers = model.model[: backbone_depth(model)]

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        outputs: dict[int, Any] = {}
        _run(self.layers, pixels, outputs)
        return [outputs[index] for index in self.taps]


class Head(nn.Module):
    """A model's neck and head, fed with the backbone's feature maps."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.taps = _taps(model)
        self.layers = model.model[backbone_depth(model) :]

    def load_arrays(self, state: Arrays) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})

    def forward(self, maps: Sequence[torch.Tensor]) -> Any:
        return _run(self.layers, maps[-1], dict(zip(self.taps, maps, strict=True)))
