"""Ultralytics' detection loss, with a weight on each box.

A weight travels in the fractional part of its box's class number. Every Ultralytics transform, mosaic
included, already keeps that number with its box, so none of them needs changing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gapguard.data.dataset import Box
from gapguard.features import yolo


def encode_targets(boxes: Sequence[Box], xyxyn: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Rows of class-and-weight, centre and size. Boxes of other classes are left out."""
    rows = [
        (classes.index(box.label) + (1 - box.weight) / 2, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
        for box, (x1, y1, x2, y2) in zip(boxes, xyxyn, strict=True)
        if box.label in classes
    ]
    return np.array(rows, np.float32).reshape(-1, 5)


class _WeightedAssigner:
    def __init__(self, assigner: Any) -> None:
        self._assigner = assigner

    def __call__(self, scores: Any, boxes: Any, anchors: Any, labels: torch.Tensor, *truth: Any) -> tuple[Any, ...]:
        classes = labels.floor()
        assigned = list(self._assigner(scores, boxes, anchors, classes, *truth))
        if labels.numel():
            weights = 1 - 2 * (labels - classes)
            assigned[2] = assigned[2] * weights.gather(1, assigned[4].long().unsqueeze(-1))
        return tuple(assigned)


def weighted_loss(model: Any) -> Any:
    """The stock loss, in which each box's target score is scaled by its weight."""
    loss = yolo.v8DetectionLoss(model)
    loss.assigner = _WeightedAssigner(loss.assigner)
    return loss
