"""What the witnesses saw of one source, in one of three looks. Each part is worked out once.

The look at the frames needs no detector, and comes first, so that the others see the frames the right way up.
The first look is by strangers: witnesses that know none of its labels. It finds what is wrong with most of the source.
The second is by witnesses that have learnt from the source's other half. They see it far better, and find what is
wrong with a part; but what is wrong everywhere, they would have learnt as right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gapguard.audit import placement, thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.case import Case
from gapguard.audit.close_up import CloseUp, Look
from gapguard.audit.counts import Tally
from gapguard.audit.fitting import Fit
from gapguard.audit.witnesses import Found, Witnesses
from gapguard.data.dataset import Sample
from gapguard.features.appearance import Appearance


@dataclass(frozen=True)
class Usual:
    """How the witnesses err on trusted images that they did not learn from."""

    rates: dict[str, float] = field(default_factory=dict)  # by the kind of fault that they seem to find
    bias: np.ndarray = field(default_factory=lambda: np.zeros(4))  # the close-up's


@dataclass(frozen=True)
class Evidence:
    samples: Sequence[Sample]
    labels: Boxes
    found: Found  # by the detector
    close_up: CloseUp
    witnesses: Witnesses
    usual: Usual
    looks: frozenset[str]  # its changes of look; strangers know untextured objects neither by class nor by outline
    passes: int  # of the close-up, over each box
    fit: Fit | None = None  # the correction that best brings the labels onto the objects
    taken: Look | None = None  # of the labels, if the search for `fit` has it already

    @classmethod
    def of(cls, case: Case, found: Found, witnesses: Witnesses, usual: Usual, passes: int) -> "Evidence":
        kept = case.in_kept_images(found)
        looks = frozenset(each.kind for each in case.faults if each.may_be_meant and each.share >= thresholds.MUCH)
        return cls(tuple(case.samples), case.labels, kept, witnesses.close_up, witnesses, usual, looks, passes)

    def after_mending(self, case: Case) -> "Evidence":
        return replace(Evidence.of(case, self.found, self.witnesses, self.usual, self.passes), close_up=self.close_up)

    @cached_property
    def look(self) -> Look:
        return self.taken or self.close_up.look(self.samples, self.labels, self.passes)

    @property
    def images(self) -> int:
        return len(self.samples)

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance(self.samples, self.close_up.backbone)

    @cached_property
    def distinctness(self) -> np.ndarray:
        return self.labels.distinctness(self.samples)

    @cached_property
    def gamma(self) -> float:
        """What makes them as bright as trusted images, or 1 if they nearly are. In the dark, objects seem smaller."""
        gamma = self.usual_look.log_brightness / self.appearance.log_brightness
        return gamma if max(gamma, 1 / gamma) >= thresholds.NOTABLE_GAMMA else 1.0

    @property
    def usual_look(self) -> Appearance:
        return self.witnesses.appearances[0]

    def presence(self, boxes: Boxes, samples: Sequence[Sample] = ()) -> np.ndarray:
        """How much each box looks like one object's, from 0 to 1."""
        return self.close_up.look(samples or self.samples, boxes).presence.clip(0, 1)

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.samples, self.labels, self.found, self.look, self.close_up)

    @cached_property
    def quick_tally(self) -> Tally:
        """Of some of the images, which is enough for a fault of most."""
        some = self.labels.of_some_images(thresholds.FIRST_LOOK_IMAGES * (3 if len(self.close_up.classes) > 1 else 1))
        return Tally(self.samples, some, self.found, self.close_up.look(self.samples, some), self.close_up)

    @cached_property
    def shows_objects(self) -> bool:
        """Otherwise nothing can be counted."""
        return bool(len(self.labels)) and not self.tally.is_on_nothing


def look_at_frames(case: Case, witnesses: Witnesses) -> Evidence:
    return Evidence.of(case, Found(case.labels[:0], np.empty(0)), witnesses, Usual(), passes=1)


def first_look(case: Case, witnesses: Witnesses, usual: Usual) -> Evidence:
    found = witnesses.trusted(case.samples)
    strangers = placement.Strangers(case.samples, found, witnesses.close_up, usual.bias, witnesses.limits)
    evidence, fit = Evidence.of(case, found, witnesses, usual, passes=1), strangers.fault_of_many(case.labels)
    if fit and fit.correction.resizes and evidence.gamma != 1:
        fit = replace(strangers, close_up=replace(witnesses.close_up, gamma=evidence.gamma)).fault_of_many(case.labels)
    return replace(evidence, fit=fit)


def second_look(case: Case, found: Found, folds: dict[str, int], first: Evidence, hunch: Fit | None) -> Evidence:
    """`hunch` is the first look's fit, if that was of too few images for it to decide."""
    evidence, trusted = Evidence.of(case, found, first.witnesses, first.usual, passes=2), first.close_up
    samples, labels, limits = case.samples, case.labels, thresholds.BY_THE_SOURCE_ITSELF
    if not len(labels):
        return evidence
    lessons, zoom = trusted.lessons(case.kept), trusted.backbone.zoom

    def adapted(without: Fit | None) -> CloseUp:
        """From faulty images it would learn a second kind of object, whose boxes are right as they are."""
        faulty = [samples[row].md5 for row in np.flatnonzero(without.faulty)] if without else []
        return trusted.cross_fitted(lessons[~np.isin(lessons.images, faulty)], folds)

    fit, guess = placement.distant_fault(samples, labels, found, trusted)
    guess = guess if guess and (guess.share < 1 or guess.correction.onset) else None
    if hunch and not (fit or guess or hunch.correction.is_distant):
        guess = hunch
    close_up, look = adapted(fit or guess), None
    if fit is None:
        look = close_up.look(samples, guess.mended(labels) if guess else labels, 2)
        fit = placement.near_fault(samples, labels, look, None, limits, zoom)
        if fit and fit.share < 1:  # once more, now that the faulty images are known
            close_up = adapted(fit)
            fit = placement.near_fault(
                samples, labels, close_up.look(samples, fit.mended(labels), 2), None, limits, zoom
            )
    return replace(evidence, close_up=close_up, fit=fit, taken=None if guess else look)
