"""The audit of a release: each source's looks, and what the accepted data had already.

1. The frames are flipped, mirrored or have their channels swapped, to see whether that brings them nearer to the
   accepted data. Other changes of look are measured on the pixels.
2. Witnesses that learnt from the trusted data search for what is wrong with most of a source.
3. They go on to learn from half of the release, judge the other half, and swap. That shows what is wrong with a part.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapguard.audit import placement, thresholds
from gapguard.audit.case import Case, grouped
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence, Usual, first_look, look_at_frames, second_look
from gapguard.audit.faults import FAULTS
from gapguard.audit.faults.geometry import move_boxes
from gapguard.audit.fitting import Fit
from gapguard.audit.glimpses import glimpsed
from gapguard.audit.result import Audit, AuditOutcome, AuditSummary, Blindness, Diagnosis
from gapguard.audit.steering import Coverage, steered_sample
from gapguard.audit.witnesses import Found, Witnesses
from gapguard.cache import code_digest
from gapguard.data.dataset import Dataset, Sample, by_source, natural_order
from gapguard.data.findings import counted, name_some
from gapguard.data.sampling import drawn, is_large, sample_of
from gapguard.data.split import with_lessons
from gapguard.features.backbone import Backbone
from gapguard.progress import log
from gapguard.training.team import with_classes
from gapguard.workspace import Workspace

_ACCEPTED_FOR_STEERING = 5000  # images


def audit_labels(real: Dataset, accepted: Sequence[Sample], judged: Sequence[Sample], workspace: Workspace) -> Audit:
    """Judges each source of `judged`: a large one on a sample, which grows once if it leaves something undecided.

    Of `real`, only the train and val splits are used.
    """
    if not judged:
        return Audit(AuditSummary("clean"))
    sample = workspace.params.model.sample
    if not sample or not is_large(len(judged), sample):
        return audit_frames(real, accepted, glimpsed_by_source(judged, workspace), workspace)[0]
    sources = by_source(judged).values()
    # Each has as good a chance to show a fault of its own, however small its share of the release.
    size = max(sample // len(sources), min(sample, thresholds.FEWEST_SAMPLED))
    usual = drawn(accepted, _ACCEPTED_FOR_STEERING)
    for each in (size, 2 * size):
        samples = [steered_sample(own, usual, each) if len(own) > each else (own, Coverage()) for own in sources]
        frames = glimpsed_by_source([frame for own, _ in samples for frame in own], workspace)
        audit, is_undecided = audit_frames(real, accepted, frames, workspace, [coverage for _, coverage in samples])
        if not is_undecided:
            break
    return audit


def glimpsed_by_source(frames: Sequence[Sample], workspace: Workspace) -> list[Sample]:
    """In the order given."""
    seen = {each.file: each for group in grouped(frames).values() for each in glimpsed(group, workspace.cutter)}
    return [seen[frame.file] for frame in frames]


def audit_frames(
    real: Dataset,
    accepted: Sequence[Sample],
    judged: Sequence[Sample],
    workspace: Workspace,
    coverages: Sequence[Coverage] = (),
) -> tuple[Audit, bool]:
    """Of all these frames. Also whether more might settle something."""
    log.info(f"Auditing {counted(len(judged), 'image')}")
    params = workspace.params
    real = with_lessons(with_classes(real, [*accepted, *judged]), params.data, params.contract.duplicate_tolerance)
    groups = grouped(accepted)
    had = [fault for each in groups.items() for fault in _by_real_alone(real, *each, workspace)]
    distrusted = {fault.source for fault in had}
    trusted = [sample for name, samples in groups.items() if name not in distrusted for sample in samples]
    witnesses = Witnesses(real, sample_of(trusted, params.model.sample), judged, workspace)
    cases = [
        Case(name, samples, witnesses.classes, _coverage_of(samples, coverages))
        for name, samples in grouped(judged).items()
    ]
    if not witnesses.can_learn:
        for case in cases:
            case.blindness = "nothing trusted"
        return _result(cases, [], had), False

    usual, in_part = _calibrated(witnesses, workspace.backbone)
    for case in cases:
        examine(case, look_at_frames(case, witnesses), "frames")
    firsts = [first_look(case, witnesses, usual) for case in cases]
    hunches = [each.fit if each.fit and each.fit.share < thresholds.MUCH else None for each in firsts]
    for case, evidence in zip(cases, firsts, strict=True):
        examine(case, evidence, "first")

    now = {sample.file: sample for case in cases for sample in case.samples}
    judged = [now[sample.file] for sample in judged]
    folds = witnesses.folds(judged)
    lessons = [sample for case, hunch in zip(cases, hunches, strict=True) for sample in _lessons(case, hunch)]
    found = dict(zip((each.file for each in judged), witnesses.cross_fitted(judged, lessons, folds), strict=True))
    for case, first, hunch in zip(cases, firsts, hunches, strict=True):
        own = Found.of(case.given, [found[sample.file] for sample in case.given])
        evidence = examine(case, second_look(case, own, folds, first, hunch), "second")
        case.doubts = evidence.tally.doubts if evidence.shows_objects else case.doubts
        case.blindness = _blindness(case, evidence)

    sizes = Counter({name: len(samples) for name, samples in groups.items()})
    sure = [each for case in cases for each in case.faults if (case.kept if each.may_be_meant else not case.blindness)]
    faults = [_compared(fault, had, in_part, sizes) for fault in sure]
    names = name_some(sample.source for sample in trusted)
    blamed = [replace(fault, source=names) for case in cases for fault in case.of_the_accepted_data]
    is_undecided = any(each.coverage.of and _might_be_settled(each) for each in cases)
    return replace(_result(cases, faults, had + in_part + blamed), detections=found), is_undecided


def _coverage_of(samples: Sequence[Sample], coverages: Sequence[Coverage]) -> Coverage:
    sources = {sample.source for sample in samples}
    return sum((each for each in coverages if sources & each.of.keys()), Coverage())


def _might_be_settled(case: Case) -> bool:
    return not case.defects and (case.is_undecided or case.blindness in ("no boxes", "too few"))


def examine(case: Case, evidence: Evidence, look: str) -> Evidence:
    """Returns the evidence on the source as it is then."""
    for fault in FAULTS:
        measured = fault.measure(evidence) if fault.look == look else None
        if measured is not None and fault.counts(measured, evidence):
            case.record(remedy := fault.undo(measured, evidence), fault.nature)
            # The second look's counts are all taken from the same images, so that each keeps its true rate.
            if remedy.changes and (remedy.correction or look != "second" or fault.nature == "frames"):
                evidence = evidence.after_mending(case)
    return evidence


def _lessons(case: Case, hunch: Fit | None) -> list[Sample]:
    """What the second look's detector may learn from. A run of like frames would teach it their fault."""
    doubted = {case.given[row].file for row in np.flatnonzero(hunch.faulty)} if hunch else set()
    return [sample for sample in case.kept if sample.file not in doubted]


