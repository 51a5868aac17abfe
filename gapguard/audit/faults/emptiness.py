"""Frames that do not show what their labels say."""

from collections import defaultdict

import numpy as np
from scipy.spatial.distance import cdist

from gapguard.audit import thresholds
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, is_in_enough_images, set_aside, set_rows_aside
from gapguard.data.dataset import corners, median_side
from gapguard.features.latents import embed
from gapguard.measures.boxes import iou, paired_iou


def _frames_with_several_sets_of_labels(evidence: Evidence) -> np.ndarray:
    alike, stuck = defaultdict(list), np.zeros(len(evidence.samples), bool)
    for row, sample in enumerate(evidence.samples):
        alike[sample.facts.brightness, sample.facts.sharpness, sample.facts.thumbnail.tobytes()].append(row)
    for rows in alike.values():
        first, *others = (corners(evidence.samples[row].objects) for row in rows)
        matches = (iou(each, first) >= thresholds.UNMOVED_IOU for each in others)
        stuck[rows] = any(not (each.any(axis=0).all() or each.any(axis=1).all()) for each in matches)
    return stuck


def _unlearnt(evidence: Evidence) -> Count | None:
    """Labels that the surest detections miss. A hit that another frame's detections would score too is none."""
    labels, images = evidence.labels.of_some_images(thresholds.SECOND_FIT_IMAGES), len(evidence.samples)
    found = evidence.found[np.isin(evidence.found.boxes.image, labels.image)]
    if not len(labels):
        return None
    surest = found.boxes[np.argsort(-found.confidence)[: len(labels)]]
    hits = paired_iou(labels.xyxyn[:, None], surest.xyxyn) >= thresholds.OUT_OF_REACH
    own = (hits & (labels.image[:, None] == surest.image)).any(axis=1).mean()
    chance = hits.sum(axis=1).mean() / len(np.unique(labels.image))
    return Count("unlearnt", len(labels) * (1 - own) / max(1 - chance, 0.1), len(labels), np.ones(images), labels[:0])


def _should_have_been_learnt(unlearnt: Count, evidence: Evidence) -> bool:
    """It is a fair test only if there are enough objects, no smaller than those that could be learnt."""
    learnable = min(thresholds.MIN_BOX_PX / evidence.close_up.backbone.imgsz, median_side(evidence.witnesses.reference))
    is_fair = unlearnt.among >= thresholds.FEW_BOXES and median_side(evidence.samples) >= thresholds.AS_MUCH * learnable
    is_fair &= 1 - evidence.usual.rates.get("unlearnt", 1) >= thresholds.LEARNT
    return is_fair and 1 - unlearnt.rate < thresholds.UNLEARNT


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else 1.0


def _frames_without_objects(evidence: Evidence) -> np.ndarray:
    """No object is found in them, and their boxes hold a smear; or they hold nothing, in a frame like no other."""
    found, own, count = evidence.found, evidence.appearance.numbers, len(evidence.samples)
    seen = evidence.surest >= thresholds.SURE_SIGHTING
    has_sound_part = seen.sum() >= max(thresholds.FEWEST_ACCEPTED, thresholds.SOUND_PART * count)
    sound = {name: each[seen] for name, each in own.items()} if has_sound_part else evidence.usual_look.numbers
    distinctness, detail = (_median(sound[name]) for name in ("distinctness", "detail"))
    is_alike = np.abs(np.log(own["detail"] / detail)) < np.log(thresholds.SAME_DETAIL)
    is_alike &= _median(own["detail"]) >= thresholds.AS_MUCH * detail and not evidence.is_untextured  # nor blurred
    is_clear_cut = min(seen.mean(), 1 - seen.mean()) < thresholds.SOUND_PART and distinctness > thresholds.FEATURELESS
    is_void = is_clear_cut & (evidence.surest < thresholds.MIN_CONFIDENCE) & (has_sound_part or not seen.any())
    limit = is_alike * np.where(is_void, thresholds.FAINT_IF_VOID, thresholds.FAINT) * distinctness
    if has_sound_part:
        vectors = embed(evidence.samples, evidence.close_up.backbone).vectors + 1e-6
        nearest = np.sort(cdist(vectors, vectors[seen][: thresholds.ACCEPTED_RUN], "cosine"), axis=1)[:, 2]
        limit[nearest > thresholds.ODD_FRAME * np.quantile(nearest[seen], 0.75)] = thresholds.FEATURELESS
    labels, is_smear = evidence.labels, own["distinctness"] < thresholds.SMEAR
    is_smear[labels.image[found.confidence_at(labels, thresholds.STRAY_IOU) >= thresholds.SURE_SIGHTING]] = False
    is_empty = (is_smear | (own["distinctness"] < limit) & ~seen) & np.isin(np.arange(count), labels.image)
    return is_empty & ~evidence.fit.faulty if evidence.fit else is_empty


FAULTS = (
    Fault("frames", _frames_with_several_sets_of_labels, is_in_enough_images, set_rows_aside("stuck_frame"), "frames"),
    Fault("first", _frames_without_objects, is_in_enough_images, set_rows_aside("no_objects"), "frames"),
    Fault("second", _unlearnt, _should_have_been_learnt, lambda *found: set_aside("no_objects", *found), "frames"),
)
