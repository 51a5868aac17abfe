"""The product's own check of each release, kept as what its stages found, from which `decide` gives the verdict."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from benchmarks.releases.catalogue import Family
from benchmarks.releases.records import Job
from gapguard import api
from gapguard.audit.result import AuditSummary, Diagnosis
from gapguard.data.findings import Finding
from gapguard.gap.trend import Trend
from gapguard.gate.stages import Stages
from gapguard.gate.transfer import judge_transfer
from gapguard.gate.trial import run_trial
from gapguard.gate.trial_result import Transfer, Trial
from gapguard.params import Params
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

_STAGES = {
    "findings": list[Finding],
    "audit": AuditSummary | None,
    "trend": Trend | None,
    "trial": Trial | None,
    "transfer": Transfer | None,
}


def _params(family: Family, job: Job) -> Params:
    return family.params.model_copy(update={"train": family.params.train.model_copy(update={"real_share": job.share})})


def check(family: Family, job: Job, _: Workspace) -> dict[str, Any]:
    """A sound release that is blocked before its trial gets one too, which is ranked but has no say in the verdict."""
    release, recipe, params = family.release(job.release), family.recipes[job.release], _params(family, job)
    result = api.check(family.real, release.candidate[-1], params, baseline=release.baseline, replaces=recipe.replaces)
    if recipe.broken:
        return {"stages": _without_names(result)}
    team, workspace = Team.of(family.real, params.train), Workspace(params)
    trial = result.trial or run_trial(team, release, workspace, Mixture.of(params.train))
    transfer = result.transfer or judge_transfer(team, release, workspace)
    return {"stages": _without_names(result), "trial": trial.smoothed.delta, "transfer": transfer.smoothed.delta}


def check_repaired(family: Family, job: Job, _: Workspace) -> dict[str, Any]:
    """No stages if the audit finds nothing to mend, or can keep no image."""
    release = family.release(job.release)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "repaired")
        audit = api.audit(release.candidate[-1], family.real, family.params, baseline=release.baseline, repair=out)
        if not audit.repair:
            return {"stages": None}
        return {"stages": _without_names(api.check(family.real, out, _params(family, job), baseline=release.baseline))}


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
    transfer = result.transfer and replace(result.transfer, f1_by_source={})
    return {
        "findings": findings,
        "audit": audit,
        "trend": result.latent_bce,
        "trial": result.trial,
        "transfer": transfer,
    }


def stages_of(record: dict[str, Any]) -> Stages:
    return Stages(**{name: TypeAdapter(kind).validate_python(record["stages"][name]) for name, kind in _STAGES.items()})
