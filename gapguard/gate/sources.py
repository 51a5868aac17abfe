"""A verdict for each source of a release: the same table, on what the stages found about that source."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from gapguard.audit.result import AuditResult
from gapguard.data.findings import Finding
from gapguard.gate.findings import faults_among
from gapguard.gate.release import Release
from gapguard.gate.result import SourceVerdict
from gapguard.gate.trend import Trend
from gapguard.gate.verdict import CONTRACT, LABELS, VERDICTS, Decision, Stages, decide, was_seen


def blocked_before_the_trial(release: Release, stages: Stages) -> list[str]:
    return [name for name in release.sources if decide(_about(name, release, stages)) in (CONTRACT, LABELS)]


def can_merge_alone(sources: Sequence[SourceVerdict], release: Release, stages: Stages) -> list[str]:
    return [each.name for each in sources if each.verdict != "block" and was_seen(_about(each.name, release, stages))]


def source_verdicts(
    release: Release, stages: Stages, trend_of: Callable[[Release], Trend | None]
) -> list[SourceVerdict]:
    whole = decide(stages)
    at_fault = [name for finding in faults_among(stages.findings) for name in _folders(finding, release)]
    sizes = dict.fromkeys(filter(None, at_fault), 0) | release.sources
    decisions = dict.fromkeys(sizes, whole)
    if len(sizes) > 1 and whole.verdict != "pass":
        for name in sizes:
            own = _about(name, release, stages)
            if own.trend and own.trend.flagged:
                own = replace(own, trend=trend_of(release.only([name])))
            decisions[name] = min(decide(own), whole, key=lambda each: VERDICTS.index(each.verdict))
        decisions |= dict.fromkeys(
            _only_together(decisions, whole), whole._replace(why=f"with the others, {whole.why}")
        )
    return [SourceVerdict(name, sizes[name], *decisions[name]) for name in sorted(sizes)]


def _only_together(decisions: Mapping[str, Decision], whole: Decision) -> Collection[str]:
    """Where no source earns the release's verdict alone, those that are not clear share it, or else all."""
    if any(each.verdict == whole.verdict for each in decisions.values()):
        return ()
    return [name for name, each in decisions.items() if each.verdict != "pass"] or list(decisions)


def _about(name: str, release: Release, stages: Stages) -> Stages:
    """A finding about no one source, such as a broken list of classes, is about them all."""
    findings = [each for each in faults_among(stages.findings) if _folders(each, release) & {name, None}]
    trial = stages.trial if name in release.sources else None
    if trial and name in trial.sources:
        trial = replace(trial, outcome=trial.sources[name].outcome)
    return replace(stages, findings=findings, audit=stages.audit and _audit_of(name, stages.audit), trial=trial)


def _audit_of(name: str, audit: AuditResult) -> AuditResult:
    own = next((each for each in audit.sources if each.name == name), None)
    if own is None:
        return replace(audit, outcome="clean", faults=[], sources=[])
    faults = [fault for fault in audit.faults if fault.source == own.judged_as and own.outcome == "faulty"]
    return replace(audit, outcome=own.outcome, faults=faults, sources=[own])


def _folders(finding: Finding, release: Release) -> set[str | None]:
    """The source of each of its files, even a source of which no image could be read."""
    found: set[str | None] = set() if finding.files else {None}
    sources = {each.name: {sample.source for sample in each.samples} for each in release.candidate}
    for file in map(PurePosixPath, finding.files):
        root = max((name for name in sources if file.is_relative_to(name)), key=len, default=None)
        parts = file.relative_to(root).parts if root else ()
        folder = f"{root}/{parts[0]}" if len(parts) > 1 else None
        found.add(root if root and root in sources[root] and folder not in sources[root] else folder)
    return found
