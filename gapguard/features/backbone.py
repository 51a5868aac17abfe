"""The frozen backbone: what it is, and pixels in, feature maps out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from gapguard.cache import Cache
from gapguard.errors import UsageError
from gapguard.features import inference, runtime
from gapguard.features.weights import Weights, backbone_weights
from gapguard.params import ModelParams
from gapguard.results import digest

STRIDE = 32
PIXELS_A_BATCH = 16 * 160 * 160
_STRIDES = (8, 16, STRIDE)


@dataclass(frozen=True)
class ModelIdentity:
    """Results that differ in any of these are never compared."""

    backbone: str
    sha256: str
    imgsz: int
    precision: runtime.Precision


class Backbone:
    """Loads its network on first use, so that cached features cost no model."""

    def __init__(self, params: ModelParams, cache: Cache) -> None:
        self.cache = cache
        self.imgsz = params.input_side
        self.zoom = params.imgsz / self.imgsz  # how many windows span a frame
        self.weights = backbone_weights(params.backbone, params.sha256)
        self.device = runtime.choose_device(params.device)
        precision = runtime.choose_precision(params.precision, self.device)
        self.dtype = runtime.DTYPES[precision]
        self.identity = ModelIdentity(self.weights.name, self.weights.sha256, params.imgsz, precision)
        self.pinned_params = params.model_copy(
            update={"backbone": self.weights.name, "sha256": self.weights.sha256, "precision": precision}
        )
        self._key = digest(self.weights.sha256, params.imgsz, precision, self.imgsz)

    def key(self, *parts: Any) -> str:
        """A cache key for something computed by these weights at this size and precision."""
        return digest(self._key, *parts)

    @cached_property
    def _network(self) -> nn.Module:
        return self._load(_STRIDES)

    @cached_property
    def _first_layers(self) -> nn.Module:
        return self._load(_STRIDES[:2]) if self.weights.kind == "timm" else self._network

    def _load(self, strides: tuple[int, ...]) -> nn.Module:
        with runtime.GENERATOR_LOCK:
            if self.weights.kind == "timm":
                network = timm_backbone(self.weights, fused=True, wanted=strides)
            else:
                from gapguard.features.checkpoints import CheckpointBackbone

                unchanged = inference.Normalise({"mean": [0.0] * 3, "std": [1.0] * 3})
                network = nn.Sequential(unchanged, CheckpointBackbone(self.weights))
        return inference.for_inference(network, self.device, self.dtype)

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, coarsest: bool = True) -> list[torch.Tensor]:
        """Feature maps of a batch of 8-bit RGB images: at strides 8 and 16 first, and at 32 last.

        Between those lie any others that a checkpoint's neck reads. Leaving out the `coarsest` saves time.
        """
        # torch picks other kernels for a lone image, and features must not depend on an image's company.
        is_always_alone = 2 * pixels[0, :, :, 0].size > PIXELS_A_BATCH
        batch = torch.from_numpy(pixels if len(pixels) > 1 or is_always_alone else pixels.repeat(2, axis=0))
        batch = batch.to(self.device).permute(0, 3, 1, 2)  # already channels-last
        levels = (self._network if coarsest else self._first_layers)(batch.float().div_(255))
        return [level[: len(pixels)] for level in levels[: None if coarsest else 2]]

    @cached_property
    def levels(self) -> list[list[int]]:
        """The stride and the channels of each feature map."""

        def probe() -> dict[str, np.ndarray]:
            maps = self(np.zeros((1, 2 * STRIDE, 2 * STRIDE, 3), np.uint8))
            return {"levels": np.array([(2 * STRIDE // level.shape[2], level.shape[1]) for level in maps])}

        return self.cache.fetch(self.key("levels"), probe)["levels"].tolist()

    @property
    def channels(self) -> list[int]:
        return [channels for _, channels in self.levels]


class _Levels(nn.Module):
    def __init__(self, indices: list[int]) -> None:
        super().__init__()
        self.indices = indices

    def forward(self, maps: list[torch.Tensor]) -> list[torch.Tensor]:
        return [maps[index] for index in self.indices]


def timm_backbone(weights: Weights, fused: bool, wanted: tuple[int, ...] = _STRIDES) -> nn.Sequential:
    """From pixels in [0, 1] to the maps at strides 8, 16 and 32."""
    unfit = UsageError(
        f"model.backbone: {weights.name} has no feature maps at strides 8, 16 and 32 for any image size. "
        "Name a convolutional network, such as a ResNet."
    )
    try:
        network = runtime.load_timm(weights, features_only=True)
    except (RuntimeError, KeyError):
        raise unfit from None
    strides = network.feature_info.reduction()
    if not set(_STRIDES) <= set(strides) or network.pretrained_cfg.get("fixed_input_size"):
        raise unfit
    if wanted != _STRIDES:  # timm then drops the later layers
        network = runtime.load_timm(weights, features_only=True, out_indices=range(strides.index(wanted[-1]) + 1))
    return nn.Sequential(
        inference.Normalise(network.pretrained_cfg),
        inference.fold_batch_norms(network) if fused else network,
        _Levels([strides.index(stride) for stride in wanted]),
    )
