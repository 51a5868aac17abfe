"""The image classifier behind FID, KID and the Inception Score: pytorch-fid's Inception, or a timm model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from unittest.mock import patch

import numpy as np
import safetensors.torch
import torch
from torch import nn

from gapguard.cache import Cache
from gapguard.data.dataset import Sample
from gapguard.errors import UsageError
from gapguard.features import inference, runtime
from gapguard.features.weights import TORCHVISION_INCEPTION, Weights
from gapguard.progress import in_threads, track
from gapguard.results import digest

Output = Literal["features", "logits"]

_STOCK_INCEPTION_SHA256 = "6726825d"  # as in the file's name
_BATCH = 8


class Classifier:
    """Always in fp32, so that its figures can stand beside published ones."""

    def __init__(self, weights: Weights, device: torch.device, cache: Cache) -> None:
        self.weights = weights
        self._device = device
        self._cache = cache

    @property
    def label(self) -> str:
        """Goes into the names of its measures, so that no other network's figure passes for Inception's."""
        if self.weights.name == TORCHVISION_INCEPTION:
            return "inception_torchvision"
        if self.weights.kind == "timm":
            return self.weights.name.split("/")[1].split(".")[0]
        stock = self.weights.sha256.startswith(_STOCK_INCEPTION_SHA256)
        return "inception" if stock else f"inception_{self.weights.sha256[:8]}"

    def outputs(self, samples: Sequence[Sample], output: Output) -> np.ndarray:
        rows = {sample.md5: self._cache.get(self._key(sample, output)) or {} for sample in samples}
        missing = list({sample.md5: sample for sample in samples if not rows[sample.md5]}.values())
        if missing:
            side = self._network[0]
            images = in_threads(lambda sample: _resized(sample.pixels(), side), missing)
            for start in track(range(0, len(missing), _BATCH), f"Running {self.label}"):
                batch = missing[start : start + _BATCH]
                for name, values in self._run([next(images) for _ in batch], output).items():
                    for sample, row in zip(batch, values, strict=False):
                        self._cache.put(self._key(sample, name), {"row": row})
                        if name == output:
                            rows[sample.md5] = {"row": row}
        return np.stack([rows[sample.md5]["row"] for sample in samples])

    def _key(self, sample: Sample, output: Output) -> str:
        return digest("classifier", self.weights.sha256, output, sample.md5)

    @torch.no_grad()
    def _run(self, images: list[torch.Tensor], output: Output) -> dict[Output, np.ndarray]:
        """Features alone need only the first layers; logits bring the features along."""
        _, early, late = self._network
        batch = torch.cat(images if len(images) > 1 else images * 2)  # a lone image takes other kernels
        maps = early(batch.to(self._device, memory_format=torch.channels_last))
        results: dict[Output, np.ndarray] = {"features": maps.mean(dim=(2, 3)).cpu().numpy()}
        if output == "logits":
            results["logits"] = late(maps).cpu().numpy()
        return results

    @cached_property
    def _network(self) -> tuple[int, nn.Module, nn.Module]:
        is_inception = self.weights.kind == "inception" or self.weights.name == TORCHVISION_INCEPTION
        side, *parts = (_inception if is_inception else _resnet)(self.weights)
        early, late = (inference.for_inference(part, self._device, torch.float32) for part in parts)
        return side, early, late


def _resized(pixels: np.ndarray, side: int) -> torch.Tensor:
    image = torch.tensor(pixels)[None].permute(0, 3, 1, 2).float()
    return nn.functional.interpolate(image, (side, side), mode="bilinear").div_(255)  # as pytorch-fid does


def _load_inception(weights: Weights) -> Any:
    from pytorch_fid import inception

    if weights.kind == "timm":  # torchvision's weights, under torchvision's names
        network = inception._inception_v3(weights=None, aux_logits=False)
        state = safetensors.torch.load_file(weights.path)
        network.load_state_dict({name: each for name, each in state.items() if not name.startswith("AuxLogits")})
        return network
    try:
        state = torch.load(weights.path, map_location="cpu", weights_only=True)
        # Its builder downloads the weights itself, with no timeout.
        with patch.object(inception, "load_state_dict_from_url", return_value=state):
            return inception.fid_inception_v3()
    except Exception as error:  # unpickling a wrong file can raise anything
        raise UsageError(
            f"{weights.path} does not hold pytorch-fid's Inception weights ({type(error).__name__}). Replace it."
        ) from None


def _inception(weights: Weights) -> tuple[int, nn.Module, nn.Module]:
    network = _load_inception(weights)
    names, layers = zip(*network.named_children(), strict=True)
    cut = names.index("maxpool2") + 1
    to_signed = inference.Normalise({"mean": [0.5] * 3, "std": [0.5] * 3})
    early = nn.Sequential(to_signed, inference.fold_batch_norms(nn.Sequential(*layers[:cut])))
    return 299, early, nn.Sequential(*layers[cut : names.index("avgpool") + 1], nn.Flatten(), network.fc)


def _resnet(weights: Weights) -> tuple[int, nn.Module, nn.Module]:
    """Its features are taken at stride 8, where Inception's second pooling layer is."""
    network = runtime.load_timm(weights)
    if type(network).__name__ != "ResNet":
        raise UsageError(
            f"measures.network: {weights.name} is not a ResNet. Name one, 'inception' or {TORCHVISION_INCEPTION}."
        )
    names, layers = zip(*network.named_children(), strict=True)
    cut = names.index("layer2") + 1
    early = inference.fold_batch_norms(nn.Sequential(*layers[:cut]))
    return 224, nn.Sequential(inference.Normalise(network.pretrained_cfg), early), nn.Sequential(*layers[cut:])
