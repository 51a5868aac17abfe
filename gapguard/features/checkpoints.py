"""Ultralytics checkpoints, cut in two: a backbone, and the neck and head that read it."""

from copy import deepcopy
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from gapguard.errors import UsageError
from gapguard.features import yolo
from gapguard.features.weights import Weights

_GREY = (0.299, 0.587, 0.114)
_PROBE_PX = 64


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
    first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    if first.in_channels == 1:  # it then sees the grey of a colour image
        first.weight, first.in_channels = nn.Parameter(first.weight * torch.tensor(_GREY).view(1, 3, 1, 1)), 3
        model.yaml |= {key: 3 for key in ("ch", "channels") if key in model.yaml}
    if first.in_channels != 3:
        raise UsageError(f"{weights.name} takes {first.in_channels} channels. Name a checkpoint for colour or grey.")
    return model


def backbone_depth(model: Any) -> int:
    return len(model.yaml["backbone"])


@cache
@torch.no_grad()
def taps_of(weights: Weights) -> list[int]:
    """The layers that give feature maps: one at stride 8, one at 16, any other that the neck reads, and the last."""
    model = load_checkpoint(weights)
    depth, outputs = backbone_depth(model), dict[int, Any]()
    read = {index for layer in model.model[depth:] for index in _inputs_of(layer) if index < depth - 1}
    run_layers(model.model[:depth], torch.zeros(1, 3, _PROBE_PX, _PROBE_PX), outputs)
    maps = {index: each for index, each in outputs.items() if isinstance(each, torch.Tensor)}
    by_stride = {_PROBE_PX // maps[index].shape[-1]: index for index in (*maps, *sorted(read))}
    if not by_stride.keys() >= {8, 16}:
        raise UsageError(f"{weights.name} has no feature maps at strides 8 and 16. Name another checkpoint.")
    return [*dict.fromkeys([by_stride[8], by_stride[16], *sorted(read)]), depth - 1]


def _inputs_of(layer: Any) -> list[int]:
    """A negative index counts back from the layer."""
    return [index if index >= 0 else layer.i + index for index in (layer.f if isinstance(layer.f, list) else [layer.f])]


def run_layers(layers: Any, value: Any, outputs: dict[int, Any]) -> Any:
    for layer in layers:
        inputs = [value if index == layer.i - 1 else outputs[index] for index in _inputs_of(layer)]
        value = outputs[layer.i] = layer(inputs if isinstance(layer.f, list) else inputs[0])
    return value


class CheckpointBackbone(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model = deepcopy(load_checkpoint(weights)).fuse(verbose=False)
        self.taps = taps_of(weights)
        self.layers = model.model[: backbone_depth(model)]

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        outputs: dict[int, Any] = {}
        run_layers(self.layers, pixels, outputs)
        return [outputs[index] for index in self.taps]
