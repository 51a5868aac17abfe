"""Before boxes are called a little off, whatever else could make right ones seem so is ruled out."""

from collections.abc import Sequence

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.fitting import Fit
from gapguard.audit.placement import can_measure
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import Sample, corners
from gapguard.measures.boxes import offsets
from gapguard.measures.pixels import distinctness, fits_a_cut_out

_IMAGES = 40


class Suspects:
    """Some of the boxes that a correction would move."""

    def __init__(self, samples: Sequence[Sample], labels: Boxes, fit: Fit) -> None:
        self._samples, self._boxes = samples, labels[fit.faulty[labels.image]].of_some_images(_IMAGES)
        self._mended = fit.correction.applied(self._boxes)

    def suit(self, close_up: CloseUp) -> bool:
        """Whether it finds the objects clearly nearer to the boxes as they are than as mended."""

        def distance(boxes: Boxes) -> float:
            errors = offsets(boxes.xyxyn.clip(0, 1), close_up.look(self._samples, boxes, 2).found.xyxyn)
            return float(np.linalg.norm(np.median(errors, axis=0) * (1, 1, 0.5, 0.5)))  # of the sides

        nearer = distance(self._boxes) < distance(self._mended) - thresholds.CLEARLY_NEARER
        return nearer and can_measure(self._samples, self._boxes, close_up)

    def are_exact(self) -> bool:
        """To a close-up, an object that is cut out seems larger than its box."""
        exact = self._boxes.measured(
            self._samples, lambda pixels, box, of: fits_a_cut_out(pixels, box, corners(of.boxes))
        )
        return bool(exact.mean() > 0.5)

    def would_hold_nothing(self, found: Found) -> bool:
        """On an empty frame, too, the close-up moves every box alike."""
        if found.confirms(self._mended, thresholds.STRAY_IOU):
            return False
        return bool(
            np.mean(distinctness_of(self._samples, self._mended) > thresholds.FEATURELESS) < thresholds.CONFIRMED
        )


def distinctness_of(samples: Sequence[Sample], boxes: Boxes) -> np.ndarray:
    return boxes.measured(samples, lambda pixels, box, _: distinctness(pixels, box.clip(0, 1)))


def matching_gamma(samples: Sequence[Sample], trusted: Sequence[Sample]) -> float:
    """What makes them as bright as the trusted images, or 1 if they nearly are. In the dark, objects seem smaller."""
    gamma = _log_brightness(trusted) / _log_brightness(samples)
    return gamma if max(gamma, 1 / gamma) >= thresholds.NOTABLE_GAMMA else 1.0


def _log_brightness(samples: Sequence[Sample]) -> float:
    return float(np.log(np.clip(np.median([sample.facts.brightness for sample in samples]) / 255, 0.01, 0.99)))
