"""Training the neck and head on feature maps that were computed once."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import torch

from gapguard.cache import Arrays
from gapguard.models.architecture import Head
from gapguard.models.backbone import Backbone
from gapguard.models.feature_maps import FeatureMaps
from gapguard.models.soft_labels import encode_targets, weighted_loss
from gapguard.models.views import View
from gapguard.progress import track

_LEARNING_RATE = 4e-3
_CONTINUED_RATE = 1.5e-3
_CLASS_GAIN = 1.0  # twice Ultralytics', so that confidence settles within a short training
_WEIGHT_DECAY = 0.01
_WARM_UP_SHARE = 0.1
_FINAL_RATE_SHARE = 0.1
_AVERAGED_SHARE = 0.3  # the result is the mean of the weights over this last part of training
_MAX_GRADIENT_NORM = 10.0
_BATCH_NORM_MOMENTUM = 0.1  # Ultralytics' 0.03 lags behind in a few hundred steps


def train_cached(
    model: Any, views: Sequence[View], steps: int, backbone: Backbone, features: FeatureMaps, start: Arrays | None
) -> Head:
    classes = list(model.names.values())
    batch_size = len(views) // steps
    features.prepare(views)

    head = Head(model.to(backbone.device, memory_format=torch.channels_last)).train()
    if start:
        head.load_arrays(start)
    for module in head.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = _BATCH_NORM_MOMENTUM
    model.args.cls = _CLASS_GAIN
    loss = weighted_loss(model)
    learning = [parameter for parameter in head.parameters() if parameter.requires_grad]
    rate = _CONTINUED_RATE if start else _LEARNING_RATE
    optimiser = torch.optim.AdamW(learning, lr=rate, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step / steps))
    state = [tensor for tensor in head.state_dict().values() if tensor.is_floating_point()]
    average = [tensor.clone() for tensor in state]
    first_averaged = int(steps * (1 - _AVERAGED_SHARE))

    @cache
    def targets_of(view: View) -> np.ndarray:
        xyxyn, visible = view.boxes()
        return encode_targets(list(compress(view.sample.objects, visible)), xyxyn[visible], classes)

    for step in track(range(steps), "Training"):
        batch = views[step * batch_size : (step + 1) * batch_size]
        with torch.autocast(backbone.device.type, torch.bfloat16, enabled=backbone.dtype == torch.bfloat16):
            outputs = head(features.batch(batch))
        outputs |= {"boxes": outputs["boxes"].float(), "scores": outputs["scores"].float()}
        outputs["feats"] = [level[:1, :1].float() for level in outputs["feats"]]  # read for shape and dtype only
        loss(outputs, _collate([targets_of(view) for view in batch]))[0].sum().backward()
        torch.nn.utils.clip_grad_norm_(learning, _MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if step >= first_averaged:
            torch._foreach_lerp_(average, state, 1 / (step - first_averaged + 1))
    torch._foreach_copy_(state, average)
    return head


def _rate_share(progress: float) -> float:
    if progress < _WARM_UP_SHARE:
        return 0.1 + 0.9 * progress / _WARM_UP_SHARE
    cosine = (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
    return _FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine


def _collate(targets: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
    rows = torch.from_numpy(np.concatenate(targets))
    images = torch.from_numpy(np.repeat(np.arange(len(targets)), list(map(len, targets)))).float()
    return {"batch_idx": images, "cls": rows[:, 0], "bboxes": rows[:, 1:]}
