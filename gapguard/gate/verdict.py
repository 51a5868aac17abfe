"""From what the stages found to one verdict: the first row of a table that holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from gapguard.audit.result import AuditResult, brings_faults
from gapguard.data.findings import NOT_JUDGED, Finding, errors
from gapguard.gate.trial_result import Trial

if TYPE_CHECKING:
    from gapguard.gate.trend import Trend

Verdict = Literal["pass", "warn", "block"]
Cause = Literal["contract", "labels", "content", "amount"]

VERDICTS: tuple[Verdict, ...] = ("pass", "warn", "block")

_SIGNS_OF_A_LABEL_FAULT = ("box_outside", "empty_box")


@dataclass(frozen=True)
class Stages:
    findings: Sequence[Finding] = ()
    audit: AuditResult | None = None
    trend: Trend | None = None
    trial: Trial | None = None
    rule: str = "trial"
    trial_failed: bool = False  # a trial was wanted, and could not run


class Decision(NamedTuple):
    verdict: Verdict
    cause: Cause | None
    why: str  # in a few words


CONTRACT = Decision("block", "contract", "breaks the data contract")
LABELS = Decision("block", "labels", "faulty labels")
PAPER = Decision("block", "content", "latent BCE falls")
HARM = Decision("block", "content", "lowers F1")
FALLS = Decision("block", "content", "latent BCE falls, and no trial ran")
AMOUNT = Decision("warn", "amount", "crowds RW out")
UNSEEN_FILES = Decision("warn", "contract", "files that were not judged")
OLD_FAULT = Decision("warn", "labels", "a label fault that the accepted data has too")
UNSURE = Decision("warn", None, "the trial cannot tell")
NO_TRIAL = Decision("warn", None, "no trial could run")
UNSEEN_LABELS = Decision("warn", None, "the audit could not see its objects")
STRESSED = Decision("warn", "content", "would lower F1 in a larger amount")
FLAGGED = Decision("warn", None, "latent BCE is flagged")
PASS = Decision("pass", None, "no fault found")


def decide(stages: Stages) -> Decision:
    audit, trend, trial = stages.audit, stages.trend, stages.trial
    mislabelled, broken = bool(audit and brings_faults(audit)), errors(stages.findings)
    flagged = trend is not None and trend.flagged
    beyond_growth = trend is not None and flagged and trend.worse_than_growth
    rows = {
        CONTRACT: any(not (mislabelled and each.code in _SIGNS_OF_A_LABEL_FAULT) for each in broken),
        LABELS: mislabelled,
        PAPER: flagged and stages.rule == "paper",
        HARM: trial and trial.outcome == "harm",
        FALLS: beyond_growth and not trial,
        AMOUNT: trial and trial.amount and trial.amount.outcome == "harm",
        UNSEEN_FILES: any(each.code == NOT_JUDGED for each in stages.findings),
        OLD_FAULT: audit and audit.faults,
        UNSEEN_LABELS: audit and audit.outcome == "blind",
        UNSURE: trial and trial.outcome == "inconclusive",
        NO_TRIAL: stages.trial_failed,
        STRESSED: trial and trial.stress_test and trial.stress_test.outcome == "harm",
        FLAGGED: beyond_growth or (flagged and not trial),
    }
    return next((row for row, holds in rows.items() if holds), PASS)


def was_seen(stages: Stages) -> bool:
    """Whether every stage that was asked for could judge all of it. What was not seen is never told to merge."""
    blind_audit = stages.audit and any(source.blindness for source in stages.audit.sources)
    blind_trial = stages.trial_failed or (stages.trial and stages.trial.blind)
    return not (blind_audit or blind_trial or any(each.code == NOT_JUDGED for each in stages.findings))
