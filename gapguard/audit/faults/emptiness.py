"""Frames that do not show what their labels say."""

from collections import defaultdict

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gapguard.audit import thresholds
from gapguard.audit.boxes import spread
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, is_in_enough_images, set_rows_aside
from gapguard.audit.mending import Remedy
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import corners, median_side
from gapguard.features.latents import embed
from gapguard.measures.boxes import areas, iou


def _frames_with_several_sets_of_labels(evidence: Evidence) -> np.ndarray:
    alike, stuck = defaultdict(list), np.zeros(evidence.images, bool)
    for row, sample in enumerate(evidence.samples):
        alike[sample.facts.brightness, sample.facts.sharpness, sample.facts.thumbnail.tobytes()].append(row)
    for rows in alike.values():
        first, *others = (corners(evidence.samples[row].objects) for row in rows)
        matches = (iou(each, first) >= thresholds.UNMOVED_IOU for each in others)
        stuck[rows] = any(not (each.any(axis=0).all() or each.any(axis=1).all()) for each in matches)
    return stuck


def _unlearnt(evidence: Evidence) -> Count | None:
    """The labels that their own frame's detections fit no better than any other frame's do."""
    labels = evidence.labels.of_some_images(thresholds.SECOND_FIT_IMAGES)
    found, images = evidence.found, evidence.images
    if not len(labels):
        return None
    fits = np.zeros((images, len(labels)))
    np.maximum.at(fits, found.boxes.image, iou(found.boxes.xyxyn, labels.xyxyn.clip(0, 1)) * found.confidence[:, None])
    learnt = np.sign(fits[labels.image, np.arange(len(labels))] - fits[np.unique(labels.image)]).mean()
    return Count("unlearnt", len(labels) * (1 - learnt), len(labels), np.ones(images), labels[:0])


def _is_a_fair_test(evidence: Evidence) -> bool:
    """It takes enough objects, no smaller than some that could be learnt."""
    learnable = min(
        thresholds.MIN_BOX_PX / evidence.close_up.backbone.identity.imgsz, median_side(evidence.witnesses.reference)
    )
    is_large = median_side(evidence.samples) >= thresholds.AS_MUCH * learnable
    could_learn = 1 - evidence.usual.rates.get("unlearnt", 1) >= thresholds.LEARNT
    return len(evidence.labels) >= thresholds.FEW_BOXES and is_large and could_learn


def _should_have_been_learnt(unlearnt: Count, evidence: Evidence) -> bool:
    """Objects that never move fit every frame alike."""
    some = evidence.labels.of_some_images(thresholds.FIRST_LOOK_IMAGES)
    fits = np.array([iou(some.xyxyn, some.xyxyn[some.image == row]).max(axis=1) for row in np.unique(some.image)])
    is_fair = _is_a_fair_test(evidence) and np.median(fits) < thresholds.MAX_OVERLAP
    return bool(is_fair and 1 - unlearnt.rate < thresholds.UNLEARNT)


def _hold_smears(distinctness: np.ndarray, evidence: Evidence) -> bool:
    """Objects that were painted out leave a featureless trace. It can be learnt, but no stranger knows it."""
    known, is_untextured = distinctness[np.isfinite(distinctness)], "untextured" in evidence.looks
    if len(known) < thresholds.FEW_BOXES or np.median(known) >= thresholds.FEATURELESS or is_untextured:
        return False
    if np.median(evidence.appearance.numbers["colour"]) < np.median(evidence.usual_look.numbers["colour"]):
        return False  # strangers may know the objects by their colour alone
    seen = evidence.witnesses.trusted(evidence.samples).share_seen(evidence.labels, thresholds.SEEN_IOU)
    if np.mean(known < thresholds.SMEAR) >= thresholds.SMEARED:
        return seen < thresholds.CONFIRMED
    # Blur, grain and darkness hide objects too, but they also change the backgrounds.
    ours, usual = (np.nanmedian(each.numbers["detail"]) for each in (evidence.appearance, evidence.usual_look))
    is_alike = thresholds.BLURRED < ours / usual < thresholds.GRAINY and evidence.gamma == 1
    return bool(seen < thresholds.UNSEEN and is_alike and _is_a_fair_test(evidence))


def _condemn_all(_: object, evidence: Evidence) -> Remedy:
    return Remedy("no_objects", np.ones(evidence.images), dict.fromkeys(range(evidence.images)), overrules=True)


def _frames_without_objects(evidence: Evidence) -> np.ndarray | None:
    """Those that show far less than others with objects of their size, or nothing in a frame like no other."""
    labels, found, images = evidence.labels, evidence.found, evidence.images
    rows = np.unique(labels.image)
    if len(rows) < thresholds.FEWEST_ALONE:
        return None
    signs = evidence.tally.presence, found.confidence_at(labels, thresholds.SEEN_IOU), np.log(evidence.distinctness)
    presence, confidence, detail = (labels.highest(np.nan_to_num(each).clip(-1, 1), images, -1)[rows] for each in signs)
    shown, sizes = presence + confidence + detail, np.log(labels.highest(areas(labels.xyxyn), images)[rows, None])
    _, peers = KDTree(sizes).query(sizes, min(thresholds.PEERS, len(rows)))
    is_empty = shown < thresholds.FAINT * np.quantile(shown[peers], 0.3, axis=1) - thresholds.FAINTER_BY
    is_empty &= labels[evidence.tally.legible].in_images(images)[rows] & evidence.shows_objects
    # An object elsewhere in the frame puts the fault down to the labels.
    unboxed = Found(labels, np.ones(len(labels))).confidence_at(found.boxes, thresholds.STRAY_IOU) == 0
    is_empty &= found.boxes.highest(found.confidence * unboxed, images)[rows] < 0.5
    is_seen = confidence >= max(np.median(confidence), 0.5)
    if len(scenes := spread(np.flatnonzero(is_seen), thresholds.ACCEPTED_RUN)) >= thresholds.FEWEST_ACCEPTED:
        vectors = embed([evidence.samples[row] for row in rows], evidence.close_up.backbone).vectors + 1e-6
        apart = np.sort(cdist(vectors, vectors[scenes], "cosine"), axis=1)
        is_odd = apart[:, 2] > thresholds.ODD_FRAME * np.median(apart[scenes])
        is_unsure = confidence < thresholds.AS_MUCH * np.median(confidence[scenes])
        is_empty |= is_odd & is_unsure & (detail < np.log(thresholds.FEATURELESS))
    return np.isin(np.arange(images), rows[is_empty])


FAULTS = (
    Fault("frames", _frames_with_several_sets_of_labels, is_in_enough_images, set_rows_aside("stuck_frame"), "frames"),
    Fault("second", _unlearnt, _should_have_been_learnt, _condemn_all, "frames"),
    Fault("second", lambda evidence: evidence.distinctness, _hold_smears, _condemn_all, "frames"),
    Fault("second", _frames_without_objects, is_in_enough_images, set_rows_aside("no_objects"), "frames"),
)
