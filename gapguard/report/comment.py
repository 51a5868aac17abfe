"""A check as a short Markdown comment, and as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from gapguard.data.findings import condense, errors
from gapguard.report import text
from gapguard.report.results import CheckResult
from gapguard.report.text import describe_model, describe_release, further_findings, printable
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
    """The verdict, its cause, what to do, the sources, and then the figures."""
    lines = [f"## {_MARKS[result.verdict]} gapguard: {result.verdict}", "", as_text(result.reasons[0])]
    if result.advice:
        lines += ["", f"**What to do.** {' '.join(map(as_text, result.advice))}"]
    if result.commands:  # an indented block holds no markup
        lines += ["", *(f"    {printable(command)}" for command in result.commands)]
    lines += _table(text.SOURCE_HEADINGS, "-:--", text.source_rows(result))
    lines += ["", *map(as_text, figures(result.latent_bce))] if result.latent_bce else []
    for headings, *rows in text.f1_tables(result):
        lines += _table(headings, "-:::-", rows)
    if others := result.further_reasons:
        lines += ["", *(f"- {as_text(reason)}" for reason in others)]
    if result.ignored_changes:
        lines += ["", "**Changes that do not apply to this check**", ""]
        lines += [f"- {as_text(change)}" for change in result.ignored_changes]
    findings = [f"**{each.severity}** {as_text(each.message)}" for each in further_findings(result)]
    lines += _folded("Contract findings", findings, len(findings), opened=bool(errors(result.findings)))
    files = text.files_to_look_at(result)
    listed = [f"{as_text(each.file)}: {as_text(each.why)}" for each in files[:_MOST_FILES]]
    lines += _folded("Files to look at", listed, len(files), opened=False)
    if result.release and result.model:
        lines += [
            "",
            f"{describe_release(result.release)}. Backbone {as_text(describe_model(result.model))}.",
        ]
    return "\n".join(lines) + "\n"


def _table(headings: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> list[str]:
    """A colon in `alignments` sets its column to the right."""
    first, *rest = (f"| {' | '.join(map(as_text, row))} |" for row in (headings, *rows))
    return ["", first, "".join(f"|--{each}" for each in alignments) + "|", *rest] if rest else []


def _folded(title: str, items: list[str], total: int, opened: bool) -> list[str]:
    if not items:
        return []
    summary = f"<details{' open' if opened else ''}><summary>{title} ({total:,})</summary>"
    return ["", summary, "", *(f"- {item}" for item in items), "", "</details>"]


def junit(result: CheckResult, failed: bool) -> str:
    """One case a stage. A case fails only if the command does, so that the two never disagree."""
    trend, trial = result.latent_bce, result.trial
    broken = errors(result.findings)
    mislabelled = result.audit is not None and any(each.blocks for each in result.audit.faults)
    is_blocked_for_content = (result.verdict, result.cause) == ("block", "content")
    at_fault = {
        "data contract": bool(broken),
        "label audit": bool(result.audit and result.audit.outcome == "faulty"),
        "latent BCE trend": bool(trend and trend.flagged and trial is None and is_blocked_for_content),
        "trial": bool(trial and (trial.outcome != "clear" or result.cause == "amount")),
        "transfer": bool(result.transfer and result.transfer.outcome == "harm" and not mislabelled),
        "agreement": bool(result.agreement and result.agreement.outcome == "harm"),
        "verdict": True,
    }
    ran: dict[str, object] = {"label audit": result.audit, "latent BCE trend": trend, "trial": trial}
    ran |= {"transfer": result.transfer, "agreement": result.agreement}
    told = [*result.reasons, *result.advice, *result.commands]
    suite = ElementTree.Element("testsuite", name="gapguard", tests=str(len(at_fault)), errors="0")
    for name, faulty in at_fault.items():
        case = ElementTree.SubElement(suite, "testcase", classname="gapguard", name=name)
        lines = [each.message for each in condense(result.findings)] if name == "data contract" else told
        if not ran.get(name, True):
            ElementTree.SubElement(case, "skipped")
        elif failed and faulty:
            ElementTree.SubElement(case, "failure", message=result.verdict).text = "\n".join(map(printable, lines))
        elif name in ("data contract", "verdict"):
            ElementTree.SubElement(case, "system-out").text = "\n".join(map(printable, lines))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"
