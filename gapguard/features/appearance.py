"""How a set of frames looks: what a renderer decides, whatever the labels say."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d, normalize

from gapguard.data.dataset import Sample, corners, in_content_order
from gapguard.data.images import fit, resize
from gapguard.data.retouching import retouched
from gapguard.features.backbone import Backbone
from gapguard.features.views import BATCH
from gapguard.measures import pixels as measured
from gapguard.measures.boxes import areas
from gapguard.progress import in_threads

_SIDE, _EDGE_SIZE, _GLANCE_SIDE = 256, (192, 144), 96
_MOST_COMPARED, _MOST_BOXES = 24, 8  # frames, and boxes of each
_CONSTANT = 0.8  # of the frames have such an edge
_NEIGHBOURS = 3


class Appearance:
    def __init__(self, samples: Sequence[Sample], backbone: Backbone) -> None:
        self.samples, self._backbone = samples, backbone
        self.some = in_content_order({sample.md5: sample for sample in samples}.values())[:_MOST_COMPARED]
        self._glanced: dict[tuple[str, ...], list[torch.Tensor]] = {}

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """For each frame. Those about its objects are NaN if none is large enough."""
        rows = list(in_threads(_numbers, self.samples))
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    @property
    def log_brightness(self) -> float:
        return float(np.log(np.clip(np.median([sample.facts.brightness for sample in self.samples]) / 255, 0.01, 0.99)))

    @cached_property
    def edges(self) -> tuple[np.ndarray, float]:
        """Outside the boxes: those that nearly all frames have, across and down; and their share of all edges."""
        signs = np.ma.stack([_edges_outside_boxes(sample) for sample in self.some])
        constant = (np.abs(signs.mean(axis=0)) >= _CONSTANT).filled(False) & (signs.count(axis=0) >= len(signs) / 3)
        each = np.abs(signs.filled(0))
        return constant, float(np.median((each * constant).sum(axis=(1, 2, 3)) / each.sum(axis=(1, 2, 3)).clip(1)))

    def gains(self, other: "Appearance", retouch: str) -> np.ndarray:
        """For some frames: how much nearer the retouch brings each to the other's frames, as a log of distances."""
        before, after = (other._distances(self._glances(names), retouch) for names in ((), (retouch,)))
        return np.log(before / after)

    def _distances(self, glances: list[torch.Tensor], retouch: str) -> np.ndarray:
        cells = 1 if retouch == "swap_red_blue" else 3  # colours show best over the whole frame, and turns in a grid
        ours, theirs = (
            as_vectors(adaptive_avg_pool2d(level, cells) for level in each) for each in (self._glances(()), glances)
        )
        return torch.cdist(theirs, ours).square().sort().values[:, :_NEIGHBOURS].mean(dim=1).numpy() + 1e-3

    def _glances(self, retouches: tuple[str, ...]) -> list[torch.Tensor]:
        if retouches not in self._glanced:
            small = np.stack([retouched(each, retouches) for each in self._small])
            batches = (self._backbone(small[at : at + BATCH], coarsest=False) for at in range(0, len(small), BATCH))
            self._glanced[retouches] = [torch.cat(level).float().cpu() for level in zip(*batches, strict=True)]
        return self._glanced[retouches]

    @cached_property
    def _small(self) -> list[np.ndarray]:
        return list(in_threads(lambda sample: resize(sample.pixels(), _GLANCE_SIDE, _GLANCE_SIDE), self.some))


def as_vectors(levels: Iterable[torch.Tensor]) -> torch.Tensor:
    """Each level counts alike, and a signed root keeps a few strong features from deciding a distance."""
    return torch.hstack([normalize(each.abs().sqrt_().copysign_(each).flatten(1)) for each in levels])


def _numbers(sample: Sample) -> dict[str, float]:
    pixels, boxes = sample.pixels(), corners(sample.objects)
    largest = boxes[np.argsort(-areas(boxes))[:_MOST_BOXES]]
    small, colours = fit(pixels, min(_SIDE, max(pixels.shape))), measured.object_colours(pixels, largest)
    magenta, grey = (colours > 0.5).mean(axis=0) if len(colours) else (np.nan, np.nan)
    shadows, highlights = measured.shadows_and_highlights(small)
    return {
        "shadows": shadows,
        "highlights": highlights,
        "detail": measured.background_detail(small, boxes),
        "noise": measured.noise(pixels),
        "plain": max(measured.plain_share(small, boxes), float(sample.facts.transparent > 0.5)),
        "magenta": magenta,
        "grey": grey * (colour := measured.has_colour(small)),
        "colour": colour,
    }


def _edges_outside_boxes(sample: Sample) -> np.ndarray:
    return measured.edge_signs(resize(sample.pixels(), *_EDGE_SIZE), corners(sample.objects))
