"""How often a source shows what no move undoes: objects without a box, boxes without an object, and so on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc, expit

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp, Look
from gapguard.audit.fitting import Sightings
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import Sample
from gapguard.data.windows import is_glimpsed
from gapguard.measures.boxes import areas, offsets, paired_iou

_DECOYS = 64


@dataclass(frozen=True)
class Count:
    """How many of `among` boxes or objects show one sign of a fault, and what speaks for it in each image."""

    name: str
    hits: float
    among: int
    suspicion: np.ndarray  # for each image, from 0 to 1; it is listed from one half
    found: Boxes  # the objects at issue
    classes: dict[int, int] = field(default_factory=dict)  # as labelled: as it should be
    slack: float = 1.0  # times the margin

    @property
    def rate(self) -> float:
        return self.hits / max(self.among, 1)

    @property
    def commonest(self) -> int:
        """The class that most of the objects at issue have."""
        return int(np.bincount(self.found.label).argmax())

    @property
    def is_swap(self) -> bool:
        """Whether the classes only trade names."""
        return set(self.classes) == set(self.classes.values())

    def exceeds(self, usual: float, margin: float) -> bool:
        """`usual` is the rate on trusted images. Other images differ from those, which `margin` allows for."""
        margin *= self.slack
        enough = (self.suspicion >= 0.5).sum() >= thresholds.FEWEST_IMAGES and self.rate >= usual + margin
        return bool(enough and bdtrc(round(self.hits) - 1, self.among, min(usual + margin / 3, 1)) < thresholds.CHANCE)


class Tally:
    """One source's labels beside what both witnesses make of it."""

    def __init__(self, samples: Sequence[Sample], labels: Boxes, found: Found, look: Look, close_up: CloseUp) -> None:
        self._samples, self._labels, self._found, self._look, self._close_up = samples, labels, found, look, close_up
        self._presence, self._images = look.scores.sum(axis=1), len(samples)
        self._confidence = found.confidence_at(labels, thresholds.SEEN_IOU)
        sides = np.sqrt(areas(labels.xyxyn.clip(0, 1)).clip(min=0)) * close_up.backbone.zoom
        self.legible = sides * [samples[row].facts.sharpness for row in labels.image] >= thresholds.MIN_DETAIL
        self._unboxed = found.boxes.share_with_labels(samples) < thresholds.UNBOXED_SHARE
        likely = found.boxes[found.confidence >= 0.5]
        decoys = (labels or likely).decoys(samples, _DECOYS) if len(labels) or len(likely) else labels
        on_decoys = close_up.look(samples, decoys).scores.sum(axis=1) if len(decoys) >= 10 else np.array([0.25])
        self._nothing = float(np.quantile(on_decoys, 0.75))
        something = float(np.quantile(self._presence, 0.8)) if len(labels) else 0.0
        self.tells_objects = something - self._nothing >= thresholds.MIN_SEPARATION
        self._between = (self._nothing + (something if self.tells_objects else 1.0)) / 2
        self.presence = (self._presence - self._nothing) / max(something - self._nothing, thresholds.MIN_SEPARATION)

    @property
    def recall(self) -> float:
        """The share of labels that the detector finds."""
        return float(np.mean(self._confidence >= thresholds.SEEN_CONFIDENCE)) if len(self._labels) else 0.0

    @cached_property
    def counts(self) -> dict[str, Count]:
        return {each.name: each for each in (self.wrong_class, self.misplaced, self.hidden, self.missing) if each}

    @property
    def doubts(self) -> np.ndarray:
        return np.max([count.suspicion for count in self.counts.values()], axis=0)

    @property
    def is_on_nothing(self) -> bool:
        return not self.tells_objects or self.hidden.rate > thresholds.MOST_HIDDEN

    @property
    def is_mostly_beside(self) -> bool:
        return self.beside.exceeds(0, thresholds.MUCH)

    @cached_property
    def hidden(self) -> Count:
        """Three quarters of the boxes on nothing look emptier than the decoys' upper quartile; hard objects do not."""
        empty = self.legible & (self._confidence < thresholds.SEEN_CONFIDENCE) & (self._presence < self._nothing)
        suspicion = expit(10 * (self._between - self._presence) - 5 * self._confidence - 1) * self.legible
        among, worst = self.legible.sum(), self._labels.highest(suspicion, self._images)
        return Count("hidden", min(empty.sum() / 0.75, among), among, worst, self._labels[:0])

    @cached_property
    def misplaced(self) -> Count:
        """Boxes near an object, but not on it."""
        overlap, seen = paired_iou(self._labels.xyxyn, self._look.found.xyxyn), self._look.presence > self._between
        stray = seen & (overlap < thresholds.STRAY_IOU) & (self._confidence + self._presence > self._between)
        suspicion = self._labels.highest(expit(15 * (thresholds.STRAY_IOU + 0.05 - overlap)) * seen, self._images)
        return Count("misplaced", stray.sum(), seen.sum(), suspicion, self._look.found[stray])

    @cached_property
    def beside(self) -> Count:
        """Boxes whose object both witnesses find to one side. Unlike sizes, centres are no matter of convention."""
        labels, found = self._labels, self._found
        places, confidence = Sightings.of(found.boxes, found.confidence, self._images).near(labels)
        overlaps = paired_iou(labels.xyxyn[:, None], places) * (confidence >= thresholds.SEEN_CONFIDENCE)
        nearest = labels.at(places[np.arange(len(labels)), overlaps.argmax(axis=1)])
        distance = np.abs(offsets(labels.xyxyn.clip(0, 1), nearest.xyxyn)[:, :2]).max(axis=1)
        overlap = overlaps.max(axis=1)
        apart = (overlap > 0) & (overlap < thresholds.STRAY_IOU) & (distance > thresholds.BESIDE)
        stray = apart.copy()
        stray[apart] = self._close_up.look(self._samples, nearest[apart]).presence > self._presence[apart] + 0.15
        suspicion = labels.highest(np.where(stray, 1.0, 0.4 * apart), self._images)
        return Count("misplaced", stray.sum(), len(stray), suspicion, nearest[stray])

    @cached_property
    def missing(self) -> Count:
        """Among the objects that the detector is surest of, those that have no box."""
        found, seen = self._found, self._confidence[self._confidence >= thresholds.MIN_CONFIDENCE]
        sure = max(float(np.quantile(seen, 0.35)), 0.25) if len(seen) >= 10 else 0.5
        suspects = found[self._unboxed & (found.confidence >= max(sure / 3, thresholds.MIN_CONFIDENCE))]
        look = self._close_up.look(self._samples, suspects.boxes)
        presence = look.presence
        hits = (suspects.confidence >= sure) & (presence > self._between)
        boxed = found.boxes.image[~self._unboxed & (found.confidence >= sure)]
        # A window that was put around a box says nothing by holding it.
        placed = sum(is_glimpsed(self._samples[row]) for row in np.unique(boxed))
        suspicion = expit(12 * (presence - self._between).clip(max=0.3) + 3 * np.log(suspects.confidence / sure))
        worst = suspects.boxes.highest(suspicion, self._images)
        objects = replace(look.found, label=look.scores.argmax(axis=1))
        among, slack = len(boxed) - placed + hits.sum(), thresholds.SLACK_IN_WINDOWS if placed else 1.0
        return Count("missing", hits.sum(), among, worst, objects[suspicion >= 0.5], slack=slack)

    @cached_property
    def wrong_class(self) -> Count | None:
        """For the class whose boxes most often hold another class's objects, by both witnesses."""
        labels, scores, found = self._labels, self._look.scores, self._found
        if scores.shape[1] < 2 or not len(labels):
            return None
        votes = np.zeros_like(scores)
        for label in np.unique(found.boxes.label):
            votes[:, label] = found[found.boxes.label == label].confidence_at(labels, thresholds.SEEN_IOU)
        rows, both = np.arange(len(labels)), scores + votes / 2
        seen, likeliest = self._presence > self._between, both.argmax(axis=1)
        margin = both[rows, likeliest] - both[rows, labels.label]
        both_agree = (votes.argmax(axis=1) == likeliest) & (scores.argmax(axis=1) == likeliest)
        wrong = seen & (margin > thresholds.CLASS_MARGIN) & both_agree & (votes.max(axis=1) > 0.1)
        confusion = np.zeros((scores.shape[1],) * 2)
        np.add.at(confusion, (labels.label[wrong], likeliest[wrong]), 1)
        among = np.bincount(labels.label[seen], minlength=len(confusion))
        rates = confusion.max(axis=1) / np.maximum(among, thresholds.MIN_CLASS_BOXES)
        worst = int(rates.argmax())
        classes = {int(each): int(confusion[each].argmax()) for each in np.flatnonzero(rates > rates[worst] / 3)}
        other = np.array([classes.get(label, label) for label in labels.label])
        lead = (both[rows, other] - both[rows, labels.label]) * seen
        if set(classes) == set(classes.values()):  # then every box of a faulty image is wrong
            suspicion = expit(6 * (np.bincount(labels.image, lead, self._images) - 0.1))
        else:
            suspicion = labels.highest(expit(8 * lead) * (other != labels.label), self._images)
        return Count("wrong_class", confusion[worst].max(), among[worst], suspicion, labels[:0], classes)
