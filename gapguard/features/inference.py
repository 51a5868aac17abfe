"""Making a frozen network fast, without letting bf16 move its features more than it must."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import nn

_PROBE_PX, _ROUNDING = 64, 1e-4


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Each into the convolution before it. Not by tracing, which diverts the networks of all other threads."""
    folded = deepcopy(network.eval())
    for parent in list(folded.modules()):
        for (name, layer), (next_name, following) in pairwise(list(parent.named_children())):
            if type(layer) is not nn.Conv2d or type(following) is not nn.BatchNorm2d:
                continue
            if layer.out_channels == following.num_features:
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(layer, following))
                setattr(parent, next_name, nn.Identity())
    # Layers may run in another order than they were declared in.
    probe = torch.rand(1, 3, _PROBE_PX, _PROBE_PX, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        outputs = zip(folded(probe), network(probe), strict=True)
    return folded if all((ours - theirs).norm() <= _ROUNDING * theirs.norm() for ours, theirs in outputs) else network


def for_inference(network: Any, device: torch.device, dtype: torch.dtype) -> nn.Module:
    network = network.eval().requires_grad_(False)
    if device.type == "cpu" and dtype == torch.bfloat16:
        for parent in list(network.modules()):
            for name, layer in parent.named_children():
                if type(layer) is nn.Conv2d and layer.bias is not None:
                    setattr(parent, name, _ExactBias(layer))
                elif repr(layer) == repr(nn.MaxPool2d(3, 2, 1)):
                    setattr(parent, name, _HalvingMaximum())
    return network.to(device, dtype, memory_format=torch.channels_last)


class _ExactBias(nn.Module):
    """A convolution whose bias stays in fp32.

    Rounded to bf16, it shifts every image's features alike, which moves the change in BCE by up to a tenth.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        bias, layer.bias = layer.bias.data.float(), None
        self.layer, self._statistics = layer, (-bias, torch.ones_like(bias))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        # Unlike a plain sum, it has a fast kernel for two precisions.
        return nn.functional.batch_norm(self.layer(maps), *self._statistics, eps=1e-12)


class _HalvingMaximum(nn.Module):
    """A ResNet's 3 × 3 pooling at stride 2. torch's own also works out indices, which take most of its time."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        for _ in range(2):
            maps, between = maps[:, :, ::2].clone(), maps[:, :, 1::2]
            maps[:, :, : between.shape[2]].clamp_(min=between)
            maps[:, :, 1:].clamp_(min=between[:, :, : maps.shape[2] - 1])
            maps = maps.transpose(2, 3)
        return maps


class Normalise(nn.Module):
    """Takes pixels in [0, 1] to the range that a model was trained on, and only then rounds to its precision."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self._mean, self._std = list(config["mean"]), list(config["std"])
        self.register_buffer("like", torch.zeros(1))

    def as_convolution(self) -> nn.Module:
        layer = nn.utils.skip_init(nn.Conv2d, 3, 3, 1, groups=3)
        mean, std = torch.tensor(self._mean), torch.tensor(self._std)
        layer.load_state_dict({"weight": 1 / std.view(3, 1, 1, 1), "bias": -mean / std})
        return layer

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # Along whole rows: broadcasting over three channels-last values cannot use vector instructions.
        count, _, height, width = pixels.shape
        rows = pixels.permute(0, 2, 3, 1).reshape(count, height, width * 3)
        rows = (rows - pixels.new_tensor(self._mean).repeat(width)).div_(pixels.new_tensor(self._std).repeat(width))
        return rows.to(self.get_buffer("like").dtype).view(count, height, width, 3).permute(0, 3, 1, 2)