def _blindness(case: Case, evidence: Evidence) -> Blindness | None:
    if not len(evidence.labels):
        return None if case.defects else "no boxes"
    if not evidence.shows_objects and all(fault.cause == "labels" for fault in case.defects):
        return "no objects"
    if case.defects:
        return None
    if len(evidence.labels) < thresholds.FEW_BOXES and np.mean(case.doubts >= 0.5) >= 0.5:
        return "too few"
    if evidence.tally.recall < thresholds.MIN_RECALL:
        return "few found"
    return None if evidence.witnesses.close_up.can_measure(case.samples, case.labels) else "no edges"


def _calibrated(witnesses: Witnesses, backbone: Backbone) -> tuple[Usual, list[Diagnosis]]:
    """Also the faults in the reference images, if those are accepted data. Without any, the result is cached."""
    key = _key(backbone, "usual", witnesses.photographs, witnesses.accepted, witnesses.reference)
    if stored := backbone.cache.get(key):
        bias = stored.pop("bias")
        return Usual({kind: float(rate) for kind, rate in stored.items()}, bias), []
    case = Case("accepted data", witnesses.reference, witnesses.classes)
    usual = _usual_errors(case, witnesses) if len(case.labels) else Usual()
    if not case.faults:
        backbone.cache.put(key, {"bias": usual.bias} | {kind: np.array(rate) for kind, rate in usual.rates.items()})
    return usual, case.faults


