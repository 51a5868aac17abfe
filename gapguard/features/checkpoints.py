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


def backbone_depth(model: Any) -> int:
    return len(model.yaml["backbone"])


def taps(model: Any) -> list[int]:
    """The backbone layers whose output the neck reads; the last layer is always one."""
    depth = backbone_depth(model)
    sources = (layer.f if isinstance(layer.f, list) else [layer.f] for layer in model.model[depth:])
    return sorted({index for indices in sources for index in indices if 0 <= index < depth} | {depth - 1})


def run_layers(layers: Any, value: Any, outputs: dict[int, Any]) -> Any:
    for layer in layers:
        outputs[-1] = value
        value = layer([outputs[index] for index in layer.f] if isinstance(layer.f, list) else outputs[layer.f])
        outputs[layer.i] = value
    return value


class CheckpointBackbone(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model = deepcopy(load_checkpoint(weights)).fuse(verbose=False)
        self.taps = taps(model)
        self.layers = model.model[: backbone_depth(model)]

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        outputs: dict[int, Any] = {}
        run_layers(self.layers, pixels, outputs)
        return [outputs[index] for index in self.taps]
