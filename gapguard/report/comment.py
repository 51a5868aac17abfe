"""A check as a comment in Markdown. One screen has what matters, and the rest is folded."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gapguard.report import text
from gapguard.report.results import CheckResult
from gapguard.report.text import describe_model, describe_release, further_findings, printable, span
from gapguard.report.trial_text import figures

_MARKS = {"pass": "✅", "warn": "⚠️", "block": "⛔"}
_MOST_FILES = 10
_MOST_CHARACTERS = 600


def as_text(value: object) -> str:
    """Nothing in it can become markup, a link, a mention or a reference."""
    escaped = re.sub(r"[\\`*_\[\]|~!$]", r"\\\g<0>", printable(value)[:_MOST_CHARACTERS])
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[@#]|:(?=\S)|(?<=www)\.", "\\g<0>\u200b", escaped)


def markdown(result: CheckResult) -> str:
    lines = [f"## {_MARKS[result.verdict]} gapguard: {result.verdict}", "", as_text(result.reasons[0])]
    if result.advice:
        lines += ["", f"**What to do.** {' '.join(map(as_text, result.advice))}"]
    if result.commands:  # an indented block holds no markup
        lines += ["", *(f"    {printable(command)}" for command in result.commands)]
    if result.release:
        lines += _table(["", "Before", "After", "Change (95% interval)"], "-:::", _headline(result))
        seen = result.sampled
        sample = f" The networks saw {seen.images:,} of {seen.of:,}." if seen and seen.images < seen.of else ""
        lines += ["", f"{describe_release(result.release)}.{sample}"]

    sources = text.source_rows(result)
    lines += _folded(f"Sources ({len(sources):,})", _table(text.SOURCE_HEADINGS, "-:--", sources))
    tables = [line for headings, *rows in text.f1_tables(result) for line in _table(headings, "-:::-", rows)]
    model = [f"The backbone is {describe_model(result.model)}."] if result.model else []
    notes = [*result.further_reasons, *figures(result.latent_bce), *model]
    lines += _folded("Details", [*tables, *_items(map(as_text, notes))])
    ignored = result.ignored_changes
    lines += _folded(f"Changes that do not apply to this check ({len(ignored):,})", _items(map(as_text, ignored)))
    findings = [f"**{each.severity}** {as_text(each.message)}" for each in further_findings(result)]
    lines += _folded(f"Contract findings ({len(findings):,})", _items(findings))
    files = text.files_to_look_at(result)
    listed = (f"{as_text(each.file)}: {as_text(each.why)}" for each in files[:_MOST_FILES])
    lines += _folded(f"Files to look at ({len(files):,})", _items(listed))
    return "\n".join(lines) + "\n"


def _headline(result: CheckResult) -> Iterator[list[str]]:
    """A figure that is missing has its row too, so that nobody takes it for unchanged."""
    unmeasured = ["–", "–", "not measured"]
    trial, transfer, trend = result.trial, result.transfer, result.latent_bce
    for title, each in (("F1 with your recipe", trial), ("Transfer: F1 from synthetic data alone", transfer)):
        if each is None:
            yield [title, *unmeasured]
        else:
            before, after = f"{each.overall.f1_baseline:.3f}", f"{each.overall.f1_candidate:.3f}"
            change = f"{each.smoothed.delta:+.3f} ({span(each.smoothed.interval)})"
            yield [title, before, after, "cannot tell" if each.blind else f"smoothed, {change}"]
    title = "Latent BCE: falls as variety is lost"
    if trend is None:
        yield [title, *unmeasured]
    else:
        change = f"{trend.delta:+.5f} ({span(trend.interval, '+.5f')})"
        yield [title, f"{trend.baseline:.5f}", f"{trend.candidate:.5f}", change]


def _table(headings: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> list[str]:
    """A colon in `alignments` sets its column to the right."""
    first, *rest = (f"| {' | '.join(map(as_text, row))} |" for row in (headings, *rows))
    return ["", first, "".join(f"|--{each}" for each in alignments) + "|", *rest] if rest else []


def _items(items: Iterable[str]) -> list[str]:
    listed = [f"- {item}" for item in items]
    return ["", *listed] if listed else []


def _folded(title: str, lines: list[str]) -> list[str]:
    return ["", f"<details><summary>{title}</summary>", *lines, "", "</details>"] if lines else []
