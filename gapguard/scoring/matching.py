"""F1 at confidence 0.5 and IoU 0.5, with precision, recall and COCO's average precision."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gapguard.data.dataset import Sample, corners
from gapguard.data.detections import Detections
from gapguard.measures.boxes import areas, intersections, iou

CONFIDENCE = 0.5

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALL_POINTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Score:
    f1: float
    precision: float
    recall: float
    map50: float
    map50_95: float
    boxes: int


@dataclass(frozen=True)
class Matches:
    """Every detection in a set of images, and whether it found an object at each IoU threshold."""

    image: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    hit: np.ndarray  # detections × thresholds
    ignored: np.ndarray  # the same; a miss that lies on a crowd region
    objects: np.ndarray  # images × classes
    # For each object in turn, the confidence of the detection that took it, or 0.
    found_at: np.ndarray = field(default_factory=lambda: np.empty(0))

    def counts(self, softness: float = 0.0) -> np.ndarray:
        """Images × classes × (hits, detections, objects).

        With `softness`, a detection within that distance of the threshold counts in part, so that one
        which moves from 0.49 to 0.51 no longer moves F1 by a whole step.
        """
        margin = self.confidence - CONFIDENCE
        kept = (np.clip(0.5 + margin / (2 * softness), 0, 1) if softness else margin >= 0) * ~self.ignored[:, 0]
        counts = np.zeros((*self.objects.shape, 3))
        np.add.at(counts[..., 0], (self.image, self.label), kept * self.hit[:, 0])
        np.add.at(counts[..., 1], (self.image, self.label), kept)
        counts[..., 2] = self.objects
        return counts


def f1_of(counts: np.ndarray) -> np.ndarray:
    """F1 along the last axis of (hits, detections, objects); 0 where there is nothing."""
    return 2 * counts[..., 0] / np.maximum(counts[..., 1] + counts[..., 2], 1e-12)


def match(detections: Sequence[Detections], samples: Sequence[Sample], classes: Sequence[str]) -> Matches:
    """As COCO does: in order of confidence, each detection takes the free object that it overlaps most."""
    objects = np.zeros((len(samples), len(classes)), int)
    images, ordered, hits, ignored, found_at = [], [], [], [], []
    for image, (found, sample) in enumerate(zip(detections, samples, strict=True)):
        rows = found.rows
        boxes = [box for box in sample.boxes if box.label in classes or box.ignores_all]
        labels = np.array([classes.index(box.label) if box.label in classes else -1 for box in boxes], int)
        crowd = np.array([box.crowd for box in boxes], bool)
        np.add.at(objects[image], labels[~crowd], 1)
        same_class = (rows[:, 5, None] == labels) | (labels < 0)
        taken = _assign(iou(rows[:, :4], corners(boxes)) * same_class * ~crowd)
        hit, confidence = taken >= 0, np.zeros(len(boxes))
        confidence[taken[hit[:, 0], 0]] = rows[hit[:, 0], 4]
        found_at.append(confidence[~crowd])
        on_crowd = intersections(rows[:, :4], corners(boxes)) * same_class * crowd
        covered = on_crowd.max(axis=1, initial=0) / np.maximum(areas(rows[:, :4]), 1e-12)
        images.append(np.full(len(rows), image))
        ordered.append(rows)
        hits.append(hit)
        ignored.append(~hit & (covered[:, None] >= _IOU_THRESHOLDS))
    rows = np.concatenate(ordered)
    return Matches(
        np.concatenate(images),
        rows[:, 5].astype(int),
        rows[:, 4],
        np.vstack(hits),
        np.vstack(ignored),
        objects,
        np.concatenate(found_at),
    )


def _assign(overlaps: np.ndarray) -> np.ndarray:
    """Detections × thresholds: the object that each takes, or −1."""
    taken = np.full((len(overlaps), len(_IOU_THRESHOLDS)), -1)
    free = np.ones((len(_IOU_THRESHOLDS), overlaps.shape[1]), bool)
    for row in np.flatnonzero(overlaps.max(axis=1, initial=0) >= _IOU_THRESHOLDS[0]):
        open_overlaps = overlaps[row] * free
        hit = open_overlaps.max(axis=1) >= _IOU_THRESHOLDS
        taken[row, hit] = open_overlaps.argmax(axis=1)[hit]
        free[hit, taken[row, hit]] = False
    return taken


def score(matches: Matches, labels: Sequence[int] | None = None) -> Score:
    """Over all classes, or the given ones. F1 pools their boxes; mAP is a mean over those that have any."""
    chosen = list(range(matches.objects.shape[1]) if labels is None else labels)
    counts = matches.counts()[:, chosen].sum(axis=(0, 1))
    hits, detections, objects = counts
    precisions = [_average_precision(matches, label) for label in chosen if matches.objects[:, label].any()]
    by_threshold = np.mean(precisions, axis=0) if precisions else np.zeros(1)
    return Score(
        f1=float(f1_of(counts)),
        precision=float(hits / max(detections, 1)),
        recall=float(hits / max(objects, 1)),
        map50=float(by_threshold[0]),
        map50_95=float(by_threshold.mean()),
        boxes=int(objects),
    )


def f1_curve(matches: Matches) -> list[dict[str, float]]:
    curve = []
    for confidence in np.linspace(0.05, 0.95, 19).round(2):
        kept = (matches.confidence >= confidence) & ~matches.ignored[:, 0]
        counts = np.array([matches.hit[kept, 0].sum(), kept.sum(), matches.objects.sum()])
        curve.append({"confidence": float(confidence), "f1": float(f1_of(counts))})
    return curve


def _average_precision(matches: Matches, label: int) -> np.ndarray:
    rows = np.flatnonzero(matches.label == label)
    rows = rows[np.argsort(-matches.confidence[rows], kind="stable")]
    result = np.zeros(len(_IOU_THRESHOLDS))
    for threshold in range(len(_IOU_THRESHOLDS)):
        found = np.cumsum(matches.hit[rows, threshold][~matches.ignored[rows, threshold]])
        precision = found / np.arange(1, len(found) + 1)
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        result[threshold] = envelope[np.searchsorted(found / matches.objects[:, label].sum(), _RECALL_POINTS)].mean()
    return result
