"""Waivers: releases that someone accepted in spite of their verdict, kept in a file for Git."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gapguard import results
from gapguard.errors import UsageError

WAIVERS_FILE = Path("gapguard-waivers.json")


@dataclass(frozen=True)
class Waiver:
    digest: str
    reason: str
    date: str
    verdict: str  # what the gate said
    candidate_digest: str


def read_waivers(path: Path) -> list[Waiver]:
    try:
        return [Waiver(**stored) for stored in results.read_stored(path)["waivers"]] if path.exists() else []
    except (KeyError, TypeError):
        raise UsageError(f"{path} does not hold waivers as `--accept` writes them. Restore it from Git.") from None


def record_waiver(path: Path, digest: str, reason: str, verdict: str, candidate_digest: str) -> Waiver:
    waiver = Waiver(digest, reason, datetime.now(UTC).date().isoformat(), verdict, candidate_digest)
    results.save(path, {"waivers": [*(old for old in read_waivers(path) if old.digest != digest), waiver]})
    return waiver