def _usual_errors(case: Case, witnesses: Witnesses) -> Usual:
    found, bias = witnesses.trusted(case.given), np.zeros(4)
    evidence = Evidence.of(case, found, witnesses, Usual(), passes=2)
    if witnesses.held_out:  # the real val split is taken as it is, and the bias on it says nothing about renders
        strangers = placement.Strangers(case.samples, found, witnesses.close_up, bias, witnesses.limits)
        if fit := strangers.fault(case.labels):
            case.record(move_boxes(fit, evidence))
            evidence = evidence.after_mending(case)
        bias = placement.bias_of(evidence.labels, evidence.look)
        examine(case, evidence, "second")
    measured = (fault.measure(evidence) for fault in FAULTS if fault.look == "second")
    counts = [each for each in measured if isinstance(each, Count)]
    return Usual({each.name: float(each.hits / (each.among + thresholds.PRIOR_BOXES)) for each in counts}, bias)


def _key(backbone: Backbone, what: str, *image_sets: Sequence[Sample]) -> str:
    return backbone.key(what, code_digest(), [[sample.digest for sample in each] for each in image_sets])


def _by_real_alone(real: Dataset, name: str, accepted: Sequence[Sample], workspace: Workspace) -> list[Diagnosis]:
    """What is wrong throughout an accepted source. A witness that learnt from it would find fault with the mend."""
    samples = glimpsed(heapq.nsmallest(thresholds.ACCEPTED_RUN, accepted, natural_order), workspace.cutter)
    key = _key(workspace.backbone, "sound", real.split("train"), samples)
    if len(samples) < thresholds.FEWEST_ACCEPTED or workspace.cache.get(key):
        return []
    witnesses = Witnesses(real, (), samples, workspace)
    case = Case(name, samples, witnesses.classes)
    if witnesses.can_learn:
        examine(case, look_at_frames(case, witnesses), "frames")
        examine(case, first_look(case, witnesses, Usual()), "first")
    if not case.defects:
        workspace.cache.put(key, {"sound": np.ones(1)})
    return case.defects


def _compared(
    fault: Diagnosis, throughout: Sequence[Diagnosis], in_part: Sequence[Diagnosis], sizes: Counter[str]
) -> Diagnosis:
    """It is inherited if its own source, or the accepted data as a whole, has as much of it."""
    alike = [each for each in throughout if _same(each, fault)]
    shares = [each.share for each in alike if each.source == fault.source]
    shares += [each.share for each in in_part if _same(each, fault)]
    shares += [sum(each.share * sizes[each.source] for each in alike) / sizes.total()] if alike else []
    return replace(fault, inherited=fault.inherited or any(each >= thresholds.AS_MUCH * fault.share for each in shares))


def _same(first: Diagnosis, second: Diagnosis) -> bool:
    """Of one kind, and not in opposite directions."""
    ours, theirs = (fault.correction.values if fault.correction else () for fault in (first, second))
    return first.kind == second.kind and sum(a * b for a, b in zip(ours, theirs, strict=False)) >= 0


def _result(cases: Sequence[Case], faults: list[Diagnosis], accepted_faults: list[Diagnosis]) -> Audit:
    sources = sorted((each for case in cases for each in case.summaries()), key=lambda each: each.name)
    is_faulty, is_blind = any(not each.may_be_meant for each in faults), any(each.blind_because for each in sources)
    outcome: AuditOutcome = "faulty" if is_faulty else "blind" if is_blind else "clean"
    faults = sorted(faults, key=lambda fault: (fault.may_be_meant, fault.inherited, -len(fault.files), fault.cause))
    images = sorted((score for case in cases for score in case.scores()), key=lambda each: (-each.score, each.file))
    mends = {file: mend for case in cases if not case.blindness for file, mend in case.mends.items()}
    smallest = max(case.smallest_fault for case in cases)
    return Audit(AuditSummary(outcome, faults, sources, images, accepted_faults, smallest), mends)
