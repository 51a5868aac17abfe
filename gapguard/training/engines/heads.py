"""What gapguard's own engines share: weights kept phase by phase, and a training loop on cached feature maps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import torch
from torch import nn
from torchvision.ops import batched_nms

from gapguard.cache import Arrays
from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections
from gapguard.features.runtime import training_layout
from gapguard.features.views import View, batches_of_one_shape
from gapguard.progress import log, track
from gapguard.training.engines.base import Detector, Engine, Plan, Task
from gapguard.training.recipe import Draws, Recipe
from gapguard.workspace import Workspace

VIEWS_REMEMBERED = 4096  # with their targets, from one seed to the next

_WEIGHT_DECAY = 0.01
_WARM_UP_SHARE = 0.1
_FINAL_RATE_SHARE = 0.1
_AVERAGED_SHARE = 0.3  # the result is the mean of the weights over this last part of training
_MAX_GRADIENT_NORM = 10.0
_MIN_CONFIDENCE = 0.001  # as in Ultralytics' validation
_MOST_CANDIDATES = 1000  # suppression takes time by their square

_numbered = lru_cache(VIEWS_REMEMBERED)(View.numbered)


class HeadEngine(Engine):
    """An engine that trains on top of model.backbone."""

    windows_a_tile = 6

    def __init__(self, task: Task, workspace: Workspace) -> None:
        super().__init__(task, workspace)
        self.backbone = workspace.backbone
        self.maps = workspace.maps

    @abstractmethod
    def train(self, mix: Draws, steps: int, seed: int, start: Arrays | None) -> nn.Module:
        """One phase, from the weights that the phase before ended with."""

    def depends_on(self) -> Any:
        return self.backbone.key(self.backbone.device.type)

    def weights(self, recipe: Recipe, seed: int, plan: Plan | None = None) -> Arrays:
        """Recipes that begin alike share those phases."""
        *earlier, (mix, steps) = plan = plan or self.plan(recipe)

        def trained() -> Arrays:
            start = self.weights(recipe, seed, earlier) if earlier else None
            title = recipe.title if len(plan) == len(recipe.phases) else f"the start of {recipe.title}"
            unit = "windows" if self.workspace.cutter else "images"
            log.info(f"Training {title}: {len(mix.samples):,} {unit}, {steps:,} steps, seed {seed}")
            return {name: each.cpu().numpy() for name, each in self.train(mix, steps, seed, start).state_dict().items()}

        return self.workspace.cache.fetch(self.key(plan, seed, torch.get_num_threads()), trained)

    def descend(
        self,
        head: nn.Module,
        loss: Callable[[Any, Sequence[View]], torch.Tensor],
        mix: Draws,
        steps: int,
        seed: int,
        rate: float,
    ) -> nn.Module:
        """AdamW on the maps of a few fixed views of each image. `loss` gets the head's output for some views."""
        view = partial(_numbered, imgsz=self.imgsz, canvas=self.canvas)
        draws = mix.draw(steps * self.batch, seed)
        views = [view(sample, turn % self._task.views_of(sample)) for sample, turn in draws]
        self.maps.prepare(views)
        learning = [parameter for parameter in head.train().parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(learning, lr=rate, weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step / steps))
        state = [tensor for tensor in head.state_dict().values() if tensor.is_floating_point()]
        average = [tensor.clone() for tensor in state]
        first_averaged = int(steps * (1 - _AVERAGED_SHARE))
        for step in track(range(steps), "Training"):
            batch = views[step * self.batch : (step + 1) * self.batch]
            with torch.autocast(self.backbone.device.type, torch.bfloat16, self.backbone.dtype == torch.bfloat16):
                outputs = head(self.maps.batch(batch))
            loss(outputs, batch).backward()
            torch.nn.utils.clip_grad_norm_(learning, _MAX_GRADIENT_NORM)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            if step >= first_averaged:
                torch._foreach_lerp_(average, state, 1 / (step - first_averaged + 1))
        torch._foreach_copy_(state, average)
        return head

    def restored(self, network: nn.Module, state: Arrays | None) -> Any:
        if state:
            network.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        device = self.backbone.device
        return network.to(device, memory_format=training_layout(device))  # type: ignore[call-overload]


def _rate_share(progress: float) -> float:
    if progress < _WARM_UP_SHARE:
        return 0.1 + 0.9 * progress / _WARM_UP_SHARE
    cosine = (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
    return _FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine


@dataclass(frozen=True)
class HeadDetector(Detector):
    engine: HeadEngine
    network: Any
    nms_iou: float
    view: Callable[[Sample, int], View] = View.whole

    def candidates(self, views: Sequence[View]) -> tuple[torch.Tensor, torch.Tensor]:
        """For each view and place: a box's corners in pixels, and each class's confidence."""
        # In fp32: bf16 would round a corner near 200 px to a whole pixel.
        return self.network.candidates([level.float() for level in self.engine.maps.batch(views)])

    @torch.no_grad()
    def predict(self, samples: Sequence[Sample]) -> list[Detections]:
        found = {}
        self.network.eval()
        for batch in batches_of_one_shape(samples, self.engine.imgsz):
            views = [self.view(sample, self.engine.imgsz) for sample in batch]
            for view, xyxy, scores in zip(views, *(each.cpu() for each in self.candidates(views)), strict=True):
                confidence, label = scores.max(dim=1)
                rows = torch.column_stack([xyxy, confidence, label])[confidence > _MIN_CONFIDENCE]
                if len(rows) > _MOST_CANDIDATES:
                    rows = rows[rows[:, 4].topk(_MOST_CANDIDATES).indices]
                rows = rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], self.nms_iou)]
                found[view.sample] = Detections.of(
                    (rows.numpy() - (*view.offset, *view.offset, 0, 0)) / (*view.size, *view.size, 1, 1)
                )
        return [found[sample] for sample in samples]
