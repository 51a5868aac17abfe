"""`check` on folders, and the waivers that any check is then held to."""

from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import NO_REAL
from gapguard.data.release import Release
from gapguard.data.waivers import WAIVERS_FILE, Waiver, find_waiver, read_waivers, record_waiver
from gapguard.params import Params
from gapguard.progress import log
from gapguard.report.check_text import check_result, waived
from gapguard.report.next_steps import Options
from gapguard.report.results import CheckResult
from gapguard.training.mixture import Mixture
from gapguard.workspace import Source, Workspace


def check_folders(
    real: Source | None,
    release: Source,
    baseline: Sequence[Source],
    params: Params,
    replaces: bool,
    with_trial: bool,
    settings: Sequence[str] = (),
) -> CheckResult:
    """`settings` are the options that gave `params`, for the commands that the result suggests."""
    workspace = Workspace(params)
    real, accepted = workspace.load(real, real=True), [workspace.load(source) for source in baseline]
    release = workspace.load(release, is_release=True)
    # Images are told apart by identity, so a dataset that is given twice needs images of its own.
    given = {sample for dataset in (real, *accepted) for sample in dataset.samples}
    release = release.with_samples(replace(sample) if sample in given else sample for sample in release.samples)
    from gapguard.gate.check import judge_release

    folders = [] if real is NO_REAL else ["--real", str(real.root)]
    folders += [word for each in accepted for word in ("--baseline", str(each.root))]
    options = Options(
        [*settings, *folders, "--release", str(release.root), *["--replaces"] * replaces],
        [*settings, str(release.root), *folders],
    )
    change = Release(accepted, [release] if replaces else [*accepted, release])
    return check_result(
        judge_release(real, change, workspace, Mixture.of(params.train) if with_trial else None), options
    )


def with_waiver(result: CheckResult, accept: str | None) -> CheckResult:
    """`accept` is the reason for a new one."""
    if result.release is None or result.verdict == "pass":
        return result
    if accept:
        record_waiver(WAIVERS_FILE, result.release.digest, accept, result.verdict, result.release.candidate_digest)
        log.info(f"The waiver is in {WAIVERS_FILE}. Commit it with the release.")

    def saw(waiver: Waiver) -> bool | None:
        from gapguard.workflows.base_check import saw_the_errors

        return saw_the_errors(waiver, result.findings) if result.base else None

    waiver = find_waiver(read_waivers(WAIVERS_FILE), result.release, result.findings, saw)
    return waived(result, waiver) if waiver else result
