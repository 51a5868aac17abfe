"""Detectors from either engine, kept in the cache, and their detections."""

import math
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gapguard import __version__
from gapguard.cache import Arrays
from gapguard.data.dataset import Sample
from gapguard.models.backbone import Backbone
from gapguard.models.feature_maps import FeatureMaps
from gapguard.models.mix import Mix
from gapguard.models.views import Canvas, View, batches_of_one_shape
from gapguard.params import TrainParams
from gapguard.progress import log
from gapguard.results import digest

DEFAULT_STEPS = 500
DEFAULT_BATCH = {"cached": 8, "ultralytics": 16}

# Ultralytics' settings for validation.
_MIN_CONFIDENCE = 0.001
_NMS_IOU = 0.7
_MAX_DETECTIONS = 300


def batch_for(params: TrainParams) -> int:
    return params.batch or DEFAULT_BATCH[params.engine]


def steps_for(mix: Mix, params: TrainParams) -> int:
    if params.steps or params.engine == "cached":
        return params.steps or DEFAULT_STEPS
    return params.epochs * math.ceil(len(mix.samples) / batch_for(params))


@cache
def _training_code() -> str:
    """The hyperparameters are constants in this package, so its source stands for them too."""
    sources = [file.read_text(encoding="utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    return digest(__version__, sources, [version(name) for name in ("torch", "ultralytics")])


class Trainer:
    """Trains detectors on one backbone. The same mix and parameters are trained only once."""

    def __init__(self, backbone: Backbone, classes: Sequence[str], canvas: Canvas) -> None:
        self.backbone = backbone
        self.classes = tuple(classes)
        self._canvas = canvas
        self._features = FeatureMaps(backbone)
        # Too slow for every command, and too late in training threads, whose imports could deadlock.
        for module in ("torchvision.ops", "gapguard.models.cached_engine", "gapguard.models.stock_engine"):
            import_module(module)

    def detect(
        self,
        mix: Mix,
        params: TrainParams,
        image_sets: Sequence[Sequence[Sample]],
        title: str,
        after: Mix | None = None,
    ) -> list[list[np.ndarray]]:
        """Train, then detect in each set: for each image, rows of x1 y1 x2 y2 (fractions), confidence, class.

        With `after`, the cached engine goes on from a head that was trained on that mix for half as long.
        """
        head = self._restore(self.weights(mix, params, title, after))
        return [self._predict(head, samples) for samples in image_sets]

    def weights(self, mix: Mix, params: TrainParams, title: str, after: Mix | None = None) -> Arrays:
        steps = steps_for(mix, params)
        # The number of threads decides how gradients are rounded.
        recipe = params.engine, steps, batch_for(params), params.views, params.seed, torch.get_num_threads()
        data = mix.digest, after and after.digest, self.classes, self._canvas
        key = self.backbone.key("head", data, recipe, self.backbone.device.type, _training_code())

        def train() -> Arrays:
            shorter = params.model_copy(update={"steps": math.ceil(steps / 2)})
            start = self.weights(after, shorter, "the shared start") if after else None
            log.info(f"Training {title}: {len(mix.samples):,} images, {steps:,} steps, seed {params.seed}")
            return self._train(mix, steps, params, start)

        return self.backbone.cache.fetch(key, train)

    def _new_model(self, seed: int) -> Any:
        from gapguard.models.architecture import new_model

        return new_model(self.backbone.weights, self.classes, self.backbone.channels, seed)

    def _train(self, mix: Mix, steps: int, params: TrainParams, start: Arrays | None) -> Arrays:
        from gapguard.models.cached_engine import train_cached
        from gapguard.models.stock_engine import train_stock

        model = self._new_model(params.seed)
        if params.engine == "cached":
            view = cache(partial(View.numbered, imgsz=self.backbone.imgsz, canvas=self._canvas))
            draws = mix.draw(steps * batch_for(params), params.seed)
            views = [view(sample, turn % params.views) for sample, turn in draws]
            head = train_cached(model, views, steps, self.backbone, self._features, start)
        else:
            head = train_stock(model, mix, steps, batch_for(params), params.seed, self.backbone)
        return {name: tensor.cpu().numpy() for name, tensor in head.state_dict().items()}

    def _restore(self, state: Arrays) -> Any:
        from gapguard.models.architecture import Head

        head: Any = Head(self._new_model(seed=0).to(self.backbone.device, memory_format=torch.channels_last))
        head.load_arrays(state)
        return head.eval()

    @torch.no_grad()
    def _predict(self, head: Any, samples: Sequence[Sample]) -> list[np.ndarray]:
        detections = {}
        for batch in batches_of_one_shape(samples, self.backbone.imgsz):
            views = [View.whole(sample, self.backbone.imgsz) for sample in batch]
            # In fp32: bf16 would round a corner near 200 px to a whole pixel.
            outputs, _ = head([level.float() for level in self._features.batch(views)])
            for view, output in zip(views, outputs.transpose(1, 2).cpu(), strict=True):
                rows = detections[view.sample] = _suppress(output).numpy()
                rows[:, :4] = (rows[:, :4] / (view.size * 2)).clip(0, 1)
        return [detections[sample] for sample in samples]


def _suppress(anchors: torch.Tensor) -> torch.Tensor:
    from torchvision.ops import batched_nms, box_convert

    confidence, label = anchors[:, 4:].max(dim=1)
    rows = torch.column_stack([box_convert(anchors[:, :4], "cxcywh", "xyxy"), confidence, label])
    rows = rows[confidence > _MIN_CONFIDENCE]
    return rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], _NMS_IOU)[:_MAX_DETECTIONS]]
