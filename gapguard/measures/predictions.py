"""Measures on what networks predict: the Inception Score, and shifts in a detector's output."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax

from gapguard.measures.values import Measure, unavailable

_SPLITS = 10
MIN_CONFIDENCE = 0.25  # the usual floor for a detection that is shown


def inception_score(logits: np.ndarray) -> Measure:
    """Of the whole set. `std` is the spread over ten interleaved parts, which is how it is usually given."""
    if len(logits) < 2:
        return unavailable("needs 2 images")
    parts = [_score(logits[start::_SPLITS]) for start in range(_SPLITS)] if len(logits) >= 2 * _SPLITS else []
    return Measure(_score(logits), std=float(np.std(parts)) if parts else None)


def _score(logits: np.ndarray) -> float:
    marginal, entropy = np.zeros(logits.shape[1]), 0.0
    for start in range(0, len(logits), 4096):
        probabilities = softmax(logits[start : start + 4096].astype(np.float64), axis=1)
        marginal += probabilities.sum(axis=0)
        entropy += entr(probabilities).sum()
    return float(np.exp(entr(marginal / len(logits)).sum() - entropy / len(logits)))


def detector_shift(confidences: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> dict[str, Measure]:
    """From each image's detection confidences: this set's mean less the reference's."""
    ours, theirs = (np.concatenate(side) for side in (confidences, reference))
    ours, theirs = ours[ours >= MIN_CONFIDENCE], theirs[theirs >= MIN_CONFIDENCE]
    return {
        "confidence_shift": Measure(float(ours.mean() - theirs.mean()), closer="zero")
        if len(ours) and len(theirs)
        else unavailable("the detector finds nothing in one of the sets"),
        "detections_shift": Measure(len(ours) / len(confidences) - len(theirs) / len(reference), closer="zero"),
    }
