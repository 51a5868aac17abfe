"""What to do about a verdict, in words and as commands."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gapguard.data.findings import NOT_JUDGED, condense, errors, name_some
from gapguard.data.release import Release
from gapguard.gate import rules
from gapguard.gate.result import Judgement
from gapguard.report.audit_text import can_be_repaired
from gapguard.report.results import TrialResult

_REPORT = ("--report", "gapguard-report")
_UNSEEN = "Not all of the release could be judged, so do not merge it on this verdict alone."


@dataclass(frozen=True)
class Options:
    """How `check` and `audit` are told of this release."""

    check: Sequence[str] = ()
    audit: Sequence[str] = ()


def advise(judgement: Judgement, trial: TrialResult | None, options: Options) -> tuple[list[str], list[str]]:
    """The last sentence leads up to the commands."""
    rule, stages = judgement.rule, judgement.stages
    if rule.verdict == "pass":
        return [], []
    lines = [each.message for each in condense(errors(stages.findings)) if each.code != NOT_JUDGED]
    if rule.verdict == "warn":
        is_meant = isinstance(rule, rules.UnclearedLook | rules.FallingTransfer)
        may_merge = "Merge it only if that is meant." if is_meant else "The release can merge."
        lines += [may_merge if stages.saw_everything else _UNSEEN]
        lines += [trial.advice] if trial and trial.advice else []
    elif can_merge := name_some(each.name for each in judgement.sources if each.can_merge):
        lines += [f"{can_merge} can merge without the rest."]
    if trial and trial.control and isinstance(rule, rules.Harm | rules.Crowding):
        lines += [trial.control.advice]
    if isinstance(rule, rules.LostTransfer):
        lines += ["Fix what the release shows, or keep the images that it replaces."]
    last, commands = _next_step(judgement, options)
    return [*lines, last], list(map(shlex.join, commands))


def _next_step(judgement: Judgement, options: Options) -> tuple[str, list[list[str]]]:
    rule, stages, check = judgement.rule, judgement.stages, ["gapguard", "check", *options.check]
    if isinstance(rule, rules.InheritedFault) or rules.FaultyLabels.of(stages):
        if stages.audit and not any(map(can_be_repaired, stages.audit.faults)):
            return "Fix the renderer, and render again. The report shows what is wrong:", [[*check, *_REPORT]]
        root = judgement.release.candidate[-1].root
        repair = ["gapguard", "audit", *options.audit, "--repair", _beside(root, f"{root.resolve().name}-repaired")]
        return f"Fix the exporter, or write a repaired copy to put in the place of {root}:", [repair]
    if isinstance(rule, rules.Crowding) and rule.amount.cure:
        return "To see it hold:", [[*check, "--set", f"train.real_share={rule.amount.cure.real_share}"]]
    held = [each.name for each in judgement.sources if not each.can_merge]
    if (
        rule.verdict == "block"
        and len(held) < len(judgement.sources)
        and (moves := _hold_back(judgement.release, held))
    ):
        return "To hold the rest back, and check again:", [*moves, check]
    if rule.cause == "contract":
        return "Check again once that is fixed; the report's files.txt lists every file:", [[*check, *_REPORT]]
    if isinstance(rule, rules.UntestedFall | rules.UnclearedLook) and stages.untried == "not wanted":
        return "A trial will test it:", [check]
    return "The report shows how it differs from the accepted data:", [[*check, *_REPORT]]


def _hold_back(release: Release, names: Sequence[str]) -> list[list[str]]:
    """Only if each of those sources is a new folder: moving any other would remove accepted images too."""
    dataset, accepted = release.candidate[-1], {sample.source for sample in (*release.unchanged, *release.relabelled)}
    if any(name in accepted | {dataset.name} or any(s.source == name for s in release.removed) for name in names):
        return []
    folders = [dataset.root / Path(name).name for name in names]
    return [["mv", "--", str(each), _beside(dataset.root, f"{each.name}-held-back")] for each in folders]


def _beside(root: Path, name: str) -> str:
    """A free name in the current folder, since the release's own may be part of a larger dataset."""
    folder = root.resolve().parent if Path.cwd().is_relative_to(root.resolve()) else Path()
    names = (folder / f"{name}{f'-{number}' if number > 1 else ''}" for number in count(1))
    return str(next(each for each in names if not each.exists()))
