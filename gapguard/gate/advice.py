"""What to do about a verdict, in words and as commands."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gapguard.audit.result import brings_faults
from gapguard.data.findings import NOT_JUDGED, condense, errors, name_some
from gapguard.gate import verdict
from gapguard.gate.release import Release
from gapguard.gate.result import SourceVerdict
from gapguard.gate.sources import can_merge_alone
from gapguard.gate.verdict import Decision, Stages, was_seen

_REPORT = ("--report", "gapguard-report")
_UNSEEN = "Not all of the release could be judged, so do not merge it on this verdict alone."


@dataclass(frozen=True)
class Options:
    """How `check` and `audit` are told of this release."""

    check: Sequence[str] = ()
    audit: Sequence[str] = ()


def advise(
    stages: Stages, decision: Decision, release: Release, sources: Sequence[SourceVerdict], options: Options
) -> tuple[list[str], list[str]]:
    """The last sentence leads up to the commands."""
    if decision.verdict == "pass":
        return [], []
    trial, check = stages.trial, ["gapguard", "check", *options.check]
    lines = [each.message for each in condense(errors(stages.findings)) if each.code != NOT_JUDGED]
    can_merge = can_merge_alone(sources, release, stages)
    if decision.verdict == "warn":
        lines.append("The release can merge." if was_seen(stages) else _UNSEEN)
    elif can_merge:
        lines.append(f"{name_some(can_merge)} can merge without the rest.")
    if trial and decision.verdict == "warn" and trial.advice:
        lines.append(trial.advice)
    if trial and decision in (verdict.HARM, verdict.AMOUNT) and trial.control:
        lines.append(trial.control.advice)

    if decision == verdict.OLD_FAULT or (stages.audit and brings_faults(stages.audit)):
        root = release.candidate[-1].root
        repair = ["gapguard", "audit", *options.audit, "--repair", _beside(root, f"{root.resolve().name}-repaired")]
        last, commands = f"Mend the exporter, or write a mended copy to put in the place of {root}:", [repair]
    elif decision == verdict.AMOUNT and trial and trial.amount and trial.amount.cure:
        last, commands = "To see it hold:", [[*check, "--set", f"train.real_share={trial.amount.cure.real_share}"]]
    elif decision.verdict == "block" and can_merge and (moves := _hold_back(release, sources, can_merge)):
        last, commands = "To hold the rest back, and check again:", [*moves, check]
    elif decision.cause == "contract":
        last, commands = (
            "Check again once that is mended; the report's files.txt lists every file:",
            [[*check, *_REPORT]],
        )
    elif decision in (verdict.FALLS, verdict.FLAGGED) and not (trial or stages.trial_failed):
        last, commands = "A trial will test it:", [check]
    else:
        last, commands = "The report shows how it differs from the accepted data:", [[*check, *_REPORT]]
    return [*lines, last], list(map(shlex.join, commands))


def _hold_back(release: Release, sources: Sequence[SourceVerdict], can_merge: Sequence[str]) -> list[list[str]]:
    """Only if each of the other sources is a new folder: moving any other would remove accepted images too."""
    dataset, accepted = release.candidate[-1], {sample.source for sample in (*release.unchanged, *release.relabelled)}
    names = [each.name for each in sources if each.name not in can_merge]
    if any(name in accepted | {dataset.name} or any(s.source == name for s in release.removed) for name in names):
        return []
    folders = [dataset.root / Path(name).name for name in names]
    return [["mv", "--", str(each), _beside(dataset.root, f"{each.name}-held-back")] for each in folders]


def _beside(root: Path, name: str) -> str:
    """A free name in the current folder, since the release's own may be part of a larger dataset."""
    folder = root.resolve().parent if Path.cwd().is_relative_to(root.resolve()) else Path()
    names = (folder / f"{name}{f'-{number}' if number > 1 else ''}" for number in count(1))
    return str(next(each for each in names if not each.exists()))
