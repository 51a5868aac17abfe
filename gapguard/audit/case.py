"""One source under audit, or several small ones together: the images as mended so far, and the faults on record."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from gapguard.audit.boxes import Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.corrections import Move
from gapguard.audit.counts import Count
from gapguard.audit.fitting import Fit
from gapguard.audit.mending import SURE, Changes, changes_for, origin_of, relabelled
from gapguard.audit.result import Correction, Fault, ImageScore, Kind, Mend, Outcome, SourceAudit
from gapguard.audit.witnesses import Found
from gapguard.audit.wording import BLINDNESS, describe_count, describe_fault, describe_move
from gapguard.data.dataset import Sample, by_source
from gapguard.data.findings import name_some

_DOUBT = 0.15  # an image that is more suspect than this is set aside by a repair
_NEARLY_ALL = 0.8
_FEWEST_ALONE = 20  # images; half of them teach the witnesses of the other half
_CHANCE = 0.05  # that one of the small sources stands out by luck; also the least rate of doubts that is usual


def grouped(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """By source. Those that are too small to judge alone are one group."""
    sources = by_source(samples)
    small = {name: each for name, each in sources.items() if len(each) < _FEWEST_ALONE}
    together = {name_some(small, 2): [sample for each in small.values() for sample in each]} if small else {}
    return dict(sorted(({name: each for name, each in sources.items() if name not in small} | together).items()))


class Case:
    def __init__(self, name: str, samples: Sequence[Sample], classes: Sequence[str]) -> None:
        self.name, self.classes = name, classes
        self.given = sorted(samples, key=natural_order)
        self.samples = list(self.given)
        self.faults: list[Fault] = []
        self.mends: dict[str, Mend] = {}
        self.blindness: str | None = None
        self.overruled: Move | None = None  # that the accepted data asks for, and RW does not
        self.doubts = np.zeros(len(samples))  # about each image, whether or not they amount to a fault
        self._chances = np.zeros(len(samples))  # that it has one of the faults
        self._kept = np.ones(len(samples), bool)
        # Copies of an image are one piece of evidence: the first is judged, and the others share its fate.
        _, firsts, which = np.unique([each.digest for each in self.given], return_index=True, return_inverse=True)
        self._original = firsts[which]

    @property
    def kept(self) -> list[Sample]:
        return [self.samples[row] for row in np.flatnonzero(self._kept)]

    @cached_property
    def labels(self) -> Boxes:
        labels = Boxes.of(self.samples, self.classes)
        return labels[self._is_judged(labels.image)]

    def in_kept_images(self, found: Found) -> Found:
        return found[self._is_judged(found.boxes.image)]

    def move(self, fit: Fit, close_up: CloseUp) -> None:
        move = fit.correction
        changes, chance = changes_for(fit, self.samples, close_up)
        self._record(move.kind, describe_move(move), chance, changes, Correction(move.name, move.values, move.onset))

    def rename(self, mixed: Count) -> None:
        names = {self.classes[old]: self.classes[new] for old, new in mixed.classes.items()}
        touched = np.isin(
            np.arange(len(self.given)), self.labels.image[np.isin(self.labels.label, list(mixed.classes))]
        )
        whole, swapped = np.mean(mixed.suspicion[touched] >= 0.5) >= _NEARLY_ALL, mixed.is_swap
        if not swapped and not (whole and len(set(names.values())) == len(names)):
            self.leave_out(mixed)  # two classes have become one, which no renaming undoes
            return
        chance = touched.astype(float) if whole and swapped else mixed.suspicion
        changes: Changes = {}
        for row in np.flatnonzero(touched & (chance > 1 - SURE)).tolist():
            boxes = [box._replace(label=names.get(box.label, box.label)) for box in self.samples[row].boxes_as_written]
            changes[row] = relabelled(self.samples[row], boxes) if chance[row] >= SURE else None
        correction = Correction("rename_classes", classes=names)
        self._record("wrong_class", describe_count(mixed, self.classes), chance, changes, correction)

    def leave_out(self, count: Count, inherited: bool = False) -> None:
        changes: Changes = dict.fromkeys(np.flatnonzero(count.suspicion > _DOUBT).tolist())
        what = describe_count(count, self.classes)
        self._record(count.kind, what, count.suspicion, changes, None, count.found, inherited)

    def summaries(self) -> list[SourceAudit]:
        """One for each source. A small one that is far more doubted than the rest may hide among them: it is blind."""
        rows, doubted, summaries = defaultdict(list), self.doubts[self._original] >= 0.5, []
        for row, sample in enumerate(self.given):
            rows[sample.source].append(row)
        at_fault = {file for fault in self.faults for file in fault.files}
        at_fault |= {file for file, mend in self.mends.items() if mend.after}
        for source, own in rows.items():
            faulty, hits = any(self.given[row].file in at_fault for row in own), doubted[own].sum()
            usual = max((doubted.sum() - hits) / max(len(doubted) - len(own), 1), _CHANCE)
            stands_out = 2 * hits >= len(own) and bdtrc(hits - 1, len(own), usual) < _CHANCE / len(rows)
            blindness = self.blindness or (
                BLINDNESS["too few"] if stands_out and len(rows) > 1 and not faulty else None
            )
            outcome: Outcome = "blind" if blindness else "faulty" if faulty else "clean"
            boxes = sum(len(self.given[row].objects) for row in own)
            summaries.append(SourceAudit(source, len(own), boxes, outcome, blindness, self.name))
        return summaries

    def scores(self) -> list[ImageScore]:
        scores = (0.8 * self._chances * (not self.blindness) + 0.2 * self.doubts[self._original]).round(6).tolist()
        return [ImageScore(sample.file, score) for sample, score in zip(self.given, scores, strict=True)]

    def _is_judged(self, rows: np.ndarray) -> np.ndarray:
        return self._kept[rows] & (self._original[rows] == rows)

    def _record(
        self,
        kind: Kind,
        what: str,
        chance: np.ndarray,
        changes: Changes,
        correction: Correction | None,
        at_issue: Boxes | None = None,
        inherited: bool = False,
    ) -> None:
        chance = chance[self._original] * self._kept
        files = [self.given[row].file for row in np.argsort(-chance, kind="stable") if chance[row] >= 0.5]
        if not files:
            return
        self._chances = np.maximum(self._chances, chance)
        for row, original in enumerate(self._original.tolist()):
            if self._kept[row] and original in changes:
                mended = changes[original]
                after = mended and relabelled(self.samples[row], mended.boxes_as_written, origin_of(mended))
                own = at_issue[at_issue.image == original] if at_issue else None
                pairs = zip(own.label, own.xyxyn.tolist(), strict=True) if own else ()
                found = [(self.classes[label], xyxyn) for label, xyxyn in pairs]
                self.mends[self.given[row].file] = Mend(self.given[row], self.samples[row], after, kind, found)
                self.samples[row], self._kept[row] = after or self.samples[row], after is not None
        vars(self).pop("labels", None)
        can_mend = any(changes.values())
        message = describe_fault(self.name, kind, len(files), len(self.given), what, can_mend)
        self.faults.append(Fault(kind, self.name, len(files) / len(self.given), correction, files, message, inherited))


def natural_order(sample: Sample) -> list[tuple[int, str]]:
    """frame_9 comes before frame_10."""
    return [(len(part) * (index % 2), part) for index, part in enumerate(re.split(r"0*(\d+)", sample.name))]
