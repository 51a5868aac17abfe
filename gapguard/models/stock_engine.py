"""Training with Ultralytics' own trainer, on staged copies of the images.

It keeps the last epoch's averaged weights. Picking the best epoch would tune on RW val, which is then scored.
"""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from PIL import Image

from gapguard.data.dataset import Sample, corners
from gapguard.data.images import fit, fitted_size
from gapguard.models import yolo
from gapguard.models.architecture import Head, backbone_depth, insert_timm_backbone
from gapguard.models.backbone import Backbone, timm_backbone
from gapguard.models.mix import Mix
from gapguard.models.soft_labels import encode_targets, weighted_loss
from gapguard.progress import in_threads, track


class _StagedImages(yolo.YOLODataset):
    """Takes its labels from memory, so that nothing writes or unpickles a labels.cache."""

    def get_img_files(self, img_path: str) -> list[str]:
        return [label["im_file"] for label in self.data["labels"]]

    def get_labels(self) -> list[dict[str, Any]]:
        return self.data["labels"]


class _Trainer(yolo.DetectionTrainer):
    """The stock training loop, without its validation, its checkpoints and its integrations."""

    def __init__(self, model: Any, labels: list[dict[str, Any]], overrides: dict[str, Any]) -> None:
        self._data = {"train": "", "val": "", "nc": len(model.names), "names": model.names, "channels": 3}
        self._labels = labels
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

    def set_model_attributes(self) -> None:
        super().set_model_attributes()
        self.model.criterion = weighted_loss(self.model)

    def validate(self) -> tuple[dict[str, float], None]:
        return {}, None

    def save_model(self) -> bool:
        return False

    def final_eval(self) -> None:
        pass


def train_stock(model: Any, mix: Mix, steps: int, batch: int, seed: int, backbone: Backbone) -> Head:
    if backbone.weights.kind == "timm":
        insert_timm_backbone(model, timm_backbone(backbone.weights, fused=False))
    # The trainer draws evenly, so an image with a larger share is listed more often.
    epoch = [sample for sample, _ in mix.draw(round(1 / mix.shares.min()), seed)]
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory(prefix="gapguard-") as folder:
        overrides = {
            "model": "yolov8n.yaml",  # a name that it insists on; the model itself is set afterwards
            "save_dir": folder,
            "epochs": math.ceil(steps / math.ceil(len(epoch) / batch)),
            "batch": batch,
            "imgsz": backbone.imgsz,
            "freeze": backbone_depth(model),
            "seed": seed,
            "device": str(backbone.device).replace("cuda:", "").replace("cuda", "0"),
            # Its default first downloads a model to test half precision with.
            "amp": "bf16" if backbone.device.type == "cuda" and backbone.dtype == torch.bfloat16 else False,
            "val": False,
            "plots": False,
        }
        trainer = _Trainer(model, _stage(epoch, list(model.names.values()), Path(folder), backbone.imgsz), overrides)
        torch.set_num_threads(threads)  # it leaves a core idle
        remaining = iter(track(reversed(range(steps)), "Training", steps))
        trainer.add_callback("on_train_batch_end", lambda _: setattr(trainer, "stop", next(remaining) == 0))
        trainer.train()
    return Head(trainer.ema.ema)


def _stage(samples: Sequence[Sample], classes: list[str], folder: Path, imgsz: int) -> list[dict[str, Any]]:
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
