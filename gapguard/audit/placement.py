"""Whether a source's boxes lie where its objects are. The detector proposes a correction, and the close-up decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp, Look
from gapguard.audit.corrections import LAGS, Move
from gapguard.audit.fitting import Fit, Noise, Sightings, best_fit
from gapguard.audit.thresholds import Limits
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import Sample
from gapguard.measures.boxes import displaced, offsets, paired_iou

# The witnesses' usual errors on cars, ships and the demo, in centre and in size.
_DETECTOR_NOISE, _CLOSE_UP_NOISE = Noise(0.06, 0.16, grain=0.05), Noise(0.045, 0.1, grain=0.01)


@dataclass(frozen=True)
class Strangers:
    """Witnesses that know none of a source's labels."""

    samples: Sequence[Sample]
    found: Found
    close_up: CloseUp
    bias: np.ndarray
    limits: Limits

    def fault_of_many(self, labels: Boxes) -> Fit | None:
        fit = self.fault(labels.of_some_images(thresholds.FIRST_LOOK_IMAGES))
        if fit and fit.share < 1:  # every image has to be asked whether it is one of them
            return self.fault(labels)
        if fit and not fit.correction.is_distant:  # the close-up goes only most of the way
            return self.fault(labels.of_some_images(thresholds.SECOND_FIT_IMAGES), fit) or fit
        return fit

    def fault(self, labels: Boxes, guess: Fit | None = None) -> Fit | None:
        passes = 2 if guess else 3
        fit, guess = (None, guess) if guess else distant_fault(self.samples, labels, self.found, self.close_up)
        if fit or not len(labels):
            return fit
        look = self.close_up.look(self.samples, guess.mended(labels) if guess else labels, passes)
        fit = near_fault(self.samples, labels, look, self.bias, self.limits, self.close_up.backbone.zoom)
        # To strangers, a new and slimmer kind of object looks like tight boxes in a part of the source.
        if fit and fit.share < 1 and fit.correction.kind == "tight" and fit.overlap > thresholds.BY_REAL_ALONE.tight:
            return None
        return fit if fit and self.close_up.can_measure(self.samples, fit.mended(labels)) else None


def distant_fault(
    samples: Sequence[Sample], labels: Boxes, found: Found, close_up: CloseUp
) -> tuple[Fit | None, Fit | None]:
    """A fault such as a flip, which the close-up confirms; or else the detector's guess at a nearer one."""
    if not len(found.boxes):
        return None, None
    # A detector that is a stranger to these images is unsure of everything, yet ranks well.
    usual = np.quantile(found.confidence, 1 - min(len(labels) / 2 / len(found.boxes), 1))
    is_near_in_time = np.isin(found.boxes.image, labels.image[:, None] + np.array([0, *LAGS]))
    weights = (found.confidence / usual).clip(max=1) * is_near_in_time
    fit = best_fit(labels, Sightings.of(found.boxes, weights, len(samples), _DETECTOR_NOISE.at(close_up.backbone.zoom)))
    if fit is None or not _is_plain(fit):
        return None, None
    if not fit.correction.is_distant:
        # The detector takes small objects for larger than they are, so only a plain error of size is worth a guess.
        plain = fit.overlap < thresholds.OUT_OF_REACH or (
            fit.share < thresholds.MUCH and fit.correction.name != "margin"
        )
        return None, fit if plain or not fit.correction.resizes else None
    if fit.correction.lost_sides(labels) is not None:  # there is no whole box for the close-up to look at
        return fit if fit.gain >= 2 * thresholds.MIN_GAIN else None, None
    moved = fit.correction.applied(labels)
    rows = (moved.image >= 0) & (moved.image < len(samples))
    if not fit.faulty[labels.image[rows]].any():
        return None, None
    after, before = (close_up.look(samples, each[rows]).scores.sum(axis=1).clip(0, 1) for each in (moved, labels))
    gain = np.average(after - before, weights=expit(fit.log_odds)[labels.image[rows]] + 1e-9)
    if gain < thresholds.MIN_PRESENCE_GAIN:
        return None, None
    further = np.bincount(labels.image[rows], thresholds.NATS_A_PRESENCE * (after - before), len(samples))
    return replace(fit, log_odds=fit.log_odds + further), None


def near_fault(
    samples: Sequence[Sample], labels: Boxes, look: Look, bias: np.ndarray | None, limits: Limits, zoom: float
) -> Fit | None:
    """A fault such as a shift. `bias`, if known, is the `offsets` of sound labels from what the close-up finds."""
    found = look.found.at(displaced(look.found.xyxyn, np.zeros(4) if bias is None else bias).clip(0, 1))
    noise = replace(_CLOSE_UP_NOISE.at(zoom), biased=bias is None)
    fit = best_fit(labels, Sightings.of(found, look.presence.clip(0.05, 1) ** 2, len(samples), noise), False)
    return fit if fit and _is_plain(fit) and fit.overlap <= _limit(fit.correction, limits) else None


def _limit(correction: Move, limits: Limits) -> float:
    if not correction.resizes:
        return limits.moved
    return (
        limits.loose if sum(correction.values) < 0 else limits.cut_off if correction.kind == "cut_off" else limits.tight
    )


def bias_of(labels: Boxes, look: Look) -> np.ndarray:
    near = paired_iou(labels.xyxyn, look.found.xyxyn) > thresholds.OUT_OF_REACH
    if near.sum() < 20:
        return np.zeros(4)
    return np.median(offsets(labels.xyxyn.clip(0, 1), look.found.xyxyn)[near], axis=0)


def _is_plain(fit: Fit) -> bool:
    enough = fit.share >= thresholds.LEAST_SHARE and fit.faulty.sum() >= thresholds.FEWEST_IMAGES
    return bool(
        enough
        and fit.gain >= max(thresholds.MIN_GAIN, thresholds.MIN_GAIN_A_BOX * fit.boxes)
        and fit.overlap <= thresholds.MAX_OVERLAP
    )
