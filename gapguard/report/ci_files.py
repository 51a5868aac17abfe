"""A check as CI systems read it: JUnit XML, and GitHub's annotations."""

from xml.etree import ElementTree

from gapguard.data.findings import condense, errors
from gapguard.report.results import CheckResult
from gapguard.report.text import printable

_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_ESCAPES_OF_A_PROPERTY = _ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
_MOST_ANNOTATIONS = 10  # GitHub shows no more of a step


def annotations(result: CheckResult, failed: bool) -> str:
    """The verdict, and each further source that is at fault. They mark the file that records the release."""
    if result.verdict == "pass":
        return ""
    place = f"file={printable(result.pointer).translate(_ESCAPES_OF_A_PROPERTY)}," if result.pointer else ""
    told = [(failed, result.verdict, [result.reasons[0], *result.advice, *result.commands])]
    told += [
        (failed and each.verdict == "block", each.verdict, [f"{each.name}: {each.why}"])
        for each in result.sources
        if each.verdict != "pass" and result.sources[1:]
    ]
    return "".join(
        f"::{'error' if fails else 'warning'} {place}title=gapguard%3A {verdict}::{_message(lines)}\n"
        for fails, verdict, lines in told[:_MOST_ANNOTATIONS]
    )


def _message(lines: list[str]) -> str:
    return "\n".join(map(printable, lines)).translate(_ESCAPES)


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
