"""The gate, in a straight line and cheapest first: the contract, the audit, the trend, the trainings, the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gapguard.audit.result import AuditSummary
from gapguard.audit.run import audit_labels
from gapguard.data.dataset import Dataset, Sample, photographs
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors
from gapguard.data.inventory import not_judged_findings
from gapguard.data.release import Release
from gapguard.data.release_findings import contract_findings, faults_among
from gapguard.data.sampling import drawn, is_large
from gapguard.features.latents import Embedding
from gapguard.gap.differences import differences_of
from gapguard.gap.trend import Trend, bce_trend
from gapguard.gate.result import Exhibits, Judgement, Sampled
from gapguard.gate.rules import BrokenContract, FlaggedByThePaper, decide
from gapguard.gate.sources import blocked_before_the_trial, rulings
from gapguard.gate.stages import Stages
from gapguard.gate.transfer import judge_agreement, judge_transfer
from gapguard.gate.trial import run_trial
from gapguard.params import Params
from gapguard.process import release_memory
from gapguard.training.compute import embed_images
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

Embed = Callable[[Sequence[Sample]], Embedding]


def judge_release(
    real: Dataset, release: Release, workspace: Workspace, proposed: Mixture | None, known: Sequence[Finding] = ()
) -> Judgement:
    """`proposed` is the recipe after the merge, or None for no trial. `known` was found beyond the datasets."""
    params, embed = workspace.params, partial(embed_images, workspace=workspace)
    findings = [
        *not_judged_findings(release.not_judged),
        *known,
        *contract_findings(real, release, params.contract, workspace.cache),
    ]
    release_memory(cycles=True)  # the contract's tables
    stages = Stages(findings, rule=params.gate.rule)
    team = Team.of(real, params.train, (*release.before, *release.changed))
    real = team.real  # from here on the test split is gone
    differences = model = exhibits = sampled = None
    if not release.is_empty or errors(findings):
        audit = audit_labels(real, release.before, release.changed, workspace) if release.changed else None
        may_block = params.gate.rule == "paper" or proposed is None or not team.val
        trend, members, roles = _sampled_trend(real, release, embed, params, may_block)
        stages = replace(stages, audit=audit.summary if audit else None, trend=trend)
        stages = _with_trainings(team, release, stages, workspace, proposed)
        differences, model = differences_of(members, release, roles, workspace.backbone), workspace.backbone.identity
        samples = {sample.file: sample for sample in (*members[0], *release.after)}
        exhibits = Exhibits(samples, [role.vectors for role in roles], audit.mends if audit else {})
        sampled = _sampled(release, stages.audit, workspace)
    rule = decide(stages)
    sources = rulings(release, stages, rule, partial(trend_of, real, embed=embed, params=params))
    summary = release.summary(faults_among(findings))
    return Judgement(rule, stages, sources, release, summary, differences, model, exhibits, sampled)


def _with_trainings(
    team: Team, release: Release, stages: Stages, workspace: Workspace, proposed: Mixture | None
) -> Stages:
    """Sources that are blocked already are left out, so that the others still get a verdict."""
    if proposed is None:
        return replace(stages, untried="not wanted")
    blocked = blocked_before_the_trial(release, stages)
    rest = [name for name in release.sources if name not in blocked]
    tried = release.only(rest) if blocked and rest else release
    if team.kind == "unlabelled":
        can_compare = rest and team.real.samples and release.before
        agreement = judge_agreement(team, tried, workspace) if can_compare else None
        return replace(stages, untried="unlabelled", agreement=agreement)
    # Where all is blocked, transfer shows what that would cost, unless leaks or unread files would falsify it.
    if team.without_real().val and (rest or not BrokenContract.of(stages)) and not release.is_empty:
        stages = replace(stages, transfer=judge_transfer(team, tried, workspace))
    if not team.val:
        return replace(stages, untried="impossible")
    if not rest or FlaggedByThePaper.of(stages):
        return replace(stages, untried="blocked")
    return replace(stages, trial=run_trial(team, tried, workspace, proposed), left_out=blocked)


def trend_of(real: Dataset, release: Release, embed: Embed, params: Params) -> Trend | None:
    return _sampled_trend(real, release, embed, params, may_block=False)[0]


def _sampled_trend(
    real: Dataset, release: Release, embed: Embed, params: Params, may_block: bool
) -> tuple[Trend | None, list[Sequence[Sample]], list[Embedding]]:
    """Also the images that it saw in each role, and their vectors. It sees more only if that could decide."""
    everyone: list[Sequence[Sample]] = [
        photographs(real),
        release.unchanged + release.relabelled,
        release.removed,
        release.added,
    ]
    sample, sizes = params.model.sample or 0, list(map(len, everyone))
    for count in (sample, 2 * sample):
        members = [drawn(each, count) if is_large(len(each), params.model.sample) else each for each in everyone]
        roles = list(map(embed, members))
        trend = _trend(members, roles, sizes, params)
        if not (may_block and trend and trend.may_fall_further and members != everyone):
            break
    return trend, members, roles


def _trend(
    members: Sequence[Sequence[Sample]], roles: Sequence[Embedding], sizes: Sequence[int], params: Params
) -> Trend | None:
    real, kept, removed, added = map(len, members)
    if real + kept + min(removed, added) < 2:
        return None
    everyone = [sample for samples in members for sample in samples]
    groups = group_images(everyone, params.data.group_by, params.contract.duplicate_tolerance)
    return bce_trend(roles, np.split(groups, np.cumsum([real, kept, removed])), params.gate.seed, sizes)


def _sampled(release: Release, audit: AuditSummary | None, workspace: Workspace) -> Sampled:
    frames = release.changed or release.removed
    seen = len(frames)
    if is_large(len(frames), workspace.params.model.sample):
        seen = sum(sample.file in workspace.seen for sample in frames)
    return Sampled(seen, len(frames), audit.smallest_fault if audit else None)
