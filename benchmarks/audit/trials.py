"""The releases that the audit is tried on, and what it made of each."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cleanlab.object_detection.rank import get_label_quality_scores
from sklearn.metrics import roc_auc_score

from benchmarks.audit.families import Family, Setting
from benchmarks.audit.faults import FAULTS, inject
from benchmarks.audit.frames import FRAME_FAULTS
from gapguard.audit.result import Audit
from gapguard.audit.run import audit_labels
from gapguard.data.dataset import Sample, corners
from gapguard.measures.boxes import iou

SHARES = (1.0, 0.25)

QUICK_FAMILIES = ("cars", "demo")

_CLEAN_APART, _NOT_QUICK = 3, ("night", "greyscale", "randomised")
_CHANGED_IOU = 0.9
_MIN_CLASS_SHARE = 0.1
_FRAME_TRIALS = [(name, share) for name, fault in FRAME_FAULTS.items() for share in fault.shares]


@dataclass(frozen=True)
class Trial:
    name: str  # of the fault, or of what was done to a clean release
    share: float  # 0 for a clean one
    setting: Setting

    @property
    def title(self) -> str:
        return f"{self.name}, {self.share:g}: {self.setting.title}"


def trials(family: Family) -> Iterator[Trial]:
    """The faults take turns through the sources and their settings."""
    yield from (Trial(name, 0, setting) for name, setting in family.clean_releases())
    by_source = [family.settings(source) for source in family.sources]
    for number, (name, fault) in enumerate(FAULTS.items()):
        fit = [each for each in by_source if not fault.needs_classes or len(_classes(each[0].release)) > 1]
        for part, share in enumerate(SHARES if fit else ()):
            yield Trial(name, share, fit[(number // 3 + part) % len(fit)][(number + 2 * part) % 3])
    sources = list(family.sources)
    for turn, (name, share) in enumerate(_FRAME_TRIALS, len(family.name)):  # so that families get other settings
        settings = family.settings(sources[turn % len(sources)], partial(family.repainted, name, share))
        yield Trial(name, share, settings[(turn + turn // len(sources)) % 3])


def quick_trials(family: Family) -> Iterator[Trial]:
    """Each fault once, on one of the two families, at alternating shares; and every third clean release."""
    every, names = list(trials(family)), list(FAULTS)
    yield from [trial for trial in every if not trial.share and trial.name not in _NOT_QUICK][::_CLEAN_APART]
    for trial in (trial for trial in every if trial.name in FAULTS):
        number = names.index(trial.name)
        home = "demo" if FAULTS[trial.name].needs_classes else QUICK_FAMILIES[number // 2 % 2]
        if home == family.name and trial.share == SHARES[(number + number // 4) % 2]:
            yield trial


def _classes(samples: Sequence[Sample]) -> list[str]:
    counts = Counter(box.label for sample in samples for box in sample.objects)
    return [label for label, count in counts.most_common() if count >= _MIN_CLASS_SHARE * counts.total()]


def record(family: Family, trial: Trial) -> dict[str, Any]:
    truth = release = trial.setting.release
    if trial.name in FAULTS:
        release = inject(FAULTS[trial.name], truth, trial.share, _classes(truth))
    started = time.process_time()
    audit = audit_labels(family.real, trial.setting.accepted, release, family.workspace)
    result = audit.summary
    found = {
        "name": trial.name,
        "share": trial.share,
        "setting": trial.setting.title,
        "seconds": round(time.process_time() - started, 1),
        "outcome": result.outcome,
        "faults": [[fault.kind, round(fault.share, 3), fault.inherited] for fault in result.faults],
        "blocks": result.brings_faults,
        "images": len(release),
        "touched": len(audit.mends),
    }
    if trial.name not in FAULTS:
        return found
    bad = np.array([_differs(ours, true) for ours, true in zip(release, truth, strict=True)])
    files = {file for fault in result.faults for file in fault.files}
    listed = np.array([sample.file in files for sample in release])
    mended = [audit.mends[sample.file].after if sample.file in audit.mends else sample for sample in release]
    pairs = [(ours, true) for ours, true, was_bad in zip(mended, truth, bad, strict=True) if ours and was_bad]
    overlaps = [each for ours, true in pairs for each in _overlaps(ours, true)]
    found |= {"bad": bad.sum(), "listed": listed.sum(), "listed_and_bad": (bad & listed).sum(), "bad_kept": len(pairs)}
    found["iou"] = round(float(np.mean(overlaps)), 4) if overlaps else None
    if trial.share < 1 and bad.any():
        scores = {each.file: each.score for each in result.images}
        found["auroc"] = round(roc_auc_score(bad, [scores[sample.file] for sample in release]), 4)
        peers = (_object_lab(release, audit, sorted(family.real.classes), boost) for boost in (1, 1.7))
        found["peer_auroc"] = round(max(roc_auc_score(bad, -each) for each in peers), 4)
    return found


def _overlaps(ours: Sample, true: Sample) -> np.ndarray:
    same_class = np.equal.outer(*([box.label for box in each.objects] or np.empty(0, str) for each in (ours, true)))
    return (iou(corners(ours.objects), corners(true.objects)) * same_class).max(axis=1, initial=0)


def _differs(ours: Sample, true: Sample) -> bool:
    return len(ours.objects) != len(true.objects) or bool((_overlaps(ours, true) < _CHANGED_IOU).any())


def _object_lab(release: Sequence[Sample], audit: Audit, classes: Sequence[str], boost: float) -> np.ndarray:
    """It heeds a detection with no box only from a confidence of 0.95, which `boost` helps a small detector reach."""
    labels, predictions = [], []
    for sample in release:
        pixels, rows = (sample.facts.width, sample.facts.height) * 2, audit.detections[sample.file].rows
        indices = np.array([classes.index(box.label) for box in sample.objects], int)
        labels.append({"bboxes": corners(sample.objects) * pixels, "labels": indices})
        scaled = np.column_stack([rows[:, :4] * pixels, (rows[:, 4] * boost).clip(max=1)])
        predictions.append(np.fromiter((scaled[rows[:, 5] == label] for label in range(len(classes))), object))
    return get_label_quality_scores(labels, predictions, verbose=False)
