"""A detector as an MLflow model. This file is logged with it, so loading it needs Ultralytics and not gapguard."""

from typing import Any

import mlflow
from PIL import Image, ImageOps
from pydantic import BaseModel


class Found(BaseModel):
    label: str
    confidence: float
    box: list[float]  # left, top, right and bottom, in pixels


class Detector(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        from ultralytics import YOLO

        self._network, self._confidence = YOLO(context.artifacts["checkpoint"]), context.model_config["confidence"]

    def predict(self, model_input: list[str], params: Any = None) -> list[list[Found]]:
        """For each image file, its objects."""
        return [self._objects(path) for path in model_input]

    def _objects(self, path: str) -> list[Found]:
        with Image.open(path) as image:  # Ultralytics would also open a URL, a stream or a camera
            upright = ImageOps.exif_transpose(image).convert("RGB")
        [found] = self._network.predict(upright, conf=self._confidence, verbose=False)
        return [
            Found(label=found.names[int(index)], confidence=confidence, box=box)
            for *box, confidence, index in found.boxes.data.tolist()
        ]


mlflow.models.set_model(Detector())
