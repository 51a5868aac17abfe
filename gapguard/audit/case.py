"""One source under audit, or several small ones together: the images as mended so far, and the faults on record."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.mending import Remedy, mended_like
from gapguard.audit.result import (
    AuditOutcome,
    Blindness,
    Cause,
    Correction,
    Diagnosis,
    Facts,
    ImageScore,
    JudgedSource,
    Mend,
    Nature,
)
from gapguard.audit.steering import Coverage, smallest_sure_share
from gapguard.audit.witnesses import Found
from gapguard.data.dataset import Sample, by_source, natural_order
from gapguard.data.findings import name_some


def grouped(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """By source. Those that are too small to judge alone are one group."""
    sources = by_source(samples)
    small = {name: each for name, each in sources.items() if len(each) < thresholds.FEWEST_ALONE}
    together = {name_some(small, 2): [sample for each in small.values() for sample in each]} if small else {}
    return dict(sorted(({name: each for name, each in sources.items() if name not in small} | together).items()))


class Case:
    def __init__(
        self, name: str, samples: Sequence[Sample], classes: Sequence[str], coverage: Coverage | None = None
    ) -> None:
        self.name, self.classes, self.coverage = name, classes, coverage or Coverage()
        self.is_undecided = False  # whether more frames might settle something that these only hint at
        self.given = sorted(samples, key=natural_order)
        self.samples = list(self.given)
        self.faults: list[Diagnosis] = []
        self.of_the_accepted_data: list[Diagnosis] = []  # which showed beside this source
        self.mends: dict[str, Mend] = {}
        self.blindness: Blindness | None = None
        self.doubts = np.zeros(len(samples))  # about each image, whether or not they amount to a fault
        self._chances = np.zeros(len(samples))  # that it has one of the faults
        self._kept = np.ones(len(samples), bool)
        # Copies of an image are one piece of evidence: the first is judged, and the others share its fate.
        _, firsts, which = np.unique([each.digest for each in self.given], return_index=True, return_inverse=True)
        self._original = firsts[which]

    @property
    def kept(self) -> list[Sample]:
        return [self.samples[row] for row in np.flatnonzero(self._kept)]

    @property
    def defects(self) -> list[Diagnosis]:
        return [fault for fault in self.faults if not fault.may_be_meant]

    @property
    def smallest_fault(self) -> float:
        """The share of its images from which a fault counts, and is sure to be met."""
        if self.coverage.of:
            return smallest_sure_share(len(self.given) - len(self.coverage.steered), len(self.given))
        return min(max(thresholds.LEAST_SHARE, thresholds.FEWEST_IMAGES / len(self.given)), 1)

    @cached_property
    def labels(self) -> Boxes:
        labels = Boxes.of(self.samples, self.classes)
        return labels[self._is_judged(labels.image)]

    def in_kept_images(self, found: Found) -> Found:
        return found[self._is_judged(found.boxes.image)]

    def record(self, remedy: Remedy, nature: Nature = "labels") -> None:
        """An image counts for the first fault that sets it aside, so a fault that has none left is none."""
        kind, changes, correction = remedy.kind, remedy.changes, remedy.correction
        if remedy.of_the_accepted_data:
            self.of_the_accepted_data.append(Diagnosis(kind, "", 1, correction, [], facts=Facts(sided_with=self.name)))
        if remedy.overrules:
            self.samples, self.faults, self._kept[:] = list(self.given), [], True
        chance = remedy.chance[self._original] * self._kept
        files = [self.given[row].file for row in np.argsort(-chance, kind="stable") if chance[row] >= 0.5]
        if not files or not self._stands_for_enough(files, correction):
            self.is_undecided |= bool(files)
            return
        self._chances = np.maximum(self._chances, chance * (nature != "look"))
        for row, original in enumerate(self._original.tolist()):
            if self._kept[row] and original in changes:
                mended = changes[original]
                mended = mended if mended and self.coverage.can_hand_on(mended.origin.donor, mended.name) else None
                after = mended and mended_like(self.samples[row], mended)
                own = remedy.at_issue[remedy.at_issue.image == original] if remedy.at_issue else None
                pairs = zip(own.label, own.xyxyn.tolist(), strict=True) if own else ()
                found = [(self.classes[label], xyxyn) for label, xyxyn in pairs]
                self.mends[self.given[row].file] = Mend(self.given[row], self.samples[row], after, kind, found)
                self.samples[row], self._kept[row] = after or self.samples[row], after is not None
        vars(self).pop("labels", None)
        for earlier in [each for each in self.faults if each.kind == kind and not (correction or each.correction)]:
            self.faults.remove(earlier)
            files = list(dict.fromkeys(earlier.files + files))
        seen = len(self.given) if self.coverage.of else None
        facts, share = replace(remedy.facts, can_mend=any(changes.values()), seen=seen), self._share_of(files)
        cause: Cause = "labels" if nature == "labels" else "frames"
        fault = Diagnosis(kind, self.name, share, correction, files, remedy.inherited, cause, nature == "look", facts)
        self.faults.append(fault)

    def _share_of(self, files: Sequence[str]) -> float:
        """Of the whole source. Odd frames stand for their kind alone."""
        steered, hit = self.coverage.steered, set(files)
        odd = (len(hit & each.files) / len(each.files) * each.share for each in self.coverage.odd)
        return max([len(hit - steered) / (len(self.given) - len(steered)), *odd])

    def _stands_for_enough(self, files: Sequence[str], correction: Correction | None) -> bool:
        """The witnesses err most on odd frames, so a fault of those alone must follow one rule, or be in most."""
        if correction or not self.coverage.steered:
            return True
        is_in_most = any(
            len(each.files.intersection(files)) >= thresholds.MOST_ODD * len(each.files) for each in self.coverage.odd
        )
        return is_in_most or self._share_of(files) >= thresholds.LEAST_SHARE

    def summaries(self) -> list[JudgedSource]:
        """One for each source. A small one that is far more doubted than the rest may hide among them: it is blind."""
        rows, doubted, summaries = defaultdict(list), self.doubts[self._original] >= 0.5, []
        for row, sample in enumerate(self.given):
            rows[sample.source].append(row)
        kinds = {fault.kind for fault in self.defects}
        at_fault = {file for fault in self.defects for file in fault.files}
        at_fault |= {file for file, mend in self.mends.items() if mend.after and mend.why in kinds}
        for source, own in rows.items():
            faulty, hits = any(self.given[row].file in at_fault for row in own), doubted[own].sum()
            usual = max((doubted.sum() - hits) / max(len(doubted) - len(own), 1), thresholds.STANDS_OUT)
            stands_out = 2 * hits >= len(own) and bdtrc(hits - 1, len(own), usual) < thresholds.STANDS_OUT / len(rows)
            blindness = self.blindness or ("too few" if stands_out and len(rows) > 1 and not faulty else None)
            outcome: AuditOutcome = "blind" if blindness else "faulty" if faulty else "clean"
            boxes = sum(len(self.given[row].objects) for row in own)
            images = self.coverage.of.get(source, len(own))
            summaries.append(JudgedSource(source, images, boxes, outcome, blindness, self.name, len(own)))
        return summaries

    def scores(self) -> list[ImageScore]:
        scores = (0.8 * self._chances * (not self.blindness) + 0.2 * self.doubts[self._original]).round(6).tolist()
        return [ImageScore(sample.file, score) for sample, score in zip(self.given, scores, strict=True)]

    def _is_judged(self, rows: np.ndarray) -> np.ndarray:
        return self._kept[rows] & (self._original[rows] == rows)
