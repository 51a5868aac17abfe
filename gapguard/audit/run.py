"""The audit of a release: each source's two looks, and what the accepted data had already."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gapguard.audit.case import Case, grouped, natural_order
from gapguard.audit.corrections import Move
from gapguard.audit.looks import Looks, Usual
from gapguard.audit.result import Audit, AuditResult, Fault, Outcome
from gapguard.audit.witnesses import Found, Witnesses
from gapguard.audit.wording import BLINDNESS, describe_overruled
from gapguard.data.dataset import Dataset, Sample
from gapguard.data.findings import counted, name_some
from gapguard.progress import log

if TYPE_CHECKING:
    from gapguard.workspace import Workspace

_ACCEPTED_RUN = 120  # images in a row, of each accepted source
_MIN_ACCEPTED = 8
_AS_MUCH = 0.75  # of a share; it is measured on a sample


def audit_labels(real: Dataset, accepted: Sequence[Sample], judged: Sequence[Sample], workspace: Workspace) -> Audit:
    """Judges each source of `judged`. Of `real`, only the train and val splits are used."""
    if not judged:
        return Audit(AuditResult("clean", ["There is nothing to audit: no image or label is new."]))
    log.info(f"Auditing the labels of {counted(len(judged), 'image')}")
    had = _throughout_accepted_sources(real, accepted, workspace)
    groups, distrusted = grouped(accepted), {fault.source for fault in had}
    trusted = [sample for name, samples in groups.items() if name not in distrusted for sample in samples]
    witnesses = Witnesses(real, trusted, judged, workspace)
    cases = [Case(name, samples, witnesses.classes) for name, samples in grouped(judged).items()]
    if not witnesses.can_learn:
        for case in cases:
            case.blindness = BLINDNESS["nothing trusted"]
        return _result(cases, [], had)

    usual, in_part = _calibrated(witnesses, workspace)
    looks = [Looks(case, witnesses, usual) for case in cases]
    for each in looks:
        each.first()
    folds = witnesses.folds(judged)
    lessons = [sample for each in looks for sample in each.lessons()]
    found = dict(zip(judged, witnesses.cross_fitted(judged, lessons, folds), strict=True))
    for each in looks:
        each.second(Found.of(each.case.given, [found[sample] for sample in each.case.given]), folds)

    sizes = Counter({name: len(samples) for name, samples in groups.items()})
    faults = [_compared(fault, had, in_part, sizes) for case in cases if not case.blindness for fault in case.faults]
    overruled = [_of_the_accepted_data(case.name, case.overruled, trusted) for case in cases if case.overruled]
    audit = _result(cases, faults, had + in_part + overruled)
    audit.result.reasons.extend(fault.message for fault in overruled)
    return replace(audit, detections={sample.file: each for sample, each in found.items()})


def _of_the_accepted_data(source: str, overruled: Move, accepted: Sequence[Sample]) -> Fault:
    """No image of it was judged, so none is listed."""
    names, undone = name_some(sample.source for sample in accepted), overruled.reversed()
    return Fault(undone.kind, names, 1.0, None, [], describe_overruled(names, source, undone))


def _calibrated(witnesses: Witnesses, workspace: Workspace) -> tuple[Usual, list[Fault]]:
    """Also the faults in the reference images, if those are accepted data. Without any, the result is cached."""
    key = _key(workspace, "usual", witnesses.photographs, witnesses.accepted, witnesses.reference)
    if stored := workspace.cache.get(key):
        bias = stored.pop("bias")
        return Usual({kind: float(rate) for kind, rate in stored.items()}, bias), []
    case = Case("accepted data", witnesses.reference, witnesses.classes)
    usual = Looks(case, witnesses, Usual()).calibrate()
    faults = case.faults if witnesses.held_out else []
    if not faults:
        workspace.cache.put(key, {"bias": usual.bias} | {kind: np.array(rate) for kind, rate in usual.rates.items()})
    return usual, faults


def _key(workspace: Workspace, what: str, *image_sets: Sequence[Sample]) -> str:
    code = [file.read_bytes().hex() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return workspace.backbone.key(what, code, [[sample.digest for sample in each] for each in image_sets])


def _throughout_accepted_sources(real: Dataset, accepted: Sequence[Sample], workspace: Workspace) -> list[Fault]:
    """By RW alone. A witness that learnt from such a source would pass its fault, and find fault with the mend."""
    faults = []
    for name, samples in grouped(accepted).items():
        samples = sorted(samples, key=natural_order)[:_ACCEPTED_RUN]
        key = _key(workspace, "sound", real.split("train"), samples)
        if len(samples) < _MIN_ACCEPTED or workspace.cache.get(key):
            continue
        witnesses = Witnesses(real, (), samples, workspace)
        case = Case(name, samples, witnesses.classes)
        if witnesses.can_learn:
            Looks(case, witnesses, Usual()).first()
        faults += case.faults
        if not case.faults:
            workspace.cache.put(key, {"sound": np.ones(1)})
    return faults


def _compared(fault: Fault, throughout: Sequence[Fault], in_part: Sequence[Fault], sizes: Counter[str]) -> Fault:
    """It is inherited if its own source, or the accepted data as a whole, has as much of it."""
    alike = [each for each in throughout if _same(each, fault)]
    shares = [each.share for each in alike if each.source == fault.source]
    shares += [each.share for each in in_part if _same(each, fault)]
    shares += [sum(each.share * sizes[each.source] for each in alike) / sizes.total()] if alike else []
    return replace(fault, inherited=fault.inherited or any(share >= _AS_MUCH * fault.share for share in shares))


def _same(first: Fault, second: Fault) -> bool:
    """Of one kind, and not in opposite directions."""
    ours, theirs = (fault.correction.values if fault.correction else () for fault in (first, second))
    return first.kind == second.kind and sum(a * b for a, b in zip(ours, theirs, strict=False)) >= 0


def _result(cases: Sequence[Case], faults: list[Fault], accepted_faults: list[Fault]) -> Audit:
    sources = sorted((each for case in cases for each in case.summaries()), key=lambda each: each.name)
    outcome: Outcome = "faulty" if faults else "blind" if any(each.blindness for each in sources) else "clean"
    faults = sorted(faults, key=lambda fault: (fault.inherited, -len(fault.files)))
    reasons = [fault.message + " The accepted data has as much of this." * fault.inherited for fault in faults]
    for why in dict.fromkeys(filter(None, (each.blindness for each in sources))):
        names = name_some(each.name for each in sources if each.blindness == why)
        reasons.append(f"{names}: its labels were not judged, since {why}.")
    if outcome == "clean":
        reasons = [
            f"The audit finds no fault in the labels of {counted(sum(each.images for each in sources), 'image')}."
        ]
    images = sorted((score for case in cases for score in case.scores()), key=lambda each: (-each.score, each.file))
    mends = {file: mend for case in cases if not case.blindness for file, mend in case.mends.items()}
    return Audit(AuditResult(outcome, reasons, faults, sources, images, accepted_faults), mends)
