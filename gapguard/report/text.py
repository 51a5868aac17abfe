"""Wording and number formats that every view shares."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gapguard.data.findings import Finding, counted
from gapguard.report.trial_text import comparisons_of_parts, further_comparisons, scored_on

if TYPE_CHECKING:
    from gapguard.data.release import ReleaseSummary
    from gapguard.features.backbone import ModelIdentity
    from gapguard.gate.trial_result import Comparison, Transfer
    from gapguard.repair.result import Repair
    from gapguard.report.history_result import History
    from gapguard.report.results import CheckResult, FileToCheck

SOURCE_HEADINGS = ("Source", "Images", "Verdict", "Why")

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """A file name can hold line breaks and terminal commands; here they are shown, and not obeyed."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def figure(value: float | None, spec: str = ".4g") -> str:
    return "–" if value is None else format(value, spec)


def span(interval: tuple[float, float] | None, spec: str = "+.3f") -> str:
    return "–" if interval is None else f"{interval[0]:{spec}} to {interval[1]:{spec}}"


def describe_model(model: ModelIdentity) -> str:
    return f"{model.backbone} ({model.sha256[:8]}), {model.imgsz} px, {model.precision}"


def describe_release(release: ReleaseSummary) -> str:
    counts = {name: getattr(release, name) for name in ("added", "replaced", "relabelled", "removed")}
    changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    if release.not_judged:
        changes += f"{'; ' if changes else ''}{counted(release.not_judged, 'file')} not judged"
    elif not changes:
        changes = f"changes to {counted(release.changed_files, 'file')}" if release.changed_files else "no change"
    return f"Synthetic images go from {release.baseline_images:,} to {release.candidate_images:,}: {changes}"


def describe_repair(repair: Repair) -> str:
    where = f" in {repair.set_aside}" if repair.left_out else ""
    added = f", with {repair.added_boxes:,} model-labelled boxes added" if repair.added_boxes else ""
    return (
        f"The copy in {repair.folder} has {counted(repair.mended, 'image')} repaired{added}, {repair.unchanged:,} "
        f"unchanged and {repair.left_out:,} set aside{where}. Every change is listed in {repair.changes}."
    )


def further_findings(result: CheckResult, inherited: bool = False) -> list[Finding]:
    """About the release, or else about the other files."""
    return [each for each in result.further_findings if each.inherited == inherited]


def files_to_look_at(result: CheckResult) -> list[FileToCheck]:
    """No file is at fault where there are only too many."""
    return (
        result.explanation.files if result.explanation and result.verdict != "pass" and result.cause != "amount" else []
    )


def source_rows(result: CheckResult) -> list[list[str]]:
    return [[each.name, f"{each.images:,}", each.verdict, each.why] for each in result.sources]


def f1_tables(result: CheckResult) -> list[list[list[str]]]:
    """Each with its headings first. A recipe without real data has one table for the trial and transfer."""
    tables, trial, transfer = [], result.trial, result.transfer
    is_one = bool(trial and transfer and (trial.real_share, trial.f1_candidate) == (0, transfer.candidate))
    if trial:
        recipe = f"with real data at {trial.real_share:.0%}" if trial.real_share else "on synthetic data alone"
        rows = _rows({f"Your recipe, {recipe}{' (transfer)' * is_one}": trial, **further_comparisons(trial)})
        tables.append([_headings(f"F1 on {counted(trial.val_images, f'{scored_on(trial)} image')}"), *rows])
    if transfer and not is_one:
        tables.append(
            _table(f"Transfer: F1 on {counted(transfer.images, 'real image')}, from synthetic data alone", transfer)
        )
    if transfer:
        tables[-1] += [[f"Only {name}", "", f"{f1:.3f}", "", ""] for name, f1 in transfer.f1_by_source.items()]
    if agreement := result.agreement:
        tables.append(_table(f"Agreement of detectors on {counted(agreement.images, 'photograph')}", agreement))
    return tables


def _table(title: str, whole: Transfer) -> list[list[str]]:
    rows = _rows({"All synthetic data": whole.overall, **comparisons_of_parts(whole)})
    rows[0][-1] = "too low to tell" if whole.blind else whole.outcome
    return [_headings(title), *rows]


def _headings(title: str) -> list[str]:
    return [title, "Before", "After", "Change, smoothed", "Outcome"]


def _rows(comparisons: dict[str, Comparison]) -> list[list[str]]:
    return [
        [
            what,
            f"{each.f1_baseline:.3f}",
            f"{each.f1_candidate:.3f}",
            f"{each.smoothed.delta:+.3f} ({span(each.smoothed.interval)})",
            each.outcome,
        ]
        for what, each in comparisons.items()
    ]


def describe_calibration(history: History) -> str:
    fit = history.calibration
    if fit is None:
        return (
            f"After {history.changes_needed} releases under the same settings, this will say how well BCE predicts F1."
        )
    worth = "better" if fit.error < fit.error_without_bce else "no better"
    return (
        f"Over {fit.changes} releases, the changes in BCE and in F1 have a Spearman correlation of {fit.spearman:.2f}. "
        f"BCE predicts the change in F1 with a leave-one-out error of {fit.error:.3f}, {worth} than the "
        f"{fit.error_without_bce:.3f} of ignoring it. For the latest release it predicts "
        f"{fit.predicted_f1_change:+.3f}; the change was {fit.actual_f1_change:+.3f}."
    )
