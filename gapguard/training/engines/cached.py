"""The `cached` engine: a YOLOv8 neck and head, trained on feature maps that were computed once."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from gapguard.cache import Arrays
from gapguard.features.views import View
from gapguard.training.engines.soft_labels import encode_targets, weighted_loss
from gapguard.training.engines.yolov8 import YoloEngine
from gapguard.training.recipe import Draws

_LEARNING_RATE = 4e-3
_CONTINUED_RATE = 1.5e-3
_CLASS_GAIN = 1.0  # twice Ultralytics', so that confidence settles within a short training
_BATCH_NORM_MOMENTUM = 0.1  # Ultralytics' 0.03 lags behind in a few hundred steps


class CachedEngine(YoloEngine):
    side_by_side = True

    def train(self, mix: Draws, steps: int, seed: int, start: Arrays | None) -> torch.nn.Module:
        model = self.model(seed, start)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = _BATCH_NORM_MOMENTUM
        model.args.cls = _CLASS_GAIN
        criterion = weighted_loss(model)

        @cache
        def targets_of(view: View) -> np.ndarray:
            return encode_targets(*view.objects(), self.classes)

        def loss(outputs: dict[str, Any], views: Sequence[View]) -> torch.Tensor:
            outputs |= {"boxes": outputs["boxes"].float(), "scores": outputs["scores"].float()}
            outputs["feats"] = [level[:1, :1].float() for level in outputs["feats"]]  # read for shape and dtype only
            return criterion(outputs, _collate([targets_of(view) for view in views]))[0].sum()

        return self.descend(self.head(model), loss, mix, steps, seed, _CONTINUED_RATE if start else _LEARNING_RATE)


def _collate(targets: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
    rows = torch.from_numpy(np.concatenate(targets))
    images = torch.from_numpy(np.repeat(np.arange(len(targets)), list(map(len, targets)))).float()
    return {"batch_idx": images, "cls": rows[:, 0], "bboxes": rows[:, 1:]}
