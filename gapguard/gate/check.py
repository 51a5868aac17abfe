"""The gate: the contract, the label audit, the latent BCE trend and the trial, cheapest first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gapguard.audit.run import audit_labels
from gapguard.data.dataset import Dataset, Sample, has_objects
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors, name_some
from gapguard.gate.advice import Options, advise
from gapguard.gate.explanation import explain
from gapguard.gate.findings import (
    accepted_label_findings,
    contract_findings,
    describe_other_files,
    faults_among,
    not_judged_findings,
)
from gapguard.gate.release import Release
from gapguard.gate.result import CheckResult, Evidence
from gapguard.gate.sources import blocked_before_the_trial, source_verdicts
from gapguard.gate.trend import Trend, bce_trend
from gapguard.gate.trial import run_trial
from gapguard.gate.verdict import PAPER, Stages, decide
from gapguard.gate.wording import reasons
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

_UNTRIED = "No trial was asked for, so nothing has tested what the release does to a detector."


def check_release(
    real: Dataset,
    release: Release,
    workspace: Workspace,
    with_trial: bool,
    options: Options,
    proposed: Mixture,
    known: Sequence[Finding] = (),
) -> CheckResult:
    """`proposed` is the recipe after the merge. `known` is what was found beyond the datasets."""
    params = workspace.params
    findings = [*not_judged_findings(release), *known, *contract_findings(real, release, params.contract)]
    stages, summary = Stages(findings, rule=params.gate.rule), release.summary(faults_among(findings))
    # From here on the test split is gone, so that nothing can decide on it.
    real = real.with_samples(sample for sample in real.samples if sample.split != "test")
    if release.is_empty and not errors(findings):
        return replace(
            _judged(real, release, stages, describe_other_files(release), workspace, options), release=summary
        )

    audited = audit_labels(real, release.before, release.changed, workspace) if release.changed else None
    audit, mends = (audited.result, audited.mends) if audited else (None, {})
    stages = replace(stages, audit=audit, trend=trend_of(real, release, workspace))
    stages, notes = _with_trial(real, release, stages, workspace, proposed) if with_trial else (stages, [_UNTRIED])
    if stages.trend is None:
        notes.insert(0, "There is no latent BCE trend: it needs 2 training images on each side.")

    members = _members_of_roles(real, release)
    roles = [workspace.embed(samples) for samples in members]
    explanation = explain(members[0], release, roles, stages.trend, audit, findings)
    notes = explanation.causes + describe_other_files(release) + notes
    return replace(
        _judged(real, release, stages, notes, workspace, options),
        findings=findings + (accepted_label_findings(audit) if audit else []),
        explanation=explanation,
        release=summary,
        model=workspace.backbone.identity,
        evidence=Evidence({s.file: s for s in (*members[0], *release.after)}, [role.vectors for role in roles], mends),
    )


def _with_trial(
    real: Dataset, release: Release, stages: Stages, workspace: Workspace, proposed: Mixture
) -> tuple[Stages, list[str]]:
    """Sources that are blocked already are left out, so that the others still get a verdict."""
    if not has_objects(real.split("val")) or not real.split("train"):
        needs = f"A trial needs a train split and a labelled val split in {real.name}; about 100 val images will do."
        return replace(stages, trial_failed=True), [needs]
    blocked = blocked_before_the_trial(release, stages)
    rest = [name for name in release.sources if name not in blocked]
    if not rest or decide(replace(stages, findings=(), audit=None)) == PAPER:
        return stages, ["No trial ran, since the release is blocked already."]
    trial = run_trial(real, release.only(rest) if blocked else release, workspace, proposed)
    return replace(stages, trial=trial), [f"The trial leaves out {name_some(blocked)}."] if blocked else []


def _judged(
    real: Dataset, release: Release, stages: Stages, notes: list[str], workspace: Workspace, options: Options
) -> CheckResult:
    decision = decide(stages)
    sources = source_verdicts(release, stages, partial(trend_of, real, workspace=workspace))
    advice, commands = advise(stages, decision, release, sources, options)
    lines = reasons(stages, decision, [each.name for each in sources if each.verdict == decision.verdict]) + notes
    return CheckResult(
        decision.verdict,
        list(dict.fromkeys(lines)),
        list(stages.findings),
        stages.trend,
        stages.trial,
        audit=stages.audit,
        commands=commands,
        cause=decision.cause,
        advice=advice,
        sources=sources,
    )


def _members_of_roles(real: Dataset, release: Release) -> list[Sequence[Sample]]:
    return [real.split("train"), release.unchanged + release.relabelled, release.removed, release.added]


def trend_of(real: Dataset, release: Release, workspace: Workspace) -> Trend | None:
    members, params = _members_of_roles(real, release), workspace.params
    if len(members[0]) + min(len(release.before), len(release.after)) < 2:
        return None
    everyone = [sample for samples in members for sample in samples]
    groups = group_images(everyone, params.data.group_by, params.contract.duplicate_tolerance)
    by_role = np.split(groups, np.cumsum(list(map(len, members)))[:-1])
    return bce_trend([workspace.embed(samples) for samples in members], by_role, params.gate.seed)
