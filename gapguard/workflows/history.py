"""Latent BCE, transfer, F1 and the verdict over the releases in Git, and how well BCE has predicted F1."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from gapguard.cache import Arrays, Cache
from gapguard.data.waivers import WAIVERS_FILE, read_waivers
from gapguard.errors import GapguardError
from gapguard.params import Params
from gapguard.report.history_result import MIN_CHANGES, Calibration, Entry, History, Unrecorded
from gapguard.report.history_text import no_results, slide, steady_fall
from gapguard.results import digest
from gapguard.tracking.git import Commit
from gapguard.tracking.runs import CANDIDATE_TAG, FILES_TAG, VERDICT_TAG, checks_experiment
from gapguard.tracking.store import Store, best_effort, has_store
from gapguard.tracking.versions import Version

_MIN_FALLS = 3


def history_of(
    project: Path, params: Params, versions: Sequence[Version], unrecorded: Sequence[tuple[int, Commit]] = ()
) -> History:
    """With the verdicts of the checks in MLflow, and of the waivers."""
    verdicts = {}
    if has_store(project):
        with best_effort(project, "only the verdicts are left out."):
            store, checks = Store(project), checks_experiment(params.tracking.experiment)
            tags = {each.synthetic_digest: (CANDIDATE_TAG, each.synthetic_digest) for each in versions}
            tags |= {commit.sha: (FILES_TAG, _files_hash(project, params, commit)) for _, commit in unrecorded}
            runs = {key: store.find(checks, *tag) for key, tag in tags.items()}
            verdicts = {key: run.data.tags.get(VERDICT_TAG) for key, run in runs.items() if run}
    verdicts |= {waiver.candidate_digest: "waived" for waiver in read_waivers(project / WAIVERS_FILE)}
    return build_history(versions, unrecorded, verdicts, params.gate.max_f1_drop)


def _files_hash(project: Path, params: Params, commit: Commit) -> str:
    """No results say what that release held, but DVC's list of its files does."""
    from gapguard.tracking.dvc_store import Revision, dvc_root

    folder = project / params.data.synthetic

    def listed() -> Arrays:
        return {"hash": np.frombuffer(Revision(dvc_root(project), commit.sha).files_hash(folder).encode(), np.uint8)}

    try:
        return Cache(params.cache.max_gb).fetch(digest("files", commit.sha, folder), listed)["hash"].tobytes().decode()
    except GapguardError:  # that list was never pushed
        return ""


def _date(commit: Commit) -> str:
    return datetime.fromtimestamp(commit.time, UTC).date().isoformat()


def build_history(
    versions: Sequence[Version],
    unrecorded: Sequence[tuple[int, Commit]],
    verdicts: Mapping[str, str],
    max_f1_drop: float,
) -> History:
    entries = [
        Entry(
            commit=version.commit.sha,
            date=_date(version.commit),
            subject=version.commit.subject,
            synthetic_images=version.results["train"]["added_images"],
            latent_bce=version.results["measure"]["measures"]["latent"]["bce"]["mean"],
            f1=version.results["train"]["f1"],
            verdict=verdicts.get(version.synthetic_digest),
            comparable=index > 0 and versions[index - 1].conditions == version.conditions,
            transfer=version.results["predictions"].get("transfer"),
        )
        for index, version in enumerate(versions)
        if version.commit
    ]
    last = (len(entries), unrecorded[-1][1]) if unrecorded else None
    gaps = [
        Unrecorded(
            commit.sha,
            _date(commit),
            commit.subject,
            position,
            no_results(commit.sha, (position, commit) == last),
            verdicts.get(commit.sha),
        )
        for position, commit in unrecorded
    ]
    return History(entries, slow_decline(entries, max_f1_drop), calibrate(entries), gaps)


def slow_decline(entries: Sequence[Entry], max_f1_drop: float) -> list[str]:
    """Looks back from the latest release, for as long as releases are comparable and none fell sharply."""
    gentle, falling = list(entries[-1:]), list(entries[-1:])
    for earlier in reversed(entries[:-1]):
        if not gentle[-1].comparable or (earlier.f1 or 0) - (gentle[-1].f1 or 0) > max_f1_drop:
            break
        gentle.append(earlier)
    for earlier in reversed(entries[:-1]):
        if not falling[-1].comparable or not (earlier.latent_bce or 0) > (falling[-1].latent_bce or np.inf):
            break
        falling.append(earlier)
    flags = []
    best = max(gentle, key=lambda entry: entry.f1 or 0, default=None)
    if best and (best.f1 or 0) - (gentle[0].f1 or 0) > max_f1_drop:
        flags.append(slide(best, gentle[0], gentle.index(best), max_f1_drop))
    if len(falling) > _MIN_FALLS:
        flags.append(steady_fall(len(falling) - 1))
    return flags


def calibrate(entries: Sequence[Entry]) -> Calibration | None:
    changes = [
        (after.latent_bce - before.latent_bce, after.f1 - before.f1)
        for before, after in pairwise(entries)
        if after.comparable and before.latent_bce is not None and after.latent_bce is not None
        if before.f1 is not None and after.f1 is not None
    ]
    if len(changes) < MIN_CHANGES:
        return None
    bce, f1 = np.array(changes).T
    if len(set(bce.round(12))) < 3 or np.ptp(f1) == 0:  # a line must survive leaving any release out
        return None
    others = ~np.eye(len(changes), dtype=bool)
    predicted = np.array(
        [np.polyval(np.polyfit(bce[rest], f1[rest], 1), x) for rest, x in zip(others, bce, strict=True)]
    )
    slope, intercept = np.polyfit(bce, f1, 1).tolist()
    return Calibration(
        changes=len(changes),
        spearman=float(spearmanr(bce, f1).statistic),
        slope=slope,
        intercept=intercept,
        error=float(np.abs(predicted - f1).mean()),
        error_without_bce=float(np.abs(others @ f1 / (len(f1) - 1) - f1).mean()),
        predicted_f1_change=float(predicted[-1]),
        actual_f1_change=float(f1[-1]),
    )
