"""A verdict's reasons: its cause in one sentence, then what else was found, then the figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gapguard.data.findings import NOT_JUDGED, counted, errors, name_some
from gapguard.gate import verdict
from gapguard.gate.trial_result import Comparison, Trial
from gapguard.gate.verdict import Decision, Stages

if TYPE_CHECKING:
    from gapguard.gate.trend import Trend

_OUTCOMES = {"harm": "finds harm", "clear": "is clear", "inconclusive": "is inconclusive"}


def reasons(stages: Stages, decision: Decision, blamed: Sequence[str]) -> list[str]:
    """`blamed` are the sources that have the release's verdict."""
    lines = [_cause(stages, decision, name_some(blamed) or "the release"), *_unseen(stages), _contract(stages)]
    lines += stages.audit.reasons if stages.audit else []
    return list(dict.fromkeys(filter(None, [*lines, *figures(stages.trend, stages.trial)])))


def _cause(stages: Stages, decision: Decision, blamed: str) -> str | None:
    trial, audit = stages.trial, stages.audit
    if decision in (verdict.CONTRACT, verdict.UNSEEN_FILES):
        unseen = [each for each in stages.findings if each.code == NOT_JUDGED]
        first = next(iter(errors(unseen) if decision == verdict.CONTRACT else unseen), None)
        return first.message if first else _contract(stages)
    if audit and decision in (verdict.LABELS, verdict.OLD_FAULT, verdict.UNSEEN_LABELS):
        return audit.reasons[0]
    if stages.trend and decision in (verdict.PAPER, verdict.FALLS, verdict.FLAGGED):
        ending = {verdict.PAPER: ", and gate.rule is paper", verdict.FALLS: ", and no trial ran to test that"}
        return f"Flagged: latent BCE falls with {blamed}, which predicts a worse detector{ending.get(decision, '')}."
    if decision == verdict.NO_TRIAL:
        return "No trial could run, so nothing has tested what the release does to a detector."
    if trial is None:
        return f"No fault was found in the release's files{' or labels' if audit else ''}." if stages.trend else None
    return _cause_in_the_trial(trial, decision, blamed)


def _cause_in_the_trial(trial: Trial, decision: Decision, blamed: str) -> str:
    if decision == verdict.HARM:
        what, change = _worst(trial)
        if trial.control and trial.control.cause == "removal":
            return f"Removing images from {blamed} lowers {what} on RW val {_from_to(change)}."
        return f"The content of {blamed} lowers {what} on RW val {_from_to(change)}, with RW's share held fixed."
    if decision == verdict.AMOUNT and trial.amount:
        before, after = trial.amount.real_shares
        return (
            f"The release crowds RW out: RW's share of the training falls from {before:.0%} to {after:.0%}, and F1 on "
            f"RW val {_from_to(trial.amount)}."
        )
    if decision == verdict.STRESSED and trial.stress_test:
        return f"The release is small, but more like it would lower F1 on RW val {_from_to(trial.stress_test)}."
    if trial.blind:
        return "The trial is blind, so nothing has tested what the release does to a detector."
    if decision == verdict.UNSURE:
        what, change = _worst(trial)
        return f"The trial can neither show nor rule out harm: {what} on RW val goes {_from_to(change)}."
    return f"The trial finds no harm: F1 on RW val goes {_from_to(trial)}."


def _worst(trial: Trial) -> tuple[str, Comparison]:
    """The comparison that the outcome rests on."""
    alone = [each for each in trial.sources.values() if each.outcome == "harm"]
    alike = {label: each for label, each in trial.classes.items() if each.outcome == trial.outcome}
    label = min(alike, key=lambda label: alike[label].smoothed.delta, default=None)
    if label is not None and alike[label].smoothed.delta < 2 * min(trial.smoothed.delta, 0):
        return f"the F1 of the class '{label}'", alike[label]
    return "F1", min(alone, key=lambda each: each.smoothed.delta, default=trial)


def _unseen(stages: Stages) -> list[str]:
    return [finding.message for finding in stages.findings if finding.code == NOT_JUDGED]


def _contract(stages: Stages) -> str | None:
    broken = [finding for finding in errors(stages.findings) if finding.code != NOT_JUDGED]
    codes = name_some((finding.code for finding in broken), 6)
    files = name_some((file for finding in broken for file in finding.files), 1)
    return f"The release breaks the data contract: {codes}{f', in {files}' if files else ''}." if broken else None


def figures(trend: Trend | None, trial: Trial | None) -> list[str]:
    """The sentences that a table can stand in for."""
    lines = [_describe_trend(trend)] if trend else []
    if trial:
        lines.append(
            f"The trial {_OUTCOMES[trial.outcome]}: over {trial.seeds} seeds, F1 on "
            f"{counted(trial.val_images, 'RW val image')} goes {_change(trial)}."
        )
        lines += [f"{what}, F1 on RW val goes {_change(each)}." for what, each in further_comparisons(trial).items()]
    return lines


def further_comparisons(trial: Trial) -> dict[str, Comparison]:
    rows = {f"For the class '{label}'": each for label, each in trial.classes.items() if each.outcome != "clear"}
    rows |= {f"With {name} alone": each for name, each in trial.sources.items()}
    if trial.amount:
        rows["With RW's share at {:.0%}, then {:.0%}".format(*trial.amount.real_shares)] = trial.amount
    if trial.stress_test:
        rows["With the release as half of the VW data"] = trial.stress_test
    return rows


def _describe_trend(trend: Trend) -> str:
    low, high = trend.interval
    change = f"{trend.delta:+.2e} ({low:+.2e} to {high:+.2e})"
    if not trend.flagged:
        return f"Latent BCE {'rises' if low > 0 else 'shows no clear change'}: {change}."
    if trend.excess_delta is None:
        return f"Latent BCE falls: {change}."
    than = "further than" if trend.worse_than_growth else "but no further than"
    return f"Latent BCE falls: {change}, {than} as much accepted VW data would take it."


def _from_to(comparison: Comparison) -> str:
    return f"from {comparison.f1_baseline:.3f} to {comparison.f1_candidate:.3f}"


def _change(comparison: Comparison) -> str:
    delta, (low, high) = comparison.smoothed.delta, comparison.smoothed.interval
    return f"{_from_to(comparison)}; smoothed, the change is {delta:+.3f} ({low:+.3f} to {high:+.3f})"
