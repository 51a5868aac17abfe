"""The product's own check of each release, kept as what its stages found, from which `decide` gives the verdict."""

import tempfile
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from benchmarks.releases.truth import REAL_SHARE
from gapguard import api
from gapguard.audit.result import AuditSummary, Diagnosis
from gapguard.data.findings import Finding
from gapguard.gap.trend import Trend
from gapguard.gate.stages import Stages
from gapguard.gate.trial import run_trial
from gapguard.gate.trial_result import Trial
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

_STAGES = {"findings": list[Finding], "audit": AuditSummary | None, "trend": Trend | None, "trial": Trial | None}


def check(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """A release that is blocked before its trial gets one too, which is ranked but has no say in the verdict."""
    release = family.release(job.release)
    replaces = family.recipes[job.release].replaces
    result = api.check(family.real, release.candidate[-1], family.params, baseline=release.baseline, replaces=replaces)
    share = family.params.train.real_share or REAL_SHARE
    fixed = family.params.model_copy(update={"train": family.params.train.model_copy(update={"real_share": share})})
    trial = result.trial or run_trial(family.real, release, Workspace(fixed), Mixture.of(fixed.train))
    return {"stages": _without_names(result), "delta": trial.smoothed.delta}


def check_repaired(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    """No stages if the audit finds nothing to mend, or can keep no image."""
    release = family.release(job.release)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "repaired")
        audit = api.audit(release.candidate[-1], family.real, family.params, baseline=release.baseline, repair=out)
        if not audit.repair:
            return {"stages": None}
        return {"stages": _without_names(api.check(family.real, out, family.params, baseline=release.baseline))}


def _without_names(result: api.CheckResult) -> dict[str, Any]:
    """Records hold nothing of the data, nor of where it lay."""
    audit = result.audit and AuditSummary(
        result.audit.outcome,
        [
            Diagnosis(each.kind, "", each.share, each.correction, [], each.inherited, each.cause, each.may_be_meant)
            for each in result.audit.faults
        ],
    )
    findings = [Finding(each.code, each.severity, "", ()) for each in result.findings]
    return {"findings": findings, "audit": audit, "trend": result.latent_bce, "trial": result.trial}


def stages_of(record: dict[str, Any], rule: str) -> Stages:
    found = {name: TypeAdapter(kind).validate_python(record["stages"][name]) for name, kind in _STAGES.items()}
    return Stages(**found, rule=rule)
