"""The result of a check. It imports no model, so that an unchanged dataset passes at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from gapguard.results import NOT_IN_JSON

if TYPE_CHECKING:
    import numpy as np

    from gapguard.audit.result import AuditResult, Mend
    from gapguard.data.dataset import Sample
    from gapguard.data.findings import Finding
    from gapguard.features.backbone import ModelIdentity
    from gapguard.gate.explanation import Explanation
    from gapguard.gate.release import ReleaseSummary
    from gapguard.gate.trend import Trend
    from gapguard.gate.trial_result import Trial
    from gapguard.gate.verdict import Cause, Verdict
    from gapguard.gate.waivers import Waiver


@dataclass(frozen=True)
class Evidence:
    """What the report draws: the images by file, the latent vectors by role, and the mends by file."""

    samples: dict[str, Sample]
    vectors: Sequence[np.ndarray]
    mends: dict[str, Mend] = field(default_factory=dict)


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
    trial: Trial | None = None
    explanation: Explanation | None = None
    release: ReleaseSummary | None = None
    model: ModelIdentity | None = None
    base: str | None = None  # the commit that was compared with
    ignored_changes: list[str] = field(default_factory=list)  # to settings that come from the base
    waiver: Waiver | None = None
    evidence: Evidence | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    audit: AuditResult | None = None
    commands: list[str] = field(default_factory=list)  # what to run next, ready for a shell
    cause: Cause | None = None
    advice: list[str] = field(default_factory=list)  # what to do; it leads up to the commands
    sources: list[SourceVerdict] = field(default_factory=list)

    def waived_by(self, waiver: Waiver) -> CheckResult:
        note = f"The verdict was {self.verdict}; a waiver of {waiver.date} accepts this release: {waiver.reason}"
        sources = [replace(each, verdict="warn") if each.verdict == "block" else each for each in self.sources]
        waived = replace(self, verdict="warn", reasons=[*self.reasons, note], waiver=waiver)
        return replace(waived, advice=[note], commands=[], sources=sources)
