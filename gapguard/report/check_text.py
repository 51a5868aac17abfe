"""A judgement as the result that users get: its cause in one sentence, then what else was found, then the figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gapguard.data.findings import NOT_JUDGED, Finding, condense, counted, errors, name_some
from gapguard.data.inventory import Role
from gapguard.data.release import Release
from gapguard.data.release_findings import faults_among
from gapguard.data.waivers import Waiver
from gapguard.gap.result import Differences
from gapguard.gate import rules
from gapguard.gate.result import Judgement, SourceRuling
from gapguard.report.audit_text import audit_result, could_hide
from gapguard.report.factor_text import describe_shift
from gapguard.report.next_steps import Options, advise
from gapguard.report.results import AuditResult, CheckResult, Explanation, FileToCheck, SourceVerdict
from gapguard.report.rule_text import describe_errors, words_for
from gapguard.report.trial_text import AGREEMENT, TRANSFER, figures, settings_named, trial_result
from gapguard.training.team import UNMEASURED

_NO_TRIAL = {
    "not wanted": "No trial was asked for, so nothing has tested what the release does to a detector.",
    "unlabelled": f"{UNMEASURED} With about 100, a check also tests what a release does to a detector.",
    "impossible": "F1 was not measured: that needs a labelled val split of real images, since no verdict uses the "
    "test split. About 100 images will do.",
    "blocked": "No trial ran, since the release is blocked already.",
}
_UNTRAINED: dict[Role, str] = {
    "held_out": "in a val or test split",
    "companion": "of masks, depth or notes",
    "ignored": "under data.ignore",
    "set_aside": "set aside by a repair",
    "leftover": "left over from a stopped run",
}


def check_result(judgement: Judgement, options: Options, notes: Sequence[str] = ()) -> CheckResult:
    rule, stages, release = judgement.rule, judgement.stages, judgement.release
    audit = audit_result(stages.audit) if stages.audit else None
    trial = trial_result(stages.trial, release) if stages.trial else None
    explanation = _explanation(judgement, judgement.differences, audit) if judgement.differences else None
    advice, commands = advise(judgement, trial, options)

    blamed = name_some(each.name for each in judgement.sources if each.rule.verdict == rule.verdict)
    unseen = [each.message for each in stages.findings if each.code == NOT_JUDGED]
    found = [words_for(rule, blamed or "the release", not release.changed).cause, *unseen]
    found += [describe_errors(stages.findings), *(audit.reasons if audit else ())]
    tabled = figures(stages.trend, stages.trial, stages.transfer, stages.agreement)
    rest = [*(explanation.causes if explanation else ()), *_notes(judgement), *notes]
    cause, *reasons = dict.fromkeys(filter(None, [*found, *tabled, *rest]))

    had = (fault for fault in audit.accepted_faults) if audit else ()
    findings = [
        *stages.findings,
        *(Finding("label_fault", "warning", each.message, tuple(each.files)).as_inherited() for each in had),
    ]
    # The advice gives the errors, and the reasons what was not judged.
    others = [each for each in findings if each.severity != "error" and each.code != NOT_JUDGED]
    return CheckResult(
        rule.verdict,
        [cause, *reasons],
        findings,
        stages.trend,
        trial,
        explanation,
        judgement.summary,
        judgement.model,
        audit=audit,
        commands=commands,
        cause=rule.cause,
        advice=advice,
        sources=list(map(_source_verdict, judgement.sources)),
        transfer=stages.transfer,
        agreement=stages.agreement,
        sampled=judgement.sampled,
        further_reasons=[each for each in reasons if each not in tabled],
        further_findings=condense(others),
        exhibits=judgement.exhibits,
    )


def unchanged_result(folder: object, revision: str, notes: Sequence[str]) -> CheckResult:
    return CheckResult("pass", [f"{folder} is unchanged since {revision}.", *notes], further_reasons=list(notes))


def waived(result: CheckResult, waiver: Waiver) -> CheckResult:
    note = f"The verdict was {result.verdict}; a waiver of {waiver.date} accepts this release: {waiver.reason}"
    return replace(
        result,
        verdict="warn",
        reasons=[*result.reasons, note],
        waiver=waiver,
        advice=[note],
        commands=[],
        sources=[replace(each, verdict="warn") if each.verdict == "block" else each for each in result.sources],
        further_findings=[
            *condense(e for e in errors(result.findings) if e.code != NOT_JUDGED),
            *result.further_findings,
        ],
    )


def without_waivers(result: CheckResult, error: Exception) -> CheckResult:
    note = f"No waiver applies: {error}"
    return replace(result, reasons=[*result.reasons, note], further_reasons=[*result.further_reasons, note])


def advice_on_settings(judgement: Judgement, revision: str) -> list[str]:
    """Advice to change a setting that comes from the base would lead in a circle, unless it says where."""
    stages = judgement.stages
    keys = ["gate.rule"] * isinstance(judgement.rule, rules.FlaggedByThePaper)
    keys += [key for finding in faults_among(stages.findings) for key in finding.settings]
    keys += [
        "model.imgsz" for each in (stages.audit.sources if stages.audit else ()) if each.blind_because == "few found"
    ]
    keys += settings_named(stages.trial.doubt if stages.trial else None)
    if judgement.rule.verdict == "pass" or not keys:
        return []
    return [
        f"This check reads {name_some(keys, 4)} from {revision}. Try a new value with --set, and merge it there "
        "in a pull request of its own."
    ]


def _source_verdict(ruling: SourceRuling) -> SourceVerdict:
    why = "with the others, " * ruling.only_together + words_for(ruling.rule).why
    return SourceVerdict(ruling.name, ruling.images, ruling.rule.verdict, ruling.rule.cause, why)


def _notes(judgement: Judgement) -> Iterator[str]:
    stages = judgement.stages
    yield from _other_files(judgement.release)
    if (sampled := judgement.sampled) and sampled.images < sampled.of:
        seen = f"The networks saw {sampled.images:,} of the release's {sampled.of:,} frames; the contract saw all."
        yield " ".join([seen, *([could_hide(sampled.smallest_fault)] if sampled.smallest_fault else [])])
    if judgement.differences and stages.trend is None:
        yield "There is no latent BCE trend: it needs 2 training images on each side."
    for name, each in ((TRANSFER, stages.transfer), (AGREEMENT, stages.agreement)):
        if each and each.blind:
            yield f"{name} is too low to tell a change by."
    if stages.untried and not (stages.untried == "unlabelled" and judgement.rule.verdict == "pass"):
        yield _NO_TRIAL[stages.untried]
    if stages.left_out:
        yield f"The trial leaves out {name_some(stages.left_out)}."


def _other_files(release: Release) -> list[str]:
    """The changes that no count of training images shows."""
    unseen = {file.shown for file in release.not_judged}
    roles = Counter(file.role for file in release.new_files if file.shown not in unseen)
    untrained = [f"{counted(roles.pop(role), 'file')} {what}" for role, what in _UNTRAINED.items() if roles[role]]
    lines = [f"New or changed, but not trained on: {', '.join(untrained)}."] if untrained else []
    if not release.is_empty:
        return lines
    if not (release.new_files or release.gone_files):
        return ["The synthetic data is unchanged, byte for byte."]
    counts = {"renamed or saved again": roles.total(), "gone": len(release.gone_files)}
    rest = ", ".join(f"{counted(count, 'file')} {what}" for what, count in counts.items() if count)
    return [f"Training would see the same images and boxes as before{f' ({rest})' if rest else ''}.", *lines]


def _explanation(judgement: Judgement, differences: Differences, audit: AuditResult | None) -> Explanation:
    findings, trend, faults = judgement.stages.findings, judgement.stages.trend, audit.faults if audit else []
    files = {file: f"contract error: {finding.code}" for finding in errors(findings) for file in finding.files}
    files |= {file: "not judged" for finding in findings if finding.code == NOT_JUDGED for file in finding.files}
    for fault in faults:
        what = "change of look" if fault.may_be_meant else "frame fault" if fault.cause == "frames" else "label fault"
        files |= {file: f"{what}: {fault.kind}" for file in fault.files if file not in files}
    if trend and trend.flagged:
        files |= {pull.name: "pulls latent BCE down" for pull in differences.images if pull.name not in files}
    causes = [each for each in audit.reasons if each.startswith(tuple(f.message for f in faults))] if audit else []
    causes += [describe_shift(shift) for shift in differences.shifts if shift.notable]
    return Explanation(**vars(differences), causes=causes, files=[FileToCheck(*each) for each in files.items()])
