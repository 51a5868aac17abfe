"""Which correction, on which images, best brings labels onto the objects that a witness found.

Each image is taken to be either sound or faulty as a whole. A label is likely where it lies near a found object, by
a heavy-tailed law, over a floor for the objects that the witness missed. Expectation-maximisation fits the share of
faulty images, the correction's values and the witness's noise. It knows nothing of models or files.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, expit, logit

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes, spread
from gapguard.audit.corrections import FITTED, KNOWN, UNFITTED, Move
from gapguard.measures.boxes import offsets, paired_iou, to_xywh

_DEGREES = 4  # of freedom, in Student's law
_ODDS = 3000.0  # of a label right on a found object, against one that lies anywhere
_NOISE_RANGE = (0.5, 2.0)  # times the witness's usual noise
_MOST_IMAGES = 200  # for the search; its result is then applied to all
_GUESSES = 12
_ROUNDS = 10


@dataclass(frozen=True)
class Noise:
    """A witness's usual error, in `offsets`."""

    centre: float = 1.0
    size: float = 1.0
    grain: float = 0.0
    biased: bool = False  # whether it may be off on all images alike. A fault of most images then cannot be told

    @property
    def scales(self) -> np.ndarray:
        return np.repeat([self.centre, self.size], 2)

    def at(self, zoom: float) -> "Noise":
        """The grain is a share of what the witness sees at once, which may be a window."""
        return replace(self, grain=self.grain / zoom)


