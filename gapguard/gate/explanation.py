"""Why a release got its verdict: what pulls BCE down, what is not covered, what changed, and where to look."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gapguard.audit.result import AuditResult
from gapguard.data.dataset import Sample
from gapguard.data.findings import NOT_JUDGED, Finding, errors
from gapguard.features.latents import Embedding
from gapguard.gap.gauge import box_geometry
from gapguard.gate.release import Release
from gapguard.gate.trend import ADDED, KEPT, REAL, Trend
from gapguard.measures import bce, neighbours
from gapguard.measures.boxes import drift

_MOST_LISTED = 12
_NOTABLE_DRIFT = 0.4
_NOTABLE_RATIO = 1.25
_MIN_VALUES = 8

_LESS_AND_MORE = {
    "brightness": ("darker", "brighter"),
    "contrast": ("flatter", "harsher"),
    "sharpness": ("blurrier", "sharper or noisier"),
}
_BOX_PROPERTIES = {
    "size": "box size",
    "aspect": "box aspect",
    "x": "box position across",
    "y": "box position down",
    "count": "boxes an image",
}


@dataclass(frozen=True)
class Pull:
    """What an image, or the images of a folder or class one by one, add to the candidate's mean BCE."""

    name: str
    images: int
    effect: float


@dataclass(frozen=True)
class Shift:
    """Medians. `drift` is the Kolmogorov-Smirnov distance from the accepted data to the release."""

    property: str
    real: float | None
    accepted: float
    release: float
    drift: float
    notable: bool


@dataclass(frozen=True)
class FileToCheck:
    file: str
    why: str


@dataclass(frozen=True)
class Explanation:
    causes: list[str]
    images: list[Pull]
    folders: list[Pull]
    classes: list[Pull]
    uncovered_real: list[str]  # the least resembled first
    shifts: list[Shift]
    files: list[FileToCheck]


def explain(
    real: Sequence[Sample],
    release: Release,
    roles: Sequence[Embedding],
    trend: Trend | None,
    audit: AuditResult | None,
    findings: Sequence[Finding],
) -> Explanation:
    whole = roles[REAL].bce_sums + roles[KEPT].bce_sums + roles[ADDED].bce_sums
    effects = list(zip(release.added, bce.leave_one_out(roles[ADDED].vectors, whole).tolist(), strict=True))
    images = _pulls(effects, lambda sample: [sample.file])
    shifts = _shifts(real, release.before, release.changed)

    files = {file: f"contract error: {finding.code}" for finding in errors(findings) for file in finding.files}
    files |= {file: "not judged" for finding in findings if finding.code == NOT_JUDGED for file in finding.files}
    for fault in audit.faults if audit else ():
        files |= {file: f"label fault: {fault.kind}" for file in fault.files if file not in files}
    if trend and trend.flagged:
        files |= {pull.name: "pulls latent BCE down" for pull in images if pull.name not in files}

    faults = audit.reasons[: len(audit.faults)] if audit else []
    return Explanation(
        causes=faults + [_describe(shift) for shift in shifts if shift.notable],
        images=images,
        folders=_pulls(effects, lambda sample: [posixpath.dirname(sample.file)]),
        classes=_pulls(effects, lambda sample: {box.label for box in sample.objects}),
        uncovered_real=_uncovered(real, roles),
        shifts=shifts,
        files=[FileToCheck(file, why) for file, why in files.items()],
    )


def _describe(shift: Shift) -> str:
    change = f"median {shift.property} goes from {shift.accepted:.3g} in the accepted data to {shift.release:.3g}."
    if shift.property not in _LESS_AND_MORE:
        return f"The {change}"
    return f"The frames are {_LESS_AND_MORE[shift.property][shift.release > shift.accepted]}: the {change}"


def _pulls(effects: Sequence[tuple[Sample, float]], names_of: Callable[[Sample], Iterable[str]]) -> list[Pull]:
    by_name = defaultdict(list)
    for sample, effect in effects:
        for name in names_of(sample):
            by_name[name].append(effect)
    pulls = (Pull(name, len(values), sum(values)) for name, values in by_name.items() if sum(values) < 0)
    return sorted(pulls, key=lambda pull: (pull.effect, pull.name))[:_MOST_LISTED]


def _uncovered(real: Sequence[Sample], roles: Sequence[Embedding]) -> list[str]:
    synthetic = np.concatenate([roles[KEPT].vectors, roles[ADDED].vectors])
    if not neighbours.can_compare(synthetic, roles[REAL].vectors):
        return []
    remoteness = neighbours.remoteness(synthetic, roles[REAL].vectors)
    return [real[row].file for row in np.argsort(-remoteness, kind="stable") if remoteness[row] > 1]


def _properties(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    pixels = {name: np.array([getattr(sample.facts, name) for sample in samples]) for name in _LESS_AND_MORE}
    return pixels | {_BOX_PROPERTIES[name]: values for name, values in box_geometry(samples).items()}


def _shifts(real: Sequence[Sample], accepted: Sequence[Sample], changed: Sequence[Sample]) -> list[Shift]:
    in_real, before, after = map(_properties, (real, accepted, changed))
    shifts = []
    for name in before:
        distance = drift(after[name], before[name]).mean
        if distance is not None:
            old, new = float(np.median(before[name])), float(np.median(after[name]))
            enough = min(len(before[name]), len(after[name])) >= _MIN_VALUES
            notable = enough and distance >= _NOTABLE_DRIFT and max(old, new) > _NOTABLE_RATIO * min(old, new)
            real_median = float(np.median(in_real[name])) if len(in_real[name]) else None
            shifts.append(Shift(name, real_median, old, new, distance, notable))
    return shifts
