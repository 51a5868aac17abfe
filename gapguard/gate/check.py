"""The gate: the contract, the latent BCE trend and the trial, cheapest first."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapguard.data.contract import check_contract
from gapguard.data.dataset import Dataset, Sample, in_content_order
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors
from gapguard.gate.explanation import explain
from gapguard.gate.label_audit import LabelAudit, audit_labels
from gapguard.gate.release import Release
from gapguard.gate.result import CheckResult, Evidence
from gapguard.gate.trend import Trend, bce_trend
from gapguard.gate.trial import TrialRunner
from gapguard.gate.verdict import decide, reasons
from gapguard.models.backbone import Backbone
from gapguard.models.evaluation import has_objects
from gapguard.models.latents import Embedding, embed
from gapguard.params import ContractParams, Params

_MAX_AUDITED_IMAGES = 2000
_MAX_ACCEPTED_IMAGES = 200  # only for the detector's own error rate


def check_release(real: Dataset, release: Release, params: Params, with_trial: bool) -> CheckResult:
    findings = contract_findings(real, release, params.contract)
    if release.is_empty and not errors(findings):
        return CheckResult(
            "pass",
            ["The training images and their boxes are unchanged."],
            findings,
            release=release.summary(),
        )

    # From here on the test split is gone, so that nothing can decide on it.
    real = real.with_samples(sample for sample in real.samples if sample.split != "test")
    backbone = Backbone.of(params)
    members = members_of_roles(real, release)
    roles = [embed(samples, backbone) for samples in members]
    notes = []
    trend = None
    if len(members[0]) + min(len(release.before), len(release.after)) >= 2:
        trend = trend_of(members, roles, params)
    else:
        notes.append("There is no latent BCE trend: it needs 2 training images on each side.")

    trial = audit = None
    if not with_trial:
        notes.append("No trial was asked for, so nothing has tested the labels against the images.")
    elif not has_objects(real.split("val")) or not real.split("train"):
        notes.append(f"No trial ran: it needs a train split and a labelled val split in {real.name}.")
    else:
        runner = TrialRunner(real, release, groups_of(real.split("val"), params), params.gate, params.train, backbone)
        if errors(findings) or (params.gate.rule == "paper" and trend and trend.flagged):
            notes.append("No trial ran, since the release is blocked already.")
        else:
            trial = runner.run()
        audit = _audit(runner, real, release)

    explanation = explain(members[0], release, roles, trend, audit, findings)
    return CheckResult(
        verdict=decide(findings, trend, trial, params.gate.rule),
        reasons=reasons(findings, trend, trial, params.gate.rule) + explanation.causes + notes,
        findings=findings,
        latent_bce=trend,
        trial=trial,
        explanation=explanation,
        release=release.summary(),
        model=backbone.identity,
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


def contract_findings(real: Dataset, release: Release, params: ContractParams) -> list[Finding]:
    """The candidate's findings. Errors that the baseline had too, in files left alone, only warn."""
    changed = set(release.changed)
    parts = [real]
    for dataset in release.candidate:
        brought = [sample for sample in dataset.samples if sample in changed]
        if 0 < len(brought) < len(dataset):  # apart, so that old images do not dilute its share of empty labels
            parts.append(dataset.with_samples(sample for sample in dataset.samples if sample not in changed))
            dataset = Dataset(
                f"the release in {dataset.name}",
                dataset.root,
                dataset.format,
                tuple(brought),
                dataset.classes,
                augmented=dataset.augmented,
            )
        parts.append(dataset)
    findings = check_contract(parts, real, params)
    if not errors(findings):
        return findings

    old = errors(check_contract([real, *release.baseline], real, params))
    touched = {file for sample in changed for file in (sample.file, sample.annotation)}
    known = {(finding.code, file) for finding in old for file in finding.files if file not in touched}
    # One file can hold many images' boxes, so an error that reads just as before is old there too.
    same_text = {finding.message for finding in old}
    judged = []
    for finding in findings:
        if finding.severity == "error":
            new_files = tuple(file for file in finding.files if (finding.code, file) not in known)
            if not new_files or finding.message in same_text:
                finding = replace(finding, severity="warning", message=f"Already in the baseline: {finding.message}")
            else:
                finding = replace(finding, files=new_files)
        judged.append(finding)
    return judged
