"""What a detector finds in one image. Every engine's output becomes this."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gapguard.measures.boxes import areas, intersections, iou

MOST_DETECTIONS = 300  # as Ultralytics' validation keeps

_SAME_IOU = 0.45
_SAME_COVER = 0.8  # of the smaller box


@dataclass(frozen=True, eq=False)
class Detections:
    """The most confident first. Corners are fractions of the image, and a label is an index into the classes."""

    xyxyn: np.ndarray
    confidence: np.ndarray
    label: np.ndarray

    @classmethod
    def of(cls, rows: ArrayLike) -> "Detections":
        """From rows of x1 y1 x2 y2, confidence and label, in any order."""
        rows = np.asarray(rows, dtype=float).reshape(-1, 6)
        rows = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_DETECTIONS]]
        return cls(rows[:, :4].clip(0, 1), rows[:, 4], rows[:, 5].astype(int))

    @property
    def rows(self) -> np.ndarray:
        return np.column_stack([self.xyxyn, self.confidence, self.label])

    def __len__(self) -> int:
        return len(self.confidence)

    def objects(self, min_confidence: float) -> "Detections":
        """One detection for each object, to count or to draw.

        A detector's own suppression leaves boxes that lie within each other, or that differ in class. Scoring
        keeps those as false alarms, since whoever deploys the detector gets them too.
        """
        rows = self.rows[(self.confidence >= min_confidence) & (areas(self.xyxyn) > 0)]
        boxes, sizes = rows[:, :4], areas(rows[:, :4])
        nested = intersections(boxes, boxes) >= _SAME_COVER * np.minimum.outer(sizes, sizes)
        # A box within one of another class may be a rider on a bicycle.
        same = (iou(boxes, boxes) >= _SAME_IOU) | (nested & (rows[:, 5, None] == rows[:, 5]))
        kept: list[int] = []
        for row in range(len(rows)):
            kept += [] if same[row, kept].any() else [row]
        return Detections.of(rows[kept])
