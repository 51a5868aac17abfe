"""What the stages of a check found. It imports no model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gapguard.audit.result import AuditSummary, Diagnosis
from gapguard.data.findings import NOT_JUDGED, Finding
from gapguard.gate.trial_result import Transfer, Trial

if TYPE_CHECKING:
    from gapguard.gap.trend import Trend


@dataclass(frozen=True)
class Stages:
    findings: Sequence[Finding] = ()
    audit: AuditSummary | None = None
    trend: Trend | None = None
    trial: Trial | None = None
    rule: str = "trial"
    untried: Literal["not wanted", "unlabelled", "impossible", "blocked"] | None = None  # why there is no trial
    left_out: Sequence[str] = ()  # of the trial: the sources that are blocked already
    transfer: Transfer | None = None
    agreement: Transfer | None = None  # its stand-in, for photographs without labels

    @property
    def changes_of_look(self) -> list[Diagnosis]:
        return [fault for fault in self.audit.faults if fault.may_be_meant] if self.audit else []

    @property
    def saw_everything(self) -> bool:
        """Whether every stage that was asked for could judge all of it. What was not seen is never told to merge."""
        blind_audit = self.audit and any(source.blind_because for source in self.audit.sources)
        blind_trial = self.untried == "impossible" or (self.trial and self.trial.blind)
        return not (blind_audit or blind_trial or any(each.code == NOT_JUDGED for each in self.findings))
