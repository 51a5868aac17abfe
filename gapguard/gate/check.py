"""The gate: the contract, the label audit, the latent BCE trend and the trial, cheapest first."""

import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from gapguard.audit.run import audit_labels
from gapguard.data.dataset import Dataset, Sample, has_objects
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors
from gapguard.features.latents import Embedding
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
from gapguard.gate.trend import Trend, bce_trend
from gapguard.gate.trial import TrialRunner
from gapguard.gate.verdict import blocks_without_trial, decide, reasons
from gapguard.params import Params
from gapguard.workspace import Workspace


def check_release(
    real: Dataset,
    release: Release,
    workspace: Workspace,
    with_trial: bool,
    known: Sequence[Finding] = (),
    audit_options: Sequence[str] = (),
) -> CheckResult:
    """`known` is what was found beyond the datasets, as in their repository. `audit_options` name them to `audit`."""
    params = workspace.params
    findings = [*not_judged_findings(release), *known, *contract_findings(real, release, params.contract)]
    summary, other_files = release.summary(faults_among(findings)), describe_other_files(release)
    if release.is_empty and not errors(findings):
        lines = reasons(findings, None, None, params.gate.rule) + other_files
        return CheckResult(decide(findings, None, None, params.gate.rule), lines, findings, release=summary)

    # From here on the test split is gone, so that nothing can decide on it.
    real = real.with_samples(sample for sample in real.samples if sample.split != "test")
    audited = audit_labels(real, release.before, release.changed, workspace) if release.changed else None
    audit, mends = (audited.result, audited.mends) if audited else (None, {})
    members = members_of_roles(real, release)
    roles = [workspace.embed(samples) for samples in members]
    notes = []
    trend = None
    if len(members[0]) + min(len(release.before), len(release.after)) >= 2:
        trend = trend_of(members, roles, params)
    else:
        notes.append("There is no latent BCE trend: it needs 2 training images on each side.")

    trial = None
    can_try = has_objects(real.split("val")) and bool(real.split("train"))
    if not with_trial:
        notes.append("No trial was asked for, so nothing has tested what the release does to a detector.")
    elif not can_try:
        notes.append(
            "No trial ran, so nothing has tested what the release does to a detector: it needs a train split and a "
            f"labelled val split in {real.name}. Add what is missing; about 100 val images will do."
        )
    elif blocks_without_trial(findings, audit, trend, params.gate.rule):
        notes.append("No trial ran, since the release is blocked already.")
    else:
        trial = TrialRunner(real, release, groups_of(real.split("val"), params), workspace).run()

    explanation = explain(members[0], release, roles, trend, audited, findings)
    lines = reasons(findings, trend, trial, params.gate.rule, audit) + explanation.causes + other_files + notes
    return CheckResult(
        verdict=decide(findings, trend, trial, params.gate.rule, with_trial and not can_try, audit),
        reasons=list(dict.fromkeys(lines)),
        findings=findings + (accepted_label_findings(audit) if audit else []),
        latent_bce=trend,
        trial=trial,
        explanation=explanation,
        release=summary,
        model=workspace.backbone.identity,
        evidence=Evidence({s.file: s for s in (*members[0], *release.after)}, [role.vectors for role in roles], mends),
        audit=audit,
        commands=[_repair_command(release, audit_options)] if audit and audit.faults else [],
    )


def members_of_roles(real: Dataset, release: Release) -> list[Sequence[Sample]]:
    return [real.split("train"), release.unchanged + release.relabelled, release.removed, release.added]


def trend_of(members: Sequence[Sequence[Sample]], roles: Sequence[Embedding], params: Params) -> Trend:
    groups = groups_of([sample for samples in members for sample in samples], params)
    return bce_trend(roles, np.split(groups, np.cumsum(list(map(len, members)))[:-1]), params.gate.seed)


def groups_of(samples: Sequence[Sample], params: Params) -> np.ndarray:
    return group_images(samples, params.data.group_by, params.contract.duplicate_tolerance)


def _repair_command(release: Release, options: Sequence[str]) -> str:
    """Its copy goes into the current folder, since the release's own may be part of a larger dataset."""
    root = release.candidate[-1].root.resolve()
    folder = root.parent if Path.cwd().is_relative_to(root) else Path()
    names = (folder / f"{root.name}-repaired{f'-{number}' if number > 1 else ''}" for number in count(1))
    out = next(name for name in names if not name.exists())
    return shlex.join(["gapguard", "audit", *options, "--repair", str(out)])
