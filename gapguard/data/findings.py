"""What is wrong with a dataset, as values that can be collected and shown."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from gapguard.results import NOT_IN_JSON

Severity = Literal["error", "warning"]

NOT_JUDGED = "not_judged"  # the code of a finding about new files that nothing looked at


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    message: str
    files: tuple[str, ...]
    # Each fault as its file and its own content. They tell an old fault from a new one in a file that holds many.
    faults: tuple[tuple[str, Hashable], ...] = field(default=(), repr=False, compare=False, metadata=NOT_IN_JSON)
    inherited: bool = False  # a warning about what the release did not touch, or that the baseline had too
    settings: tuple[str, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)  # that its message advises

    def as_inherited(self) -> "Finding":
        return replace(self, severity="warning", message=f"Already in the baseline: {self.message}", inherited=True)


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_some(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def condense(findings: Iterable[Finding], most: int = 3) -> list[Finding]:
    """Errors first, and at most `most` findings of one kind, then one that holds the other files."""
    kinds: dict[tuple[Severity, bool, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.severity):
        kinds[finding.severity, finding.inherited, finding.code].append(finding)
    condensed = []
    for alike in kinds.values():
        condensed += alike[:most]
        if rest := alike[most:]:
            files = tuple(dict.fromkeys(file for finding in rest for file in finding.files))
            message = f"{len(rest)} more like this, in {name_some(files)}."
            condensed.append(replace(rest[0], message=message, files=files, faults=()))
    return condensed
