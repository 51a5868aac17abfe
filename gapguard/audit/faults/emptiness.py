"""Frames that do not show what their labels say."""

from collections import defaultdict

import numpy as np
from scipy.spatial.distance import cdist

from gapguard.audit import thresholds
from gapguard.audit.boxes import paired_iou
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, is_in_enough_images, set_aside, set_rows_aside
from gapguard.data.dataset import corners, median_side
from gapguard.features.latents import embed
from gapguard.measures.boxes import iou


def _frames_with_several_sets_of_labels(evidence: Evidence) -> np.ndarray:
    alike, stuck = defaultdict(list), np.zeros(len(evidence.samples), bool)
    for row, sample in enumerate(evidence.samples):
        alike[sample.facts.brightness, sample.facts.sharpness, sample.facts.thumbnail.tobytes()].append(row)
    for rows in alike.values():
        first, *others = (corners(evidence.samples[row].objects) for row in rows)
        moved = [(iou(each, first).max(axis=1, initial=0) < thresholds.UNMOVED_IOU).any() for each in others]
        stuck[rows] = any(moved)
    return stuck


def _unlearnt(evidence: Evidence) -> Count | None:
    """Labels that the surest detections miss. A hit that another frame's detections would score too is none."""
    labels, images = evidence.labels.of_some_images(thresholds.SECOND_FIT_IMAGES), len(evidence.samples)
    found = evidence.found[np.isin(evidence.found.boxes.image, labels.image)]
    if len(labels) < thresholds.FEW_BOXES:
        return None
    surest = found.boxes[np.argsort(-found.confidence)[: len(labels)]]
    hits = paired_iou(labels.xyxyn[:, None], surest.xyxyn) >= thresholds.OUT_OF_REACH
    own = (hits & (labels.image[:, None] == surest.image)).any(axis=1).mean()
    chance = hits.sum(axis=1).mean() / len(np.unique(labels.image))
    return Count("unlearnt", len(labels) * (1 - own) / max(1 - chance, 0.1), len(labels), np.ones(images), labels[:0])


def _should_have_been_learnt(unlearnt: Count, evidence: Evidence) -> bool:
    is_fair = 1 - evidence.usual.rates.get("unlearnt", 1) >= thresholds.LEARNT
    is_fair &= median_side(evidence.samples) * evidence.close_up.backbone.imgsz >= thresholds.MIN_BOX_PX
    return is_fair and 1 - unlearnt.rate < thresholds.UNLEARNT


def _odd_frames_without_objects(evidence: Evidence) -> np.ndarray | None:
    """Unlike every frame in which an object was found."""
    seen = evidence.tally.images_with_a_sighting
    if seen.sum() < thresholds.FEWEST_ACCEPTED:
        return None
    vectors = embed(evidence.samples, evidence.close_up.backbone).vectors
    nearest = np.sort(np.nan_to_num(cdist(vectors, vectors[seen][: thresholds.ACCEPTED_RUN], "cosine"), nan=1), axis=1)
    is_odd = nearest[:, 0] > thresholds.ODD_FRAME * np.quantile(nearest[seen, 1], 0.9)
    return is_odd & ~seen & np.isin(np.arange(len(seen)), evidence.labels.image)


FAULTS = (
    Fault("frames", _frames_with_several_sets_of_labels, is_in_enough_images, set_rows_aside("stuck_frame"), "frames"),
    Fault("second", _unlearnt, _should_have_been_learnt, lambda *found: set_aside("no_objects", *found), "frames"),
    Fault("second", _odd_frames_without_objects, is_in_enough_images, set_rows_aside("no_objects"), "frames"),
)
