"""Making a frozen network fast, without letting bf16 move its features more than it must."""

from typing import Any

import torch
from torch import nn

from gapguard.features.runtime import has_onednn


def fold_batch_norms(network: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse
    from torch.fx.proxy import TraceError

    try:
        return fuse(network.eval())
    except TraceError:  # a network that branches on its input runs as it is
        return network


def for_inference(network: Any, device: torch.device, dtype: torch.dtype) -> nn.Module:
    network = network.eval().requires_grad_(False)
    if device.type == "cpu" and dtype == torch.bfloat16 and has_onednn() and _can_pack():
        for parent in list(network.modules()):
            for name, layer in parent.named_children():
                if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
                    setattr(parent, name, _PackedConvolution(layer))
                elif repr(layer) == repr(nn.MaxPool2d(3, 2, 1)):
                    setattr(parent, name, _HalvingMaximum())
    return network.to(device, dtype, memory_format=torch.channels_last)


def _can_pack() -> bool:
    """The operators are private to torch, so they are tried before they are relied on."""
    try:
        layer = nn.utils.skip_init(nn.Conv2d, 1, 1, 1)  # which draws no random numbers
        _PackedConvolution(layer)(torch.zeros(2, 1, 2, 2, dtype=torch.bfloat16))
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    except (AttributeError, RuntimeError, TypeError):
        return False


class _PackedConvolution(nn.Module):
    """oneDNN's bf16 convolution, with its weights laid out once and not on every call.

    The bias stays in fp32: rounded, it shifts every image's features alike, which moves the change in BCE by a tenth.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self._geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self._weight = layer.weight.data.to(torch.bfloat16, memory_format=torch.channels_last)
        self._bias = None if layer.bias is None else layer.bias.data.float()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if not self._weight.is_mkldnn:
            self._weight = torch.ops.mkldnn._reorder_convolution_weight(self._weight, *self._geometry, maps.shape)
        return torch.ops.mkldnn._convolution_pointwise(maps, self._weight, self._bias, *self._geometry, "none", [], "")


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
