"""From the stages to one verdict, with its reasons in the order in which they are shown."""

from collections.abc import Sequence
from typing import Literal

from gapguard.audit.result import AuditResult, brings_faults
from gapguard.data.findings import Finding, errors, name_some
from gapguard.gate.findings import NOT_JUDGED
from gapguard.gate.looks import Comparison
from gapguard.gate.trend import Trend
from gapguard.gate.trial import Trial

Verdict = Literal["pass", "warn", "block"]


def blocks_without_trial(
    findings: Sequence[Finding], audit: AuditResult | None, trend: Trend | None, rule: str
) -> bool:
    return bool(errors(findings) or (audit and brings_faults(audit)) or (trend and trend.flagged and rule == "paper"))


def decide(
    findings: Sequence[Finding],
    trend: Trend | None,
    trial: Trial | None,
    rule: str,
    trial_failed: bool = False,
    audit: AuditResult | None = None,
) -> Verdict:
    """`trial_failed`: a trial was wanted, and could not run."""
    if blocks_without_trial(findings, audit, trend, rule):
        return "block"
    doubt = trial_failed or any(finding.code == NOT_JUDGED for finding in findings) or bool(audit and audit.faults)
    flagged = trend is not None and trend.flagged
    worse_than_growth = trend is not None and trend.flagged and trend.worse_than_growth
    if trial is None:
        blind = audit is not None and audit.outcome == "blind"  # so nothing at all has tested the labels
        return "block" if worse_than_growth else "warn" if flagged or doubt or blind else "pass"
    if trial.outcome == "harm":
        return "block"
    stressed = trial.stress_test is not None and trial.stress_test.outcome == "harm"
    return "warn" if trial.outcome == "inconclusive" or worse_than_growth or stressed or doubt else "pass"


def reasons(
    findings: Sequence[Finding], trend: Trend | None, trial: Trial | None, rule: str, audit: AuditResult | None = None
) -> list[str]:
    """What was not judged comes first, then faulty labels, then a falling trend."""
    lines = [finding.message for finding in findings if finding.code == NOT_JUDGED]
    if audit and audit.faults:
        lines += audit.reasons
    if trend and trend.flagged:
        lines.append(_describe_trend(trend) + (" gate.rule is paper, so this blocks." if rule == "paper" else ""))
    if broken := [finding for finding in errors(findings) if finding.code != NOT_JUDGED]:
        lines.append(f"The release breaks the data contract: {name_some((finding.code for finding in broken), 6)}.")
    if trial:
        lines += _describe_trial(trial)
    if trend and not trend.flagged:
        lines.append(_describe_trend(trend))
    if audit and not audit.faults:
        lines += audit.reasons
    return lines


def _describe_trend(trend: Trend) -> str:
    low, high = trend.interval
    change = f"{trend.delta:+.2e} ({low:+.2e} to {high:+.2e})"
    if not trend.flagged:
        return f"Latent BCE {'rises' if low > 0 else 'shows no clear change'}: {change}."
    if trend.excess_delta is None:
        return f"Flagged: latent BCE falls, {change}."
    than = "further than" if trend.worse_than_growth else "but no further than"
    return f"Flagged: latent BCE falls, {change}, {than} as much accepted VW data would take it."


def _figures(comparison: Comparison) -> str:
    low, high = comparison.interval
    return (
        f"from {comparison.f1_baseline:.3f} to {comparison.f1_candidate:.3f}, "
        f"{comparison.delta:+.3f} ({low:+.3f} to {high:+.3f})"
    )


def _describe_trial(trial: Trial) -> list[str]:
    finding = {"harm": "finds harm", "clear": "is clear", "inconclusive": "is inconclusive"}[trial.outcome]
    lines = [f"The trial {finding}: over {trial.seeds} seeds, F1 on RW val goes {_figures(trial)}."]
    if trial.outcome == "harm":
        harmed = {label: each for label, each in trial.classes.items() if each.outcome == "harm"}
        lines += [f"For the class '{label}', F1 goes {_figures(each)}." for label, each in harmed.items()]
    if trial.advice:
        lines.append(trial.advice)
    if trial.control:
        lines.append(trial.control.advice)
    if trial.stress_test:
        result = "finds harm" if trial.stress_test.outcome == "harm" else "finds no harm"
        lines.append(
            f"The release is too small to show in proportion. A stress test, with it as half of the VW data, "
            f"{result}: F1 goes {_figures(trial.stress_test)}."
        )
    return lines
