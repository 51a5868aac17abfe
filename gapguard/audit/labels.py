"""Boxes that seem shifted, loose or missing, going by where the baseline's detector finds the objects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gapguard.data.dataset import Sample, corners
from gapguard.data.detections import Detections
from gapguard.measures.boxes import areas, centres, intersections, iou

Fault = Literal["shifted", "loose", "tight", "missing", "wrong_class"]

_MIN_CONFIDENCE = 0.4
_AGREEING_IOU = 0.5
_TOUCHING_IOU = 0.03
_SIZE_RATIO = 1.35
_MIN_DETECTIONS = 5
_MIN_EXCESS_SHARE = 0.15  # over the accepted data's share, since the detector makes mistakes of its own
_MISPLACED: tuple[Fault, ...] = ("shifted", "loose", "tight")
# On cars, ships and the demo, sound releases reach a share of 0.22, and those with every box misplaced start at 0.88.
_NEARLY_ALL, _FEW, _ENOUGH_OBJECTS = 0.75, 0.25, 50

_WORDING: dict[Fault, str] = {
    "shifted": "Boxes seem shifted: {} lie beside their box. Check whether the exporter writes corners for centres.",
    "loose": "Boxes seem loose: {} have a box that is far too large. Check the exporter's scale and padding.",
    "tight": "Boxes seem too tight: {} have a box that is far too small. Check the exporter's scale.",
    "missing": "Labels seem missing: {} have no box. Check that the exporter labels every object.",
    "wrong_class": "Classes seem mixed up: {} have a box of another class. Check the order of the class names.",
}


@dataclass(frozen=True)
class Suspect:
    file: str
    faults: list[Fault]
    detections: list[list[float]]  # the corners of the objects at issue


@dataclass(frozen=True)
class LabelAudit:
    objects: int  # found by the detector in the release
    shares: dict[Fault, float]
    accepted_shares: dict[Fault, float]
    widespread: list[Fault]
    suspects: list[Suspect]

    @property
    def nearly_all_misplaced(self) -> bool:
        ours, accepted = (sum(side[fault] for fault in _MISPLACED) for side in (self.shares, self.accepted_shares))
        return self.objects >= _ENOUGH_OBJECTS and ours >= _NEARLY_ALL and accepted <= _FEW

    def describe(self) -> list[str]:
        found = f"of the {self.objects:,} objects that the baseline's detector finds in the release"
        return [
            _WORDING[fault].format(
                f"{self.shares[fault]:.0%} {found} ({self.accepted_shares[fault]:.0%} in accepted data)"
            )
            for fault in self.widespread
        ]


Detected = tuple[Sequence[Sample], Sequence[Detections]]


def audit_labels(release: Detected, accepted: Detected, classes: Sequence[str]) -> LabelAudit:
    objects, shares, suspects = _survey(release, classes)
    _, accepted_shares, _ = _survey(accepted, classes)
    widespread = [
        fault
        for fault in sorted(shares, key=lambda fault: -shares[fault])
        if objects >= _MIN_DETECTIONS and shares[fault] - accepted_shares[fault] >= _MIN_EXCESS_SHARE
    ]
    suspects.sort(key=lambda suspect: (-sum(fault in widespread for fault in suspect.faults), -len(suspect.faults)))
    return LabelAudit(objects, shares, accepted_shares, widespread, suspects)


def _survey(detected: Detected, classes: Sequence[str]) -> tuple[int, dict[Fault, float], list[Suspect]]:
    objects, suspects = 0, []
    counts: Counter[Fault] = Counter()
    for sample, found in zip(*detected, strict=True):
        rows = found.objects(_MIN_CONFIDENCE).rows
        objects += len(rows)
        faulty = [(fault, row[:4].tolist()) for row in rows if (fault := _fault(row, sample, classes))]
        counts.update(fault for fault, _ in faulty)
        if faulty:
            suspects.append(Suspect(sample.file, [fault for fault, _ in faulty], [xyxyn for _, xyxyn in faulty]))
    return objects, {fault: counts[fault] / max(objects, 1) for fault in _WORDING}, suspects


def _fault(detection: np.ndarray, sample: Sample, classes: Sequence[str]) -> Fault | None:
    found, labels = detection[None, :4], corners(sample.objects)
    overlaps = iou(found, labels)[0]
    ignored = intersections(found, corners([box for box in sample.boxes if box.crowd])) / areas(found)
    if overlaps.max(initial=0) < _AGREEING_IOU <= ignored.max(initial=0):
        return None
    if overlaps.max(initial=0) < _TOUCHING_IOU:
        return "missing"
    best = int(overlaps.argmax())
    if overlaps[best] >= _AGREEING_IOU:
        return None if sample.objects[best].label == classes[int(detection[5])] else "wrong_class"
    ratio = np.sqrt(areas(labels)[best] / areas(found)[0])
    larger_sides = np.maximum(labels[best, 2:] - labels[best, :2], found[0, 2:] - found[0, :2])
    concentric = (np.abs(centres(labels)[best] - centres(found)[0]) / larger_sides).max() < 0.25
    if concentric and ratio > _SIZE_RATIO:
        return "loose"
    return "tight" if concentric and ratio < 1 / _SIZE_RATIO else "shifted"
