"""Whether a source's boxes lie where its objects are. The detector proposes a correction, and the close-up decides."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gapguard.audit.boxes import Boxes, displaced, offsets, paired_iou
from gapguard.audit.close_up import CloseUp, Look
from gapguard.audit.corrections import LAGS, Move
from gapguard.audit.fitting import Fit, Noise, Sightings, best_fit
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import Sample

# The witnesses' usual errors on cars, ships and the demo, in centre and in size.
_DETECTOR_NOISE, _CLOSE_UP_NOISE = Noise(0.06, 0.16, grain=0.05), Noise(0.045, 0.1, grain=0.01)

_MIN_GAIN, _MIN_GAIN_A_BOX = 20.0, 0.4  # nats
_MIN_SHARE, _MIN_IMAGES = 0.07, 3
_MAX_OVERLAP = 0.8
_OUT_OF_REACH = 0.4  # with a lower IoU, the close-up may not find its way from a box to the object
_MIN_PRESENCE_GAIN = 0.15
_NATS_A_PRESENCE = 8.0
_MIN_SIGHT = 0.45


class Limits(NamedTuple):
    """The IoU between boxes and their correction, up to which the difference is a fault and not a convention."""

    moved: float
    loose: float
    cut_off: float
    tight: float

    def of(self, correction: Move) -> float:
        if not correction.resizes:
            return self.moved
        return (
            self.loose if sum(correction.values) < 0 else self.cut_off if correction.kind == "cut_off" else self.tight
        )


# Set on cars, ships and the demo. People draw looser boxes than renderers do, and an unsure close-up errs on the large
# side, so by RW alone sound boxes can seem tight down to an IoU of 0.58.
BY_REAL_ALONE = Limits(0.68, 0.7, 0.66, 0.45)
BY_ACCEPTED_DATA = Limits(0.76, 0.76, 0.76, 0.66)
BY_THE_SOURCE_ITSELF = Limits(0.78, 0.73, 0.8, 0.66)


def distant_fault(
    samples: Sequence[Sample], labels: Boxes, found: Found, close_up: CloseUp
) -> tuple[Fit | None, Fit | None]:
    """A fault such as a flip, which the close-up confirms; or else the detector's guess at a nearer one."""
    if not len(found.boxes):
        return None, None
    # A detector that is a stranger to these images is unsure of everything, yet ranks well.
    usual = np.quantile(found.confidence, 1 - min(len(labels) / 2 / len(found.boxes), 1))
    weights = (found.confidence / usual).clip(max=1) * np.isin(found.boxes.image, _around(labels.image))
    fit = best_fit(labels, Sightings.of(found.boxes, weights, len(samples), _DETECTOR_NOISE))
    if fit is None or not _is_plain(fit):
        return None, None
    if not fit.correction.is_distant:
        # The detector takes small objects for larger than they are, so only a plain error of size is worth a guess.
        plain = fit.overlap < _OUT_OF_REACH or (fit.share < 0.4 and fit.correction.name != "margin")
        return None, fit if plain or not fit.correction.resizes else None
    if fit.correction.lost_sides(labels) is not None:  # there is no whole box for the close-up to look at
        return fit if fit.gain >= 2 * _MIN_GAIN else None, None
    moved = fit.correction.applied(labels)
    rows = (moved.image >= 0) & (moved.image < len(samples))
    if not fit.faulty[labels.image[rows]].any():
        return None, None
    after, before = (close_up.look(samples, each[rows]).scores.sum(axis=1).clip(0, 1) for each in (moved, labels))
    gain = np.average(after - before, weights=expit(fit.log_odds)[labels.image[rows]] + 1e-9)
    if gain < _MIN_PRESENCE_GAIN:
        return None, None
    further = np.bincount(labels.image[rows], _NATS_A_PRESENCE * (after - before), len(samples))
    return replace(fit, log_odds=fit.log_odds + further), None


def near_fault(
    samples: Sequence[Sample], labels: Boxes, look: Look, bias: np.ndarray | None, limits: Limits
) -> Fit | None:
    """A fault such as a shift. `bias`, if known, is the `offsets` of sound labels from what the close-up finds."""
    found = look.found.at(displaced(look.found.xyxyn, np.zeros(4) if bias is None else bias).clip(0, 1))
    noise = replace(_CLOSE_UP_NOISE, biased=bias is None)
    fit = best_fit(labels, Sightings.of(found, look.presence.clip(0.05, 1) ** 2, len(samples), noise), False)
    return fit if fit and _is_plain(fit) and fit.overlap <= limits.of(fit.correction) else None


def can_measure(samples: Sequence[Sample], boxes: Boxes, close_up: CloseUp) -> bool:
    return close_up.sight(samples, boxes) >= _MIN_SIGHT


def bias_of(labels: Boxes, look: Look) -> np.ndarray:
    near = paired_iou(labels.xyxyn, look.found.xyxyn) > _OUT_OF_REACH
    if near.sum() < 20:
        return np.zeros(4)
    return np.median(offsets(labels.xyxyn.clip(0, 1), look.found.xyxyn)[near], axis=0)


def _is_plain(fit: Fit) -> bool:
    enough = fit.share >= _MIN_SHARE and fit.faulty.sum() >= _MIN_IMAGES
    return bool(enough and fit.gain >= max(_MIN_GAIN, _MIN_GAIN_A_BOX * fit.boxes) and fit.overlap <= _MAX_OVERLAP)


def _around(image: np.ndarray) -> np.ndarray:
    return np.unique(image[:, None] + np.array([0, *LAGS]))