@dataclass(frozen=True)
class Sightings:
    """The objects that a witness found: images × places, padded with a weight of 0."""

    xyxyn: np.ndarray
    weight: np.ndarray
    noise: Noise

    @classmethod
    def of(cls, found: Boxes, weight: np.ndarray, images: int, noise: Noise | None = None) -> "Sightings":
        order = np.argsort(found.image, kind="stable")
        image = found.image[order]
        place = np.arange(len(image)) - np.searchsorted(image, image)
        shape = images + 1, place.max(initial=0) + 1  # the last row stands for images beyond the run
        xyxyn, weights = np.tile([0.0, 0.0, 1.0, 1.0], (*shape, 1)), np.zeros(shape)
        xyxyn[image, place], weights[image, place] = found.xyxyn[order], weight[order]
        return cls(xyxyn, weights, noise or Noise())

    def near(self, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
        rows = np.where((boxes.image >= 0) & (boxes.image < len(self.weight)), boxes.image, -1)
        return self.xyxyn[rows], self.weight[rows]


@dataclass(frozen=True)
class Fit:
    correction: Move
    share: float  # of the images that have boxes
    log_odds: np.ndarray  # that each image has the fault
    gain: float  # in log likelihood, over leaving every label as it is
    boxes: float  # how many it moves
    overlap: float  # their mean IoU with where they were

    @property
    def faulty(self) -> np.ndarray:
        return self.log_odds > 0

    def mended(self, labels: Boxes) -> Boxes:
        moved = self.correction.applied(labels).xyxyn
        return labels.at(np.where(self.faulty[labels.image, None], moved, labels.xyxyn))


class _Pairs(NamedTuple):
    """Each label with each object that was found in its image."""

    log_likelihood: np.ndarray  # of each label
    match: np.ndarray  # the chance that it is this object's label
    weight: np.ndarray  # in a fit; an outlier has little
    errors: np.ndarray
    squares: np.ndarray


class _Likelihood:
    def __init__(self, boxes: Boxes, evidence: Sightings, unknown: np.ndarray | None = None) -> None:
        """`unknown` marks sides that could lie anywhere, and so speak for no object."""
        self.found, self._weight = evidence.near(boxes)
        xyxyn = boxes.xyxyn.clip(0, 1)[:, None]
        if unknown is not None:
            xyxyn = np.where(unknown[:, None], self.found, xyxyn)
            self._weight = self._weight * _ODDS ** (-unknown.mean(axis=1, keepdims=True) / 2)
        noise = evidence.noise
        self._errors = offsets(xyxyn, self.found, noise.grain) / noise.scales

    def at(self, noise: float = 1.0, bias: np.ndarray | float = 0.0) -> _Pairs:
        errors = self._errors - bias
        squares = np.einsum("bpe,bpe->bp", errors, errors)
        spreads = 1 + squares / (noise**2 * _DEGREES)
        odds = _ODDS * self._weight / np.square(np.square(noise * spreads))
        total = 1 + odds.sum(axis=1, keepdims=True)
        return _Pairs(np.log(total[:, 0]), odds / total, odds / total * (1 + 4 / _DEGREES) / spreads, errors, squares)


def best_fit(labels: Boxes, evidence: Sightings, distant: bool = True) -> Fit | None:
    """`distant`: whether the evidence also covers places far from the labels."""
    if not len(labels):
        return None
    some = labels.of_some_images(_MOST_IMAGES)
    search = _Search(some, evidence)
    known = [search.fit(each) for each in KNOWN if distant or not each.is_distant]
    fits = known + [search.fit(search.first_guess(each)) for each in UNFITTED]

    def merit(fit: Fit) -> float:
        values = len(fit.correction.values) if fit.correction.name in FITTED else 0
        return fit.gain - thresholds.COST_OF_A_VALUE * values * fit.boxes

    best = max((fit for fit in fits if fit.correction.onset is None), key=merit)
    # A drift gets to say for nothing which images are faulty, which the others pay for.
    rebate = len(np.unique(some.image)) * (entr(best.share) + entr(1 - best.share))
    drift = max((fit for fit in fits if fit.correction.onset is not None), key=merit)
    if merit(drift) - thresholds.COST_OF_A_VALUE * drift.boxes > merit(best) + rebate:
        best = drift
    elif best.correction.name in FITTED and (faulty := some[best.faulty[some.image]]):
        moved = best.correction.applied(faulty).xyxyn
        alike = [
            fit
            for fit in known
            if np.median(paired_iou(fit.correction.applied(faulty).xyxyn, moved)) > thresholds.MAX_OVERLAP
        ]
        best = max((fit for fit in alike if fit.gain > 0.7 * best.gain), key=merit, default=best)
    return _Search(labels, evidence).fit(best.correction.rounded(), refine=False)


class _Search:
    def __init__(self, labels: Boxes, evidence: Sightings) -> None:
        self._labels, self._evidence, self._images = labels, evidence, len(evidence.weight) - 1
        self._labelled = labels.in_images(self._images)
        self._sound = _Likelihood(labels, evidence)
        self._noise, self._bias = 1.0, np.zeros(4)
        for _ in range(_ROUNDS):
            self._noise, self._bias = self._witness_errors([(self._sound.at(self._noise, self._bias), 1.0)], self._bias)
        self._as_they_are = self._sound.at(self._noise, self._bias).log_likelihood.sum()

    def _witness_errors(self, parts: list[tuple[_Pairs, Any]], bias: np.ndarray) -> tuple[float, np.ndarray]:
        """Its noise and bias, from the pairs and how far each counts."""
        squares = sum((share * each.weight * each.squares).sum() for each, share in parts)
        noise = np.sqrt(squares / (4 * sum((share * each.match).sum() for each, share in parts) + 1e-9))
        if self._evidence.noise.biased:
            pull = sum(np.tensordot(share * each.weight, each.errors, 2) for each, share in parts)
            bias = bias + pull / (sum((share * each.weight).sum() for each, share in parts) + 1)
        return float(np.clip(noise, *_NOISE_RANGE)), bias

    def _by_image(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels.image, values, self._images)

    def first_guess(self, family: Move) -> Move:
        """The values that would put one label on one object; of a few such, those that suit the most others."""
        labels, (found, weight) = self._labels, self._evidence.near(self._labels)
        sound = self._sound.at(1.0, self._bias)
        units = family.units(labels)
        misfit = (sound.log_likelihood + 1) / family.strength(labels).clip(min=1e-3)
        # The labels that fit worst, each with the object that it is nearest to.
        rows = spread(np.argsort(misfit)[: len(labels) // 3 + 1], _GUESSES)
        targets = to_xywh(found[rows, (weight / (4 + sound.squares))[rows].argmax(axis=1)])
        scale = np.tile(targets[:, 2:], 2).clip(min=1e-4) * self._evidence.noise.scales
        wanted = (targets - to_xywh(labels.xyxyn[rows])) / scale
        guesses = (np.linalg.pinv(units[rows] / scale[..., None]) @ wanted[..., None])[..., 0]
        few = spread(np.arange(len(labels)), 200)
        some, before = labels[few], sound.log_likelihood[few]

        def gain(guess: Move) -> float:
            change = _Likelihood(guess.applied(some), self._evidence).at(1.0, self._bias).log_likelihood - before
            return float(np.logaddexp(change, 0).sum() if family.onset is None else change.sum())

        return max((replace(family, values=tuple(each)) for each in guesses), key=gain)

    def fit(self, correction: Move, refine: bool = True) -> Fit:
        labels, noise, bias = self._labels, min(self._noise, 1.0), self._bias
        most = 0.5 if self._evidence.noise.biased else 1 - 1e-4
        share, moved = most / 2, correction.applied(labels)
        faulty = _Likelihood(moved, self._evidence, correction.lost_sides(labels))
        for turn in range(_ROUNDS + 1):
            before, after = self._sound.at(noise, bias), faulty.at(noise, bias)
            ratios = self._by_image(after.log_likelihood - before.log_likelihood)
            share = 1.0 if correction.onset is not None else _likeliest_share(ratios[self._labelled], share, most)
            if turn == _ROUNDS or share < thresholds.HOPELESS_SHARE:
                break
            chance = expit(logit(share) + ratios)[labels.image, None]
            noise, bias = self._witness_errors([(before, 1 - chance), (after, chance)], bias)
            if refine and correction.name in FITTED:
                correction = self._improved(correction, moved, faulty.found, after.errors, chance * after.weight)
                moved = correction.applied(labels)
                faulty = _Likelihood(moved, self._evidence)

        with np.errstate(divide="ignore"):
            mixed = np.logaddexp(np.log1p(-share), np.log(share) + ratios).sum()
        whole = share >= thresholds.WHOLE or (share > 0.5 and ratios.sum() >= 0.95 * mixed > 0)
        log_odds = np.full(self._images, np.inf) if whole else logit(share) + ratios
        if correction.onset:
            log_odds[np.arange(1, self._images + 1) <= correction.onset * self._images] = -np.inf
        weights = expit(log_odds)[labels.image] * correction.strength(labels) ** 2 + 1e-12
        overlap = np.quantile(_overlap_with_own(moved, labels), 0.5, weights=weights, method="inverted_cdf")
        gain = before.log_likelihood.sum() + mixed - self._as_they_are
        return Fit(correction, 1.0 if whole else share, log_odds, float(gain), float(weights.sum()), float(overlap))

    def _improved(
        self, correction: Move, moved: Boxes, found: np.ndarray, errors: np.ndarray, weights: np.ndarray
    ) -> Move:
        """One step of Gauss and Newton's. A box at the image's edge may have been clipped, and hardly counts."""
        inside = (~self._labels.at_edge & (moved.xyxyn > 0) & (moved.xyxyn < 1)).all(axis=1)
        weights = weights * np.where(inside, 1, 0.05)[:, None]
        noise = self._evidence.noise
        found_sides = to_xywh(found)[..., 2:]
        sides = np.broadcast_to(to_xywh(moved.xyxyn)[:, None, 2:], found_sides.shape)
        scale = (np.concatenate([found_sides, sides], axis=2).clip(min=1e-3) + noise.grain) * noise.scales
        slopes = (correction.units(self._labels)[:, None] / scale[..., None]).reshape(-1, len(correction.values))
        weighted = slopes * np.repeat(weights, 4)[:, None]
        step = np.linalg.solve(weighted.T @ slopes + np.eye(len(correction.values)), weighted.T @ errors.ravel())
        return replace(correction, values=tuple(correction.values - step))


def _likeliest_share(ratios: np.ndarray, share: float, most: float) -> float:
    for _ in range(6):
        share = float(expit(logit(share) + ratios).mean().clip(1e-4, most))
    return share


def _overlap_with_own(moved: Boxes, labels: Boxes) -> np.ndarray:
    """Of each moved box with the nearest of the labels that its image has now."""
    if (moved.image == labels.image).all():
        return paired_iou(moved.xyxyn, labels.xyxyn)
    present, weight = Sightings.of(labels, np.ones(len(labels)), labels.image.max() + 1).near(moved)
    return (paired_iou(moved.xyxyn[:, None], present) * weight).max(axis=1)
