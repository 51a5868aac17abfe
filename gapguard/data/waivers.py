"""Waivers: releases that someone accepted in spite of their verdict, kept in a file for Git."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from gapguard import results
from gapguard.data.findings import Finding, errors
from gapguard.data.release import ReleaseSummary
from gapguard.errors import UsageError
from gapguard.progress import log

WAIVERS_FILE = Path("gapguard-waivers.json")


@dataclass(frozen=True)
class Waiver:
    digest: str
    reason: str
    date: str
    verdict: str  # what the gate said
    candidate_digest: str


def read_waivers(path: Path) -> list[Waiver]:
    malformed = UsageError(f"{path} does not hold waivers as `--accept` writes them. Restore it from Git.")
    try:
        waivers = [Waiver(**stored) for stored in results.read_stored(path)["waivers"]] if path.exists() else []
    except (KeyError, TypeError):
        raise malformed from None
    if not all(isinstance(value, str) for waiver in waivers for value in astuple(waiver)):
        raise malformed
    return waivers


def find_waiver(
    waivers: Sequence[Waiver],
    release: ReleaseSummary,
    findings: Sequence[Finding],
    saw_the_errors: Callable[[Waiver], bool | None],
) -> Waiver | None:
    """The earliest waivers name a release's images and boxes, but not its errors, so those are looked into."""
    by_digest = {waiver.digest: waiver for waiver in waivers}
    if release.digest in by_digest or release.first_digest not in by_digest:
        return by_digest.get(release.digest)
    waiver = by_digest[release.first_digest]
    holds = release.baseline_digest != release.candidate_digest  # releases that change no image all had one name
    if errors(findings) and (holds or waiver.candidate_digest == release.candidate_digest):
        saw = saw_the_errors(waiver)
        holds = waiver.verdict == "block" if saw is None else saw
    if not holds:
        log.warning(f"The waiver of {waiver.date} was written for other faults, and does not cover these.")
    return waiver if holds else None


def record_waiver(path: Path, digest: str, reason: str, verdict: str, candidate_digest: str) -> Waiver:
    waiver = Waiver(digest, reason, datetime.now(UTC).date().isoformat(), verdict, candidate_digest)
    results.save(path, {"waivers": [*(old for old in read_waivers(path) if old.digest != digest), waiver]})
    return waiver
