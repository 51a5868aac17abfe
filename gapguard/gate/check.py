"""The gate: the contract, the latent BCE trend and the trial, cheapest first."""

from collections.abc import Sequence

import numpy as np

from gapguard.audit.labels import LabelAudit, audit_labels
from gapguard.data.dataset import Dataset, Sample, has_objects, in_content_order
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors
from gapguard.features.latents import Embedding
from gapguard.gate.explanation import explain
from gapguard.gate.findings import contract_findings, describe_other_files, faults_among, not_judged_findings
from gapguard.gate.release import Release
from gapguard.gate.result import CheckResult, Evidence
from gapguard.gate.trend import Trend, bce_trend
from gapguard.gate.trial import TrialRunner
from gapguard.gate.verdict import decide, reasons
from gapguard.params import Params
from gapguard.workspace import Workspace

_MAX_AUDITED_IMAGES = 2000
_MAX_ACCEPTED_IMAGES = 200  # only for the detector's own error rate


def check_release(
    real: Dataset, release: Release, workspace: Workspace, with_trial: bool, known: Sequence[Finding] = ()
) -> CheckResult:
    """`known` is what was found beyond the datasets, as in their repository."""
    params = workspace.params
    findings = [*not_judged_findings(release), *known, *contract_findings(real, release, params.contract)]
    summary, other_files = release.summary(faults_among(findings)), describe_other_files(release)
    if release.is_empty and not errors(findings):
        lines = reasons(findings, None, None, params.gate.rule) + other_files
        return CheckResult(decide(findings, None, None, params.gate.rule), lines, findings, release=summary)

    # From here on the test split is gone, so that nothing can decide on it.
    real = real.with_samples(sample for sample in real.samples if sample.split != "test")
    members = members_of_roles(real, release)
    roles = [workspace.embed(samples) for samples in members]
    notes = []
    trend = None
    if len(members[0]) + min(len(release.before), len(release.after)) >= 2:
        trend = trend_of(members, roles, params)
    else:
        notes.append("There is no latent BCE trend: it needs 2 training images on each side.")

    trial = audit = None
    can_try = has_objects(real.split("val")) and bool(real.split("train"))
    if not with_trial:
        notes.append("No trial was asked for, so nothing has tested the labels against the images.")
    elif not can_try:
        notes.append(
            "No trial ran, so nothing has tested the labels against the images: it needs a train split and a "
            f"labelled val split in {real.name}. Add what is missing; about 100 val images will do."
        )
    else:
        runner = TrialRunner(real, release, groups_of(real.split("val"), params), workspace)
        if errors(findings) or (params.gate.rule == "paper" and trend and trend.flagged):
            notes.append("No trial ran, since the release is blocked already.")
        else:
            trial = runner.run()
        audit = _audit(runner, real, release)

    explanation = explain(members[0], release, roles, trend, audit, findings)
    misplaced = audit is not None and audit.nearly_all_misplaced
    return CheckResult(
        verdict=decide(findings, trend, trial, params.gate.rule, with_trial and not can_try, misplaced),
        reasons=reasons(findings, trend, trial, params.gate.rule, misplaced) + explanation.causes + other_files + notes,
        findings=findings,
        latent_bce=trend,
        trial=trial,
        explanation=explanation,
        release=summary,
        model=workspace.backbone.identity,
        evidence=Evidence({s.file: s for s in (*members[0], *release.after)}, [role.vectors for role in roles]),
    )


def members_of_roles(real: Dataset, release: Release) -> list[Sequence[Sample]]:
    return [real.split("train"), release.unchanged + release.relabelled, release.removed, release.added]


def trend_of(members: Sequence[Sequence[Sample]], roles: Sequence[Embedding], params: Params) -> Trend:
    groups = groups_of([sample for samples in members for sample in samples], params)
    return bce_trend(roles, np.split(groups, np.cumsum(list(map(len, members)))[:-1]), params.gate.seed)


def groups_of(samples: Sequence[Sample], params: Params) -> np.ndarray:
    return group_images(samples, params.data.group_by, params.contract.duplicate_tolerance)


def _audit(runner: TrialRunner, real: Dataset, release: Release) -> LabelAudit | None:
    if not release.changed:
        return None
    changed = in_content_order(release.changed)[:_MAX_AUDITED_IMAGES]
    accepted = in_content_order(release.before or real.split("train"))[:_MAX_ACCEPTED_IMAGES]
    in_changed, in_accepted = runner.baseline_detections(changed, accepted)
    return audit_labels((changed, in_changed), (accepted, in_accepted), runner.classes)
