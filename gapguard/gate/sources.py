"""A verdict for each source of a release: the same table, on what the stages found about that source."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypeVar

from gapguard.audit.result import AuditSummary
from gapguard.data.findings import Finding
from gapguard.data.release import Release
from gapguard.data.release_findings import faults_among
from gapguard.gap.trend import Trend
from gapguard.gate.result import SourceRuling
from gapguard.gate.rules import VERDICTS, BrokenContract, FaultyLabels, Rule, decide
from gapguard.gate.stages import Stages
from gapguard.gate.trial_result import Transfer, Trial

Whole = TypeVar("Whole", Trial, Transfer)


def blocked_before_the_trial(release: Release, stages: Stages) -> list[str]:
    about = {name: _about(name, release, stages) for name in release.sources}
    return [name for name, own in about.items() if BrokenContract.of(own) or FaultyLabels.of(own)]


def rulings(
    release: Release, stages: Stages, whole: Rule, trend_of: Callable[[Release], Trend | None]
) -> list[SourceRuling]:
    at_fault = [name for finding in faults_among(stages.findings) for name in _folders(finding, release)]
    sizes = dict.fromkeys(filter(None, at_fault), 0) | release.sources
    about = {name: _about(name, release, stages) for name in sorted(sizes)}
    rules, together = dict.fromkeys(about, whole), set[str]()
    if len(sizes) > 1 and whole.verdict != "pass":
        for name, own in about.items():
            if own.trend and own.trend.flagged:
                own = replace(own, trend=trend_of(release.only([name])))
            rules[name] = min(decide(own), whole, key=lambda each: VERDICTS.index(each.verdict))
        together = set(_only_together(rules, whole))
        rules |= dict.fromkeys(together, whole)
    return [
        SourceRuling(name, sizes[name], rule, name in together, rule.verdict != "block" and about[name].saw_everything)
        for name, rule in rules.items()
    ]


def _only_together(rules: Mapping[str, Rule], whole: Rule) -> Collection[str]:
    """Where no source earns the release's verdict alone, those that are not clear share it, or else all."""
    if any(each.verdict == whole.verdict for each in rules.values()):
        return ()
    return [name for name, each in rules.items() if each.verdict != "pass"] or list(rules)


def _about(name: str, release: Release, stages: Stages) -> Stages:
    """A finding about no one source, such as a broken list of classes, is about them all."""
    findings = [each for each in faults_among(stages.findings) if _folders(each, release) & {name, None}]
    audit = stages.audit and _audit_of(name, stages.audit)
    own = replace(stages, findings=findings, audit=audit, trial=None, transfer=None, agreement=None)
    if name not in release.sources:
        return own
    transfer, agreement = (_part_in(name, each) for each in (stages.transfer, stages.agreement))
    return replace(own, trial=_part_in(name, stages.trial), transfer=transfer, agreement=agreement)


def _part_in(name: str, whole: Whole | None) -> Whole | None:
    return replace(whole, outcome=whole.sources[name].outcome) if whole and name in whole.sources else whole


def _audit_of(name: str, audit: AuditSummary) -> AuditSummary:
    own = next((each for each in audit.sources if each.name == name), None)
    if own is None:
        return replace(audit, outcome="clean", faults=[], sources=[])
    shared = (fault for fault in audit.faults if fault.source == own.judged_as)
    faults = [fault for fault in shared if fault.may_be_meant or own.outcome == "faulty"]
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
