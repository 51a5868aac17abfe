"""Each rule of the verdict's table in words."""

from collections.abc import Sequence
from typing import NamedTuple

from gapguard.data.findings import NOT_JUDGED, Finding, errors, name_some
from gapguard.gate import rules
from gapguard.report.audit_text import audit_result, worded
from gapguard.report.trial_text import from_to, scored_on, worst_change
from gapguard.training.team import UNMEASURED

_UNTESTED = "so nothing has tested what the release does to a detector."


class Words(NamedTuple):
    why: str  # in a few words
    cause: str | None  # in one sentence


def words_for(rule: rules.Rule, blamed: str = "the release", only_removes: bool = False) -> Words:
    """`blamed` names the sources that have the release's verdict."""
    flagged = f"Flagged: latent BCE falls with {blamed}, as it does when variety is lost"
    match rule:
        case rules.BrokenContract(findings):
            unseen = (each.message for each in findings if each.code == NOT_JUDGED)
            return Words("breaks the data contract", next(unseen, None) or describe_errors(findings))
        case rules.BrokenFrames(audit):
            return Words("frames and labels disagree", audit_result(audit).reasons[0])
        case rules.FaultyLabels(audit):
            return Words("faulty labels", audit_result(audit).reasons[0])
        case rules.FlaggedByThePaper():
            return Words("latent BCE falls", f"{flagged}, and gate.rule is paper.")
        case rules.HarmfulLook(trial):
            what, change = worst_change(trial)
            fall = f"{what} on {scored_on(trial)} images {from_to(change)}"
            loss = f"The look of {blamed} has changed, and it lowers {fall}."
            return Words("a change of look that lowers F1", loss)
        case rules.Harm(trial):
            what, change = worst_change(trial)
            loss = f"{blamed} lowers {what} on {scored_on(trial)} images {from_to(change)}"
            content = f"The content of {loss}" + (", with the real share held fixed." if trial.real_share else ".")
            return Words("lowers F1", f"Removing images from {loss}." if only_removes else content)
        case rules.FallingAgreement(agreement):
            what, change = worst_change(agreement, "agreement")
            fall = f"With {blamed}, detectors agree less on what your photographs show: {what} goes {from_to(change)}."
            return Words("detectors agree less on the photographs", f"{fall} That often comes with a lower F1.")
        case rules.FallingTransfer(transfer):
            what, change = worst_change(transfer)
            loss = f"{'Removing images from' if only_removes else 'The content of'} {blamed} lowers transfer"
            fall = f"{loss}: trained on synthetic data alone, {what} on real images goes {from_to(change)}."
            weight = (
                "Your recipe is mostly synthetic data."
                if transfer.can_block
                else "The real images in your recipe may hide that."
            )
            return Words("lowers transfer", f"{fall} {weight}")
        case rules.UntestedFall():
            return Words("latent BCE falls, and no trial ran", f"{flagged}, and no trial ran to test that.")
        case rules.Crowding(amount):
            share = "the real share of the training falls from {:.0%} to {:.0%}".format(*amount.real_shares)
            return Words(
                "crowds real data out", f"The release crowds real data out: {share}, and F1 {from_to(amount)}."
            )
        case rules.UnjudgedFiles(finding):
            return Words("files that were not judged", finding.message)
        case rules.InheritedFault(audit):
            return Words("a fault that the accepted data has too", audit_result(audit).reasons[0])
        case rules.BlindAudit(audit):
            return Words("the audit could not see its objects", audit_result(audit).reasons[0])
        case rules.UnclearedLook(change):
            return Words("a change of look that no trial has cleared", worded(change).message)
        case rules.UnsureTrial(trial):
            what, change = worst_change(trial)
            goes = f"{what} on {scored_on(trial)} images goes {from_to(change)}"
            unsure = f"The trial can neither show nor rule out harm: {goes}."
            return Words("the trial cannot tell", f"The trial is blind, {_UNTESTED}" if trial.blind else unsure)
        case rules.NoTrial():
            return Words("no trial could run", f"No trial could run, {_UNTESTED}")
        case rules.HarmInBulk(tested):
            cause = f"The release is small, but more like it would lower F1 on real images {from_to(tested)}."
            return Words("would lower F1 in a larger amount", cause)
        case rules.NoFault(stages) if stages.trial:
            goes = f"F1 on {scored_on(stages.trial)} images goes {from_to(stages.trial)}"
            return Words("no fault found", f"The trial finds no harm: {goes}.")
        case rules.NoFault(stages):
            cause = f"No fault was found in the release's files{' or labels' if stages.audit else ''}."
            if stages.untried == "unlabelled":
                return Words("no fault found", f"{cause} {UNMEASURED}")
            return Words("no fault found", cause if stages.trend else None)
    raise TypeError(f"{rule} has no words")


def describe_errors(findings: Sequence[Finding]) -> str | None:
    broken = [finding for finding in errors(findings) if finding.code != NOT_JUDGED]
    codes = name_some((finding.code for finding in broken), 6)
    files = name_some((file for finding in broken for file in finding.files), 1)
    return f"The release breaks the data contract: {codes}{f', in {files}' if files else ''}." if broken else None
