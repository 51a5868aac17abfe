"""A detector as an MLflow model. This file is logged with it, so loading it needs Ultralytics and not gapguard."""

from typing import Any

import mlflow
import pandas as pd
from PIL import Image, ImageOps

_COLUMNS = ["image", "class", "confidence", "x1", "y1", "x2", "y2"]


class Detector(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        from ultralytics import YOLO

        self._network = YOLO(context.artifacts["checkpoint"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow reads type hints
        """A row for each object, in pixels. The input's column `image` has the paths of image files."""
        rows = []
        for path in model_input["image"]:
            with Image.open(path) as image:  # Ultralytics would also open a URL, a stream or a camera
                upright = ImageOps.exif_transpose(image).convert("RGB")
            [found] = self._network.predict(upright, conf=params["confidence"], verbose=False)
            rows += [
                [path, found.names[int(label)], confidence, *xyxy]
                for *xyxy, confidence, label in found.boxes.data.tolist()
            ]
        return pd.DataFrame(rows, columns=_COLUMNS)


mlflow.models.set_model(Detector())
