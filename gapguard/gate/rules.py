"""The verdict's table: one record a row, and the first that holds decides.

A rule's class has its verdict and its cause. `of` is its condition, and gives the facts that its message needs.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from gapguard.audit.result import AuditSummary, Diagnosis
from gapguard.data.findings import NOT_JUDGED, Finding, errors
from gapguard.gate.stages import Stages
from gapguard.gate.trial_result import Amount, Comparison, Transfer, Trial

Verdict = Literal["pass", "warn", "block"]
Cause = Literal["contract", "labels", "frames", "content", "amount"]

VERDICTS: tuple[Verdict, ...] = ("pass", "warn", "block")

_SIGNS_OF_A_LABEL_FAULT = ("box_outside", "empty_box")


@dataclass(frozen=True)
class Rule:
    verdict: ClassVar[Verdict]
    cause: ClassVar[Cause | None] = None

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        raise NotImplementedError


@dataclass(frozen=True)
class BrokenContract(Rule):
    verdict, cause = "block", "contract"
    findings: list[Finding]

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        explained = _SIGNS_OF_A_LABEL_FAULT if FaultyLabels.of(stages) else ()
        broken = errors(stages.findings)
        return cls(broken) if any(each.code not in explained for each in broken) else None


@dataclass(frozen=True)
class FaultyLabels(Rule):
    verdict = "block"
    cause: ClassVar[Cause] = "labels"
    audit: AuditSummary

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.audit) if stages.audit and stages.audit.brings_faults else None


class BrokenFrames(FaultyLabels):
    cause = "frames"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return rule if (rule := super().of(stages)) and rule.audit.faults[0].cause == "frames" else None


class FlaggedByThePaper(Rule):
    verdict, cause = "block", "content"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls() if stages.trend and stages.trend.flagged and stages.rule == "paper" else None


@dataclass(frozen=True)
class Harm(Rule):
    verdict = "block"
    cause: ClassVar[Cause] = "content"
    trial: Trial

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.trial) if stages.trial and stages.trial.outcome == "harm" else None


class HarmfulLook(Harm):
    cause = "frames"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return super().of(stages) if stages.changes_of_look else None


@dataclass(frozen=True)
class FallingTransfer(Rule):
    verdict: ClassVar[Verdict] = "warn"
    cause = "content"
    transfer: Transfer

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.transfer) if stages.transfer and stages.transfer.outcome == "harm" else None


class LostTransfer(FallingTransfer):
    verdict = "block"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return rule if (rule := super().of(stages)) and rule.transfer.can_block else None


class FallingAgreement(FallingTransfer):
    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.agreement) if stages.agreement and stages.agreement.outcome == "harm" else None


class UntestedFall(Rule):
    verdict, cause = "block", "content"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        trend = stages.trend
        return cls() if trend and trend.flagged and trend.worse_than_growth and not stages.trial else None


@dataclass(frozen=True)
class Crowding(Rule):
    verdict, cause = "warn", "amount"
    amount: Amount

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        amount = stages.trial.amount if stages.trial else None
        return cls(amount) if amount and amount.outcome == "harm" else None


@dataclass(frozen=True)
class UnjudgedFiles(Rule):
    verdict, cause = "warn", "contract"
    finding: Finding

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return next((cls(each) for each in stages.findings if each.code == NOT_JUDGED), None)


@dataclass(frozen=True)
class InheritedFault(Rule):
    verdict, cause = "warn", "labels"
    audit: AuditSummary

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.audit) if stages.audit and stages.audit.outcome == "faulty" else None


@dataclass(frozen=True)
class BlindAudit(Rule):
    verdict = "warn"
    audit: AuditSummary

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.audit) if stages.audit and stages.audit.outcome == "blind" else None


@dataclass(frozen=True)
class UnclearedLook(Rule):
    verdict, cause = "warn", "frames"
    change: Diagnosis

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        is_cleared = stages.trial and stages.trial.outcome == "clear"
        return cls(stages.changes_of_look[0]) if stages.changes_of_look and not is_cleared else None


@dataclass(frozen=True)
class UnsureTrial(Rule):
    verdict = "warn"
    trial: Trial

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls(stages.trial) if stages.trial and stages.trial.outcome == "inconclusive" else None


class NoTrial(Rule):
    verdict = "warn"

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        return cls() if stages.untried == "impossible" else None


@dataclass(frozen=True)
class HarmInBulk(Rule):
    verdict, cause = "warn", "content"
    stress_test: Comparison

    @classmethod
    def of(cls, stages: Stages) -> Self | None:
        tested = stages.trial.stress_test if stages.trial else None
        return cls(tested) if tested and tested.outcome == "harm" else None


@dataclass(frozen=True)
class NoFault(Rule):
    verdict = "pass"
    stages: Stages


RULES: tuple[type[Rule], ...] = (
    *(BrokenContract, BrokenFrames, FaultyLabels, FlaggedByThePaper, HarmfulLook, Harm, LostTransfer, UntestedFall),
    *(Crowding, FallingTransfer, FallingAgreement, UnjudgedFiles, InheritedFault, BlindAudit, UnclearedLook),
    *(UnsureTrial, NoTrial, HarmInBulk),
)


def decide(stages: Stages) -> Rule:
    return next(filter(None, (rule.of(stages) for rule in RULES)), NoFault(stages))
