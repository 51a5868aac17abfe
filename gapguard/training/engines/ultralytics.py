"""The `ultralytics` engine: training with Ultralytics' own trainer, on staged copies of the images.

It keeps the last epoch's averaged weights. Picking the best epoch would tune on images that are then scored.
"""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from PIL import Image

from gapguard.cache import Arrays
from gapguard.data.dataset import Sample, corners
from gapguard.data.images import fit, fitted_size
from gapguard.features import yolo
from gapguard.features.checkpoints import backbone_depth
from gapguard.progress import in_threads, track
from gapguard.training.engines.soft_labels import encode_targets, weighted_loss
from gapguard.training.engines.yolov8 import YoloEngine
from gapguard.training.recipe import Draws

_IMAGES_IN_A_MOSAIC = 4


class _StagedImages(yolo.YOLODataset):
    """Takes its labels from memory, so that nothing writes or unpickles a labels.cache."""

    def get_img_files(self, img_path: str) -> list[str]:
        return [label["im_file"] for label in self.data["labels"]]

    def get_labels(self) -> list[dict[str, Any]]:
        return self.data["labels"]


class _Loader(yolo.InfiniteDataLoader):
    """Its epochs have a set number of steps, and each goes on through the images where the last one stopped."""

    steps: int

    def __len__(self) -> int:
        return self.steps


class _Trainer(yolo.DetectionTrainer):
    """The stock training loop, without its validation, its checkpoints and its integrations."""

    def __init__(self, model: Any, labels: list[dict[str, Any]], epoch_steps: int, overrides: dict[str, Any]) -> None:
        self._data = {"train": "", "val": "", "nc": len(model.names), "names": model.names, "channels": 3}
        self._labels, self._epoch_steps = labels, epoch_steps
        with patch.object(yolo.callbacks, "add_integration_callbacks"):  # telemetry, MLflow, DVC and others
            super().__init__(overrides=overrides)
        self.model = model

    def get_dataset(self) -> dict[str, Any]:
        return self._data

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
        labels = self._labels if mode == "train" else self._labels[:1]
        return _StagedImages(
            img_path=img_path,
            imgsz=self.args.imgsz,
            batch_size=batch,
            augment=mode == "train",
            hyp=self.args,
            pad=0.0,
            data={**self._data, "labels": labels},
        )

    def get_dataloader(self, *arguments: Any, mode: str, **options: Any) -> Any:
        loader = super().get_dataloader(*arguments, mode=mode, **options)
        if mode == "train":
            loader.__class__, loader.steps = _Loader, self._epoch_steps
        return loader

    def build_optimizer(self, **options: Any) -> Any:
        """It picks the optimiser by the number of updates, which it would work out from the size of the set."""
        updates = math.ceil(self._epoch_steps * self.batch_size / max(self.batch_size, self.args.nbs)) * self.epochs
        return super().build_optimizer(**options | {"iterations": updates})

    def set_model_attributes(self) -> None:
        super().set_model_attributes()
        self.model.criterion = weighted_loss(self.model)

    def validate(self) -> tuple[dict[str, float], None]:
        return {}, None

    def save_model(self) -> bool:
        return False

    def final_eval(self) -> None:
        pass


class UltralyticsEngine(YoloEngine):
    """The stock trainer seeds global state, so two cannot share a process."""

    default_batch = 16

    def steps(self, mix: Draws) -> int:
        return self.params.steps or self.params.epochs * math.ceil(len(mix.samples) / self.batch)

    def train(self, mix: Draws, steps: int, seed: int, start: Arrays | None) -> torch.nn.Module:
        model, device, threads = self.model(seed, start, True), self.backbone.device, torch.get_num_threads()
        # Warm-up, decay and the end of mosaic follow epochs, so an epoch's length must follow from the steps alone.
        epoch_steps = math.ceil(steps / self.params.epochs)
        images = mix.epoch(_IMAGES_IN_A_MOSAIC * steps * self.batch, seed)
        with tempfile.TemporaryDirectory(prefix="gapguard-") as folder, yolo.quiet():
            overrides = {
                "model": "yolov8n.yaml",  # a name that it insists on; the model itself is set afterwards
                "save_dir": folder,
                "epochs": math.ceil(steps / epoch_steps),
                "batch": self.batch,
                "imgsz": self.imgsz,
                "freeze": backbone_depth(model) if self.params.freeze else 0,
                "seed": seed,
                "device": str(device).replace("cuda:", "").replace("cuda", "0"),
                # Its default first downloads a model to test half precision with.
                "amp": "bf16" if device.type == "cuda" and self.backbone.dtype == torch.bfloat16 else False,
                "val": False,
                "plots": False,
            }
            trainer = _Trainer(model, _stage(images, self.classes, Path(folder), self.imgsz), epoch_steps, overrides)
            torch.set_num_threads(threads)  # it leaves a core idle
            remaining = iter(track(reversed(range(steps)), "Training", steps))
            trainer.add_callback("on_train_batch_end", lambda _: setattr(trainer, "stop", next(remaining) == 0))
            trainer.train()
        return self.head(trainer.ema.ema) if self.params.freeze else trainer.ema.ema


def _stage(samples: Sequence[Sample], classes: Sequence[str], folder: Path, imgsz: int) -> list[dict[str, Any]]:
    def write(sample: Sample) -> None:
        Image.fromarray(fit(sample.pixels(), imgsz)).save(folder / f"{sample.md5}.png", compress_level=1)

    list(in_threads(write, {sample.md5: sample for sample in samples}.values()))
    labels: list[dict[str, Any]] = []
    for sample in samples:
        targets = encode_targets(sample.objects, corners(sample.objects), classes)
        labels.append(
            {
                "im_file": str(folder / f"{sample.md5}.png"),
                "shape": fitted_size(sample.facts.width, sample.facts.height, imgsz)[::-1],
                "cls": targets[:, :1],
                "bboxes": targets[:, 1:],
                "segments": [],
                "keypoints": None,
                "normalized": True,
                "bbox_format": "xywh",
            }
        )
    return labels
