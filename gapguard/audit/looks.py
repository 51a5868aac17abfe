"""The two looks at a source.

The first is by strangers: witnesses that know none of its labels. It finds what is wrong with most of the source. The
second is by witnesses that have learnt from the source's other half. They see it far better, and find what is wrong
with a part; but what is wrong everywhere, they would have learnt as right.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.stats import spearmanr

from gapguard.audit import placement
from gapguard.audit.boxes import Boxes
from gapguard.audit.case import Case
from gapguard.audit.close_up import CloseUp
from gapguard.audit.counts import Count, Survey
from gapguard.audit.fitting import Fit
from gapguard.audit.mending import SURE
from gapguard.audit.result import Kind
from gapguard.audit.second_opinions import Suspects, matching_gamma
from gapguard.audit.witnesses import Found, Witnesses
from gapguard.audit.wording import BLINDNESS
from gapguard.data.dataset import Sample

_FIRST_LOOK_IMAGES, _SECOND_FIT_IMAGES = 70, 150
_MUCH = 0.4  # a fault in fewer images is left to the second look
# By how much a rate must exceed that on trusted images: above what clean releases of cars, ships and the demo reach.
_MARGINS: dict[Kind, float] = {"wrong_class": 0.07, "misplaced": 0.15, "hidden": 0.05, "missing": 0.08}
# Strangers confuse classes, but seldom both ways, or with a class that the source then lacks.
_MARGIN_OF_A_MERGE, _MARGIN_OF_A_SWAP, _MARGIN_ONE_WAY = 0.2, 0.45, 0.75
_PRIOR_BOXES = 30  # so that two errors in a few reference boxes excuse nothing
_MIN_RECALL = 0.3
_MOST_HIDDEN = 0.7  # more, and the witnesses may be blind instead
_ABSENT_SHARE, _ABSENT_IMAGES = 0.1, 0.15
_FEW_BOXES = 30


@dataclass(frozen=True)
class Usual:
    """How the witnesses err on trusted images that they did not learn from."""

    rates: dict[str, float] = field(default_factory=dict)  # by the kind of fault that they seem to find
    bias: np.ndarray = field(default_factory=lambda: np.zeros(4))  # the close-up's


class Looks:
    def __init__(self, case: Case, witnesses: Witnesses, usual: Usual) -> None:
        self.case, self._witnesses, self._usual = case, witnesses, usual
        self._hunch: Fit | None = None  # of the first look, about too few images for it to decide

    def calibrate(self) -> Usual:
        """In the place of both looks, for the reference images."""
        case, close_up, is_synthetic = self.case, self._witnesses.close_up, bool(self._witnesses.held_out)
        if not len(case.labels):
            return Usual()
        found = self._witnesses.trusted(case.given)
        if is_synthetic and (fit := self._by_strangers(case.labels, found, close_up)):
            case.move(fit, close_up)
        look = close_up.look(case.samples, case.labels, 2)
        # The bias on RW val says nothing about renders.
        bias = placement.bias_of(case.labels, look) if is_synthetic else np.zeros(4)
        survey = Survey(case.samples, case.labels, case.in_kept_images(found), look, close_up)
        counts = self._count(survey) if survey.tells_objects else []
        return Usual({count.kind: float(count.hits / (count.among + _PRIOR_BOXES)) for count in counts}, bias)

    def first(self) -> None:
        found = self._witnesses.trusted(self.case.given)
        self._first_at_places(found)
        self._first_at_counts(found)

    def lessons(self) -> list[Sample]:
        """What the second look's detector may learn from. A run of like frames would teach it their fault."""
        doubted = {self.case.given[row].file for row in np.flatnonzero(self._hunch.faulty)} if self._hunch else set()
        return [sample for sample in self.case.kept if sample.file not in doubted]

    def second(self, found: Found, folds: dict[str, int]) -> None:
        case = self.case
        if not len(case.labels):
            case.blindness = None if case.faults else BLINDNESS["no boxes"]
            return
        survey = self._second_at_places(found, folds)
        if survey is None:
            return
        if not survey.tells_objects or survey.hidden().rate > _MOST_HIDDEN:
            case.blindness = BLINDNESS["no objects"]
            return
        self._count(survey)
        if case.faults:
            return
        if len(case.labels) < _FEW_BOXES and np.mean(case.doubts >= 0.5) >= 0.5:
            case.blindness = BLINDNESS["too few"]
        elif survey.recall < _MIN_RECALL:
            case.blindness = BLINDNESS["few found"]
        elif not placement.can_measure(case.samples, case.labels, self._witnesses.close_up):
            case.blindness = BLINDNESS["no edges"]

    def _by_strangers(self, labels: Boxes, found: Found, close_up: CloseUp, guess: Fit | None = None) -> Fit | None:
        samples, passes = self.case.samples, 2 if guess else 3
        fit, guess = (None, guess) if guess else placement.distant_fault(samples, labels, found, close_up)
        if fit or not len(labels):
            return fit
        look = close_up.look(samples, guess.mended(labels) if guess else labels, passes)
        limits = placement.BY_ACCEPTED_DATA if self._witnesses.accepted else placement.BY_REAL_ALONE
        fit = placement.near_fault(samples, labels, look, self._usual.bias, limits)
        # To strangers, a new and slimmer kind of object looks like tight boxes in a part of the source.
        if fit and fit.share < 1 and fit.correction.kind == "tight" and fit.overlap > placement.BY_REAL_ALONE.tight:
            return None
        return fit if fit and placement.can_measure(samples, fit.mended(labels), close_up) else None

    def _fault_of_many(self, found: Found, close_up: CloseUp) -> Fit | None:
        labels = self.case.labels
        fit = self._by_strangers(labels.of_some_images(_FIRST_LOOK_IMAGES), found, close_up)
        if fit and fit.share < 1:  # every image has to be asked whether it is one of them
            return self._by_strangers(labels, found, close_up)
        if fit and not fit.correction.is_distant:  # the close-up goes only most of the way
            return self._by_strangers(labels.of_some_images(_SECOND_FIT_IMAGES), found, close_up, fit) or fit
        return fit

    def _first_at_places(self, found: Found) -> None:
        case, witnesses = self.case, self._witnesses
        fit = self._fault_of_many(found, witnesses.close_up)
        gamma = matching_gamma(case.samples, witnesses.accepted or witnesses.photographs)
        if fit and fit.correction.resizes and gamma != 1:
            fit = self._fault_of_many(found, replace(witnesses.close_up, gamma=gamma))
        if not fit or fit.share < _MUCH:
            self._hunch = fit
        elif not self._is_exact(fit):
            arbiter = None if fit.correction.is_distant else witnesses.close_up_by_real_alone
            if arbiter and Suspects(case.samples, case.labels, fit).suit(replace(arbiter, gamma=gamma)):
                case.overruled = fit.correction
            else:
                case.move(fit, witnesses.close_up)

    def _is_exact(self, fit: Fit) -> bool:
        return not fit.correction.is_distant and Suspects(self.case.samples, self.case.labels, fit).are_exact()

    def _first_at_counts(self, found: Found) -> None:
        case, close_up = self.case, self._witnesses.close_up

        def survey_of(labels: Boxes) -> Survey:
            return Survey(
                case.samples, labels, case.in_kept_images(found), close_up.look(case.samples, labels), close_up
            )

        some = case.labels.of_some_images(_FIRST_LOOK_IMAGES * (3 if len(case.classes) > 1 else 1))
        survey = survey_of(some)
        if mixed := survey.wrong_class():
            merged = not set(mixed.classes.values()) & set(case.labels.label.tolist())
            margin = _MARGIN_OF_A_MERGE if merged else _MARGIN_OF_A_SWAP if mixed.is_swap else _MARGIN_ONE_WAY
            if mixed.exceeds(self._usual.rates.get("wrong_class", 0), margin):
                case.rename(survey_of(case.labels).wrong_class() or mixed)

        if survey.beside().exceeds(0, _MUCH):  # each in its own direction, or a correction would have fitted
            beside = survey_of(case.labels).beside()
            case.leave_out(replace(beside, kind=self._closer_kind(beside)))
            return
        on_nothing = survey.hidden().rate > _MOST_HIDDEN or not survey.tells_objects
        boxes = np.bincount(case.labels.label, minlength=len(case.classes))
        if not on_nothing and boxes.min() > _ABSENT_SHARE * len(case.given):
            return
        missing = survey.missing()
        # That no label is on an object is a fault, and not blindness, only if both witnesses see objects elsewhere.
        elsewhere = np.mean(missing.suspicion >= SURE) >= _MUCH and missing.exceeds(0, _MOST_HIDDEN)
        if on_nothing and len(some) and elsewhere:
            case.leave_out(replace(missing, kind="misplaced", suspicion=np.ones(len(case.given))))
        elif (label := self._dropped_class(missing, boxes)) is not None:
            # A stranger may give some of them another class, but they have no box all the same.
            objects = replace(missing.found, label=np.full(len(missing.found), label))
            case.leave_out(replace(missing, kind="class_dropped" if boxes.any() else "missing", found=objects))

    def _dropped_class(self, missing: Count, boxes: np.ndarray) -> int | None:
        often = max(5, (_ABSENT_IMAGES + self._usual.rates.get("missing", 0)) * len(self.case.given))
        for label in np.unique(missing.found.label).tolist():
            images = missing.found.image[missing.found.label == label]
            if (
                boxes[label] <= _ABSENT_SHARE * len(images)
                and (missing.suspicion[np.unique(images)] >= SURE).sum() >= often
            ):
                return label
        return None

    def _second_at_places(self, found: Found, folds: dict[str, int]) -> Survey | None:
        """Returns what is left to count, if anything."""
        case, labels, trusted = self.case, self.case.labels, self._witnesses.close_up
        lessons = trusted.lessons(case.kept)

        def adapted(without: Fit | None) -> CloseUp:
            """From faulty images it would learn a second kind of object, whose boxes are right as they are."""
            faulty = [case.given[row].md5 for row in np.flatnonzero(without.faulty)] if without else []
            return trusted.cross_fitted(lessons[~np.isin(lessons.images, faulty)], folds)

        fit, guess = placement.distant_fault(case.samples, labels, found, trusted)
        guess = guess if guess and (guess.share < 1 or guess.correction.onset) else None
        if self._hunch and not (fit or guess or self._hunch.correction.is_distant):
            guess = self._hunch
        close_up, look = adapted(fit or guess), None
        if fit is None:
            look = close_up.look(case.samples, guess.mended(labels) if guess else labels, 2)
            fit = placement.near_fault(case.samples, labels, look, None, placement.BY_THE_SOURCE_ITSELF)
            if fit and fit.share < 1:  # once more, now that the faulty images are known
                close_up = adapted(fit)
                again = close_up.look(case.samples, fit.mended(labels), 2)
                fit = placement.near_fault(case.samples, labels, again, None, placement.BY_THE_SOURCE_ITSELF)
        if fit and self._is_exact(fit):
            fit = None
        if fit and (fit.share < 1 or fit.correction.is_distant or fit.correction.onset is not None):
            case.move(fit, close_up)
            look = None
        if not len(case.labels):
            return None
        look = close_up.look(case.samples, case.labels, 2) if look is None or guess else look
        return Survey(case.samples, case.labels, case.in_kept_images(found), look, close_up)

    def _count(self, survey: Survey) -> list[Count]:
        counts = list(filter(None, (survey.wrong_class(), survey.misplaced(), survey.hidden(), survey.missing())))
        self.case.doubts = np.max([count.suspicion for count in counts], axis=0)
        plain: dict[str, Count] = {}
        for count in counts:
            usual, margin = self._usual.rates.get(count.kind, 0), _MARGINS[count.kind]
            if count.exceeds(usual, margin):
                plain[count.kind] = count
            elif self._witnesses.held_out and usual >= margin and count.exceeds(0, margin):
                self.case.leave_out(count, inherited=True)
        if "hidden" in plain and "missing" in plain:  # in the same images, they are boxes far from their objects
            hidden, missing = (plain[kind].suspicion >= 0.5 for kind in ("hidden", "missing"))
            if (hidden & missing).sum() > min(hidden.sum(), missing.sum()) / 2:
                parts = [plain.pop(kind) for kind in ("missing", "hidden", "misplaced") if kind in plain]
                worst = np.max([part.suspicion for part in parts], axis=0)
                plain["misplaced"] = replace(parts[0], kind="misplaced", suspicion=worst)
        for count in plain.values():
            # Witnesses that learnt the source's names, and still give two classes one name, cannot tell them apart.
            if count.kind == "wrong_class" and count.is_swap:
                self.case.rename(count)
            else:
                self.case.leave_out(replace(count, kind=self._closer_kind(count)))
        return counts

    def _closer_kind(self, count: Count) -> Kind:
        if count.kind == "misplaced" and np.ptp(count.suspicion):
            trend = spearmanr(np.arange(len(count.suspicion)), count.suspicion).statistic
            return "drifting" if trend > 0.35 else "misplaced"
        if count.kind == "missing" and len(count.found) and np.mean(count.found.label == count.commonest) >= 0.85:
            # Unless that class is nearly all that the source has anyway.
            sound = self.case.labels[(count.suspicion < 0.5)[self.case.labels.image]].label
            return "class_dropped" if len(sound) and np.mean(sound != count.commonest) >= 0.25 else "missing"
        return count.kind
