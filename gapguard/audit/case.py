"""One source under audit.

The first look is by witnesses that know none of its labels, and finds what is wrong with most of it. The second is by
witnesses that have learnt from its other half. They see it far better, and find what is wrong with a part; but what is
wrong everywhere, they would have learnt as right.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.corrections import Correction, Kind
from gapguard.audit.counts import Count, Survey
from gapguard.audit.fitting import Fit
from gapguard.audit.mending import SURE, Changes, changes_for, relabelled
from gapguard.audit.placement import (
    BY_ACCEPTED_DATA,
    BY_REAL_ALONE,
    BY_THE_SOURCE_ITSELF,
    bias_of,
    can_measure,
    distant_fault,
    near_fault,
)
from gapguard.audit.result import Fault, ImageScore, Mend, SourceAudit
from gapguard.audit.witnesses import Found, Witnesses
from gapguard.audit.wording import BLINDNESS, describe_fault
from gapguard.data.dataset import Sample

Rates = dict[Kind, float]

_FIRST_LOOK_IMAGES, _SECOND_FIT_IMAGES = 70, 150
_MUCH = 0.4  # a fault in fewer images is left to the second look
# By how much a rate must exceed that on trusted images.
_MARGINS: Rates = {"wrong_class": 0.07, "misplaced": 0.15, "hidden": 0.05, "missing": 0.08}
_MARGIN_OF_A_MERGE, _MARGIN_OF_A_SWAP, _MARGIN_ONE_WAY = 0.2, 0.45, 0.75  # for witnesses that are strangers
_PRIOR_BOXES = 30  # so that two errors in a few reference boxes excuse nothing
_MIN_RECALL = 0.3
_MOST_HIDDEN = 0.7  # more, and the witnesses may be blind instead
_ABSENT_SHARE, _ABSENT_IMAGES = 0.1, 0.15
_DOUBT = 0.15  # an image that is more suspect than this is left out of a repair


class Case:
    def __init__(self, name: str, samples: Sequence[Sample], witnesses: Witnesses) -> None:
        self.name, self._witnesses, self._classes = name, witnesses, witnesses.classes
        self.given = sorted(samples, key=_natural_order)
        self.samples = list(self.given)  # with the mends so far
        self.faults: list[Fault] = []
        self.mends: dict[str, Mend] = {}
        self.rates: Rates = {}
        self.bias = np.zeros(4)
        self.blindness: str | None = None
        self._hunch: Fit | None = None  # of the first look, about too few images for it to decide
        self._kept = np.ones(len(samples), bool)
        self._fault_scores, self._other_scores = np.zeros((2, len(samples)))

    @property
    def kept(self) -> list[Sample]:
        return [self.samples[row] for row in np.flatnonzero(self._kept)]

    @property
    def _labels(self) -> Boxes:
        labels = Boxes.of(self.samples, self._classes)
        return labels[self._kept[labels.image]]

    def first_look(self, usual: "Case | None") -> None:
        """`usual` is what `calibrate` made of the reference images."""
        close_up, found = self._witnesses.close_up, self._witnesses.trusted(self.given)
        bias = self._bias_for(usual)
        fit = self._by_strangers(self._labels.of_some_images(_FIRST_LOOK_IMAGES), found, bias)
        if fit and fit.share >= _MUCH and not (fit.share == 1 and fit.correction.is_distant):
            # Once more, on more boxes and from the mended ones, since the close-up goes only most of the way.
            labels = self._labels if fit.share < 1 else self._labels.of_some_images(_SECOND_FIT_IMAGES)
            fit = self._by_strangers(labels, found, bias, fit if fit.share == 1 else None) or (
                fit if fit.share == 1 else None
            )
        if fit and fit.share >= _MUCH:
            self._correct(fit, close_up)
        elif fit and not fit.correction.is_distant:
            self._hunch = fit

        labels = self._labels.of_some_images(_FIRST_LOOK_IMAGES * (3 if len(self._classes) > 1 else 1))
        survey = self._survey(labels, found, close_up)
        rates = usual.rates if usual else {}
        mixed = survey.wrong_class()
        if mixed and mixed.exceeds(rates.get("wrong_class", 0), self._margin_for(mixed)):
            self._rename(self._survey(self._labels, found, close_up).wrong_class() or mixed)
        on_nothing = survey.hidden().rate > _MOST_HIDDEN or not survey.tells_objects
        boxes = np.bincount(self._labels.label, minlength=len(self._classes))
        if not on_nothing and boxes.min() > _ABSENT_SHARE * len(self.given):
            return
        missing = survey.missing()
        # That no label is on an object is a fault, and not blindness, only if both witnesses see objects elsewhere.
        if (
            on_nothing
            and len(labels)
            and np.mean(missing.suspicion >= SURE) >= _MUCH
            and missing.exceeds(0, _MOST_HIDDEN)
        ):
            self._leave_out(replace(missing, kind="misplaced", suspicion=np.ones(len(self.given))))
        else:
            self._dropped_classes(missing, rates)

    def second_look(self, found: Found, folds: dict[str, int], usual: "Case") -> None:
        labels, trusted = self._labels, self._witnesses.close_up
        if not len(labels):
            self.blindness = None if self.faults else BLINDNESS["no boxes"]
            return
        lessons = trusted.lessons(self.kept)

        def adapted(without: Fit | None) -> CloseUp:
            faulty = [self.given[row].md5 for row in np.flatnonzero(without.faulty)] if without else []
            return trusted.cross_fitted(lessons[~np.isin(lessons.images, faulty)], folds)

        fit, guess = distant_fault(self.samples, labels, found, trusted)
        guess = guess if guess and (guess.share < 1 or guess.correction.onset) else None
        if self._hunch and not (
            fit or guess
        ):  # or the close-up would learn the faulty boxes as a second kind of object
            guess = self._by_strangers(labels, found, self._bias_for(usual), self._hunch)
        close_up, look = adapted(fit or guess), None
        if fit is None:
            look = close_up.look(self.samples, guess.mended(labels) if guess else labels, 2)
            fit = near_fault(self.samples, labels, look, None, BY_THE_SOURCE_ITSELF)
            if fit and fit.share < 1:  # once more, now that the faulty images need not be learnt from
                close_up = adapted(fit)
                again = close_up.look(self.samples, fit.mended(labels), 2)
                fit = near_fault(self.samples, labels, again, None, BY_THE_SOURCE_ITSELF)
        if fit and (fit.share < 1 or fit.correction.is_distant or fit.correction.onset is not None):
            self._correct(fit, close_up)
            labels, look = self._labels, None
        if not len(labels):
            return
        look = close_up.look(self.samples, labels, 2) if look is None or guess else look
        survey = Survey(self.samples, labels, found[self._kept[found.boxes.image]], look, close_up)
        if not survey.tells_objects or survey.hidden().rate > _MOST_HIDDEN:
            self.blindness = BLINDNESS["no objects"]
            return
        self._count(survey, usual.rates)
        if not self.faults and survey.recall < _MIN_RECALL:
            self.blindness = BLINDNESS["few found"]
        elif not self.faults and not can_measure(self.samples, labels, trusted):
            self.blindness = BLINDNESS["no edges"]

    def calibrate(self) -> None:
        """For reference images: how often the witnesses seem to find each fault in them, and any that is plain."""
        close_up, found, labels = self._witnesses.close_up, self._witnesses.trusted(self.given), self._labels
        if not len(labels):
            return
        if self._witnesses.held_out and (fit := self._by_strangers(labels, found, self.bias)):
            self._correct(fit, close_up)
            labels = self._labels
        look = close_up.look(self.samples, labels, 2)
        self.bias = bias_of(labels, look)
        survey = Survey(self.samples, labels, found[self._kept[found.boxes.image]], look, close_up)
        if survey.tells_objects:
            self._count(survey, {})

    def summary(self) -> SourceAudit:
        outcome = "blind" if self.blindness else "faulty" if self.faults else "clean"
        boxes = sum(len(sample.objects) for sample in self.given)
        return SourceAudit(self.name, len(self.given), boxes, outcome, self.blindness)  # type: ignore[arg-type]

    def scores(self) -> list[ImageScore]:
        scores = 0.8 * self._fault_scores * (not self.blindness) + 0.2 * self._other_scores
        return [
            ImageScore(sample.file, round(score, 6)) for sample, score in zip(self.given, scores.tolist(), strict=True)
        ]

    def _bias_for(self, usual: "Case | None") -> np.ndarray:
        """That on RW val says nothing about renders."""
        return usual.bias if usual and self._witnesses.held_out else np.zeros(4)

    def _by_strangers(self, labels: Boxes, found: Found, bias: np.ndarray, guess: Fit | None = None) -> Fit | None:
        close_up, passes = self._witnesses.close_up, 2 if guess else 3
        fit, guess = (None, guess) if guess else distant_fault(self.samples, labels, found, close_up)
        if fit or not len(labels):
            return fit
        look = close_up.look(self.samples, guess.mended(labels) if guess else labels, passes)
        fit = near_fault(
            self.samples, labels, look, bias, BY_ACCEPTED_DATA if self._witnesses.accepted else BY_REAL_ALONE
        )
        return fit if fit and can_measure(self.samples, fit.mended(labels), close_up) else None

    def _survey(self, labels: Boxes, found: Found, close_up: CloseUp) -> Survey:
        found = found[self._kept[found.boxes.image]]
        return Survey(self.samples, labels, found, close_up.look(self.samples, labels), close_up)

    def _margin_for(self, mixed: Count) -> float:
        """A stranger confuses classes, but seldom both ways, or with a class that the source then lacks."""
        used = set(self._labels.label.tolist())
        merged = not used & set(mixed.classes.values())
        swapped = set(mixed.classes) == set(mixed.classes.values())
        return _MARGIN_OF_A_MERGE if merged else _MARGIN_OF_A_SWAP if swapped else _MARGIN_ONE_WAY

    def _dropped_classes(self, missing: Count, usual: Rates) -> None:
        labels = self._labels
        for label in np.unique(missing.found.label).tolist():
            unboxed = missing.found[missing.found.label == label]
            in_images = np.isin(np.arange(len(self.given)), unboxed.image)
            often = (in_images & (missing.suspicion >= SURE)).sum()
            if (labels.label == label).sum() <= _ABSENT_SHARE * len(unboxed) and often >= max(
                5, (_ABSENT_IMAGES + usual.get("missing", 0)) * len(self.given)
            ):
                kind: Kind = "class_dropped" if len(labels) else "missing"
                # A stranger may give some of them another class, but they have no box all the same.
                self._leave_out(
                    replace(missing, kind=kind, found=replace(missing.found, label=np.full(len(missing.found), label)))
                )
                return

    def _count(self, survey: Survey, usual: Rates) -> None:
        counts = [
            each for each in (survey.wrong_class(), survey.misplaced(), survey.hidden(), survey.missing()) if each
        ]
        self.rates = {count.kind: count.hits / (count.among + _PRIOR_BOXES) for count in counts}
        self._other_scores = np.max([count.suspicion for count in counts], axis=0)
        plain = {count.kind: count for count in counts if count.exceeds(usual.get(count.kind, 0), _MARGINS[count.kind])}
        for count in counts:  # as much as the accepted data has
            had = self._witnesses.held_out and usual.get(count.kind, 0) >= _MARGINS[count.kind]
            if had and count.kind not in plain and count.exceeds(0, _MARGINS[count.kind]):
                self._leave_out(count, inherited=True)
        if "hidden" in plain and "missing" in plain:  # in the same images, they are boxes far from their objects
            hidden, missing = (plain[kind].suspicion >= 0.5 for kind in ("hidden", "missing"))
            if (hidden & missing).sum() > min(hidden.sum(), missing.sum()) / 2:
                parts = [plain.pop(kind) for kind in ("missing", "hidden", "misplaced") if kind in plain]
                worst = np.max([part.suspicion for part in parts], axis=0)
                plain["misplaced"] = replace(parts[0], kind="misplaced", suspicion=worst)
        for count in plain.values():
            if count.kind == "wrong_class":
                self._rename(count)
            else:
                self._leave_out(replace(count, kind=self._closer_kind(count)))

    def _closer_kind(self, count: Count) -> Kind:
        if count.kind == "misplaced" and spearmanr(np.arange(len(self.given)), count.suspicion).statistic > 0.35:
            return "drifting"
        if count.kind == "missing" and len(count.found):
            commonest = np.bincount(count.found.label).argmax()
            others = self._labels[(count.suspicion < 0.5)[self._labels.image]].label
            if (
                np.mean(count.found.label == commonest) >= 0.85
                and np.sum(others != commonest) >= 0.25 * len(others) > 0
            ):
                return "class_dropped"
        return count.kind

    def _correct(self, fit: Fit, close_up: CloseUp) -> None:
        changes, chance = changes_for(fit, self.samples, close_up)
        self._record(fit.correction.kind, chance, changes, fit.correction)

    def _rename(self, mixed: Count) -> None:
        names = {self._classes[old]: self._classes[new] for old, new in mixed.classes.items()}
        labels = self._labels
        touched = np.isin(np.arange(len(self.given)), labels.image[np.isin(labels.label, list(mixed.classes))])
        whole = np.mean(mixed.suspicion[touched] >= 0.5) >= 0.8
        if not (set(names) == set(names.values()) or (whole and len(set(names.values())) == len(names))):
            return self._leave_out(mixed)  # two classes have become one, which no renaming undoes
        chance = touched.astype(float) if whole else mixed.suspicion
        changes: Changes = {}
        for row in np.flatnonzero(chance > 1 - SURE).tolist():
            boxes = [box._replace(label=names.get(box.label, box.label)) for box in self.samples[row].boxes_as_written]
            if touched[row]:
                changes[row] = relabelled(self.samples[row], boxes) if chance[row] >= SURE else None
        return self._record("wrong_class", chance, changes, Correction("rename_classes", classes=names), mixed)

    def _leave_out(self, count: Count, inherited: bool = False) -> None:
        changes: Changes = dict.fromkeys(np.flatnonzero(count.suspicion > _DOUBT).tolist())
        self._record(count.kind, count.suspicion, changes, None, count, inherited)

    def _record(
        self,
        kind: Kind,
        chance: np.ndarray,
        changes: Changes,
        correction: Correction | None,
        count: Count | None = None,
        inherited: bool = False,
    ) -> None:
        chance = chance * self._kept
        files = [self.given[row].file for row in np.argsort(-chance, kind="stable") if chance[row] >= 0.5]
        if not files:
            return
        self._fault_scores = np.maximum(self._fault_scores, chance)
        for row, after in changes.items():
            if self._kept[row]:
                at_issue = count.found[count.found.image == row] if count else None
                pairs = zip(at_issue.label, at_issue.xyxyn.tolist(), strict=True) if at_issue else ()
                found = [(self._classes[label], xyxyn) for label, xyxyn in pairs]
                self.mends[self.given[row].file] = Mend(self.given[row], self.samples[row], after, kind, found)
                self.samples[row], self._kept[row] = after or self.samples[row], after is not None
        fault = Fault(kind, self.name, len(files) / len(self.given), correction, files, "", inherited)
        self.faults.append(replace(fault, message=describe_fault(fault, count, self._classes)))


def _natural_order(sample: Sample) -> list[tuple[int, str]]:
    """frame_9 comes before frame_10."""
    return [(len(part) * (index % 2), part) for index, part in enumerate(re.split(r"0*(\d+)", sample.name))]
