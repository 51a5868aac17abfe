"""The results of `audit` and `check` as users get them: what was found, with its sentences. It imports no model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from gapguard.audit.result import AuditOutcome, Diagnosis, ImageScore, JudgedSource
from gapguard.data.findings import Finding
from gapguard.data.release import ReleaseSummary
from gapguard.data.waivers import Waiver
from gapguard.gap.result import Differences
from gapguard.gate.result import Exhibits, Sampled
from gapguard.gate.rules import Cause, Verdict
from gapguard.gate.trial_result import Transfer, Trial
from gapguard.repair.result import Repair
from gapguard.results import NOT_IN_JSON

if TYPE_CHECKING:
    from gapguard.features.backbone import ModelIdentity
    from gapguard.gap.trend import Trend


@dataclass(frozen=True, kw_only=True)
class ReportedFault(Diagnosis):
    message: str


@dataclass(frozen=True, kw_only=True)
class SourceAudit(JudgedSource):
    blindness: str | None


@dataclass(frozen=True)
class AuditResult:
    outcome: AuditOutcome
    reasons: list[str]
    faults: list[ReportedFault]
    sources: list[SourceAudit]
    images: list[ImageScore]
    accepted_faults: list[ReportedFault]
    repair: Repair | None


@dataclass(frozen=True)
class Control:
    """What a loss is put down to. `f1` is the candidate's once its amount is cured."""

    f1: float | None
    cause: Literal["content", "amount", "removal"]
    advice: str


@dataclass(frozen=True, kw_only=True)
class TrialResult(Trial):
    advice: str | None  # why it is inconclusive, and what to change
    control: Control | None


@dataclass(frozen=True)
class FileToCheck:
    file: str
    why: str


@dataclass(frozen=True)
class Explanation(Differences):
    causes: list[str]
    files: list[FileToCheck]


@dataclass(frozen=True)
class SourceVerdict:
    name: str
    images: int  # that the release adds or changes in it; or removes, if it brings none at all
    verdict: Verdict
    cause: Cause | None
    why: str


@dataclass(frozen=True)
class CheckResult:
    verdict: Verdict
    reasons: list[str]  # the first is the cause
    findings: list[Finding] = field(default_factory=list)
    latent_bce: Trend | None = None
    trial: TrialResult | None = None
    explanation: Explanation | None = None
    release: ReleaseSummary | None = None
    model: ModelIdentity | None = None
    base: str | None = None  # the commit that was compared with
    ignored_changes: list[str] = field(default_factory=list)  # to settings that come from the base
    waiver: Waiver | None = None
    audit: AuditResult | None = None
    commands: list[str] = field(default_factory=list)  # what to run next, ready for a shell
    cause: Cause | None = None
    advice: list[str] = field(default_factory=list)  # what to do; it leads up to the commands
    sources: list[SourceVerdict] = field(default_factory=list)
    transfer: Transfer | None = None
    agreement: Transfer | None = None
    sampled: Sampled | None = None
    # With --base: the hash of the files that were judged, and the file in Git that records them.
    files_hash: str | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    pointer: str | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    # For views: the reasons and findings that neither the first lines nor the tables give, and what to draw.
    further_reasons: list[str] = field(default_factory=list, repr=False, metadata=NOT_IN_JSON)
    further_findings: list[Finding] = field(default_factory=list, repr=False, metadata=NOT_IN_JSON)
    exhibits: Exhibits | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
