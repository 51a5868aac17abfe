"""The `light` engine: a heat map of object centres and a box at each cell, from a head of a few small layers."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gapguard.cache import Arrays
from gapguard.features.runtime import seeded, training_layout
from gapguard.features.views import View
from gapguard.training.engines.base import Detector
from gapguard.training.engines.heads import VIEWS_REMEMBERED, HeadDetector, HeadEngine
from gapguard.training.recipe import Draws, Recipe

_STRIDE = 8
_WIDTH = 48
_LEARNING_RATE = 6e-3
_CONTINUED_RATE = 3e-3
_SIGMAS_A_SIDE = 6
_MIN_SIGMA = _STRIDE  # with less, confidence stays under 0.5; with more, neighbours merge
_MIN_HEAT = 0.2  # cells with less learn no box
_GOOD_IOU = 0.75  # a cell whose box fits less well learns less confidence
_BOX_GAIN = 6.0
_PRIOR_LOGIT = -4.0  # nearly every cell is background
_NMS_IOU = 0.4


class LightHead(nn.Module):
    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        channels = *channels[:2], channels[-1]
        self.laterals = nn.ModuleList(nn.Linear(count, _WIDTH, bias=False) for count in channels)
        self.blends = nn.ModuleList(
            nn.Sequential(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(_WIDTH), nn.ReLU(True))
            for _ in channels[1:]
        )
        self.output = nn.Linear(_WIDTH, classes + 4)
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias.copy_(torch.tensor([_PRIOR_LOGIT] * classes + [0.0] * 4))

    def forward(self, maps: Sequence[torch.Tensor]) -> torch.Tensor:
        """Views × rows × columns × (a logit for each class, then the log distance to each side)."""
        # The maps are channels-last, so a 1 × 1 convolution is one matrix product.
        *finer, summed = (
            lateral(level.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            for lateral, level in zip(self.laterals, (*maps[:2], maps[-1]), strict=True)
        )
        for level, blend in zip(reversed(finer), self.blends, strict=True):
            summed = level + functional.interpolate(summed, level.shape[2:])
            summed = blend(summed.contiguous(memory_format=training_layout(summed.device)))
        return self.output(summed.permute(0, 2, 3, 1))

    def candidates(self, maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self(maps)
        heat, distances = outputs[..., :-4].sigmoid(), _distances(outputs[..., -4:])
        centres = torch.from_numpy(_centres(*outputs.shape[1:3])).to(outputs.device).view(*outputs.shape[1:3], 2)
        xyxy = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=3)
        # Each cell's box is the mean of its neighbours', weighted by their confidence, which steadies it.
        say = heat.amax(dim=3, keepdim=True) ** 2 + 1e-9
        votes = functional.avg_pool2d(torch.cat([xyxy * say, say], dim=3).permute(0, 3, 1, 2), 3, 1, 1)
        return (votes[:, :4] / votes[:, 4:]).flatten(2).transpose(1, 2), heat.flatten(1, 2)


@cache
def _centres(rows: int, columns: int) -> np.ndarray:
    """Each cell's x and y in pixels, row by row."""
    return ((np.mgrid[:rows, :columns][::-1].reshape(2, -1).T + 0.5) * _STRIDE).astype(np.float32)


def _distances(outputs: torch.Tensor) -> torch.Tensor:
    return outputs.clamp(max=6).exp() * _STRIDE


class _Targets(NamedTuple):
    heat: np.ndarray  # cells × classes
    cells: np.ndarray  # those that learn a box
    distances: np.ndarray  # from each of them to its object's four sides
    shares: np.ndarray  # of the box loss; an object's add up to its weight


@lru_cache(VIEWS_REMEMBERED)
def _targets(view: View, classes: tuple[str, ...]) -> _Targets:
    """A soft label lowers its object's peak, and its share of the box loss, by its weight."""
    centres = _centres(view.canvas[1] // _STRIDE, view.canvas[0] // _STRIDE)
    heat = np.zeros((len(centres), len(classes)), np.float32)
    nearest, shares = np.zeros((2, len(centres)), np.float32)
    distances = np.zeros((len(centres), 4), np.float32)
    for box, xyxyn in zip(*view.objects(), strict=True):
        if box.label not in classes:
            continue
        low, high = xyxyn.reshape(2, 2) * view.canvas
        sigma = np.maximum((high - low) / _SIGMAS_A_SIDE, _MIN_SIGMA)
        squares = (((centres - (low + high) / 2) / sigma) ** 2).sum(axis=1)
        bell = np.exp((squares.min() - squares) / 2)  # 1 at the nearest cell, wherever in it the centre lies
        np.maximum(heat[:, classes.index(box.label)], box.weight * bell, out=heat[:, classes.index(box.label)])
        own = (bell >= _MIN_HEAT) & (bell > nearest)
        nearest[own], shares[own] = bell[own], box.weight * bell[own] / bell[bell >= _MIN_HEAT].sum()
        distances[own] = np.hstack([centres[own] - low, high - centres[own]])
    cells = np.flatnonzero(nearest)
    return _Targets(heat, cells, distances[cells], shares[cells])


def _loss(outputs: torch.Tensor, targets: Sequence[_Targets]) -> torch.Tensor:
    """Quality focal loss on the heat, and GIoU on the boxes, for each object."""
    placed = [each._replace(cells=each.cells + row * len(each.heat)) for row, each in enumerate(targets)]
    heat, cells, wanted, shares = (
        torch.from_numpy(np.concatenate(parts)).to(outputs.device) for parts in zip(*placed, strict=True)
    )
    outputs = outputs.flatten(0, 2).float()
    logits, found = outputs[:, :-4], _distances(outputs[cells, -4:])
    sides = torch.stack([found, wanted, found.minimum(wanted), found.maximum(wanted)])
    ours, theirs, shared, hull = (sides[..., :2] + sides[..., 2:]).clamp(min=0).prod(dim=2)
    union = ours + theirs - shared
    giou = shared / union - (hull - union) / hull
    heat[cells] *= (shared / union / _GOOD_IOU).detach().clamp(max=1)[:, None]
    focus = (logits.sigmoid() - heat) ** 2 * (1 + heat)  # centres are few, so they count double
    focal = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none") * focus
    return (focal.sum() + _BOX_GAIN * (shares * (1 - giou)).sum()) / shares.sum().clamp(min=1)


class LightEngine(HeadEngine):
    default_steps = 600
    side_by_side = True

    def fit(self, recipe: Recipe, seed: int) -> Detector:
        return HeadDetector(self, self._head(seed, self.weights(recipe, seed)), _NMS_IOU)

    def train(self, mix: Draws, steps: int, seed: int, start: Arrays | None) -> nn.Module:
        def loss(outputs: torch.Tensor, views: Sequence[View]) -> torch.Tensor:
            return _loss(outputs, [_targets(view, self.classes) for view in views])

        return self.descend(
            self._head(seed, start), loss, mix, steps, seed, _CONTINUED_RATE if start else _LEARNING_RATE
        )

    def _head(self, seed: int, state: Arrays | None) -> nn.Module:
        channels = self.backbone.channels
        with seeded(seed):
            return self.restored(LightHead(channels, len(self.classes)), state)
