"""The commands that judge: check and audit."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapguard.cli.options import (
    AsJson,
    Format,
    Overrides,
    ParamsFile,
    Report,
    Track,
    emit,
    may_track_here,
    read_params,
    real_folder,
    with_format,
)
from gapguard.errors import RepairError, UsageError
from gapguard.process import release_memory

if TYPE_CHECKING:
    from gapguard.report.results import CheckResult


def check(
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="The Git revision to compare with. Default: HEAD.")
    ] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="Without Git: the real dataset, if any.")] = None,
    baseline: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Without Git: accepted synthetic data; may be repeated.")
    ] = None,
    release: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Without Git: the synthetic data to judge.")
    ] = None,
    replaces: Annotated[bool, typer.Option("--replaces", help="The release takes the baseline's place.")] = False,
    trial: Annotated[bool, typer.Option(help="Test the release with short trainings.")] = True,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    accept: Annotated[str | None, typer.Option(metavar="REASON", help="Record a waiver for this release.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="DIR", help="Write HTML, Markdown and JUnit XML here.")] = None,
    track: Track = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Judge a release of synthetic data: the contract, the audit, the latent BCE trend, then a trial training."""
    from gapguard.data.waivers import WAIVERS_FILE
    from gapguard.files import require_outside
    from gapguard.report.check_text import without_waivers
    from gapguard.report.terminal import show_check
    from gapguard.workflows.check import check_folders, with_waiver

    on_folders = real or baseline or release or replaces
    if on_folders and (base or not release):
        raise UsageError("Give either --base REV, or --release DIR with --real DIR and any --baseline DIR.")
    if accept is not None and not accept.strip():
        raise UsageError("--accept needs a reason, which is kept with the waiver.")
    params = read_params(params_file, overrides, format)
    real = real_folder(real, params)
    folders = [*filter(None, [real]), release or Path(params.data.synthetic), *(baseline or [])]
    for output in filter(None, [report, WAIVERS_FILE if accept else None]):
        require_outside(output, folders)

    overrides = with_format(overrides, format)
    settings = [word for each in overrides for word in ("--set", each)]
    settings += ["--params", str(params_file)] if params_file else []
    if release:
        result = check_folders(real, release, baseline or [], params, replaces, trial, settings)
    else:
        from gapguard.workflows.base_check import check_against_base

        result = check_against_base(base or "HEAD", params, params_file, overrides, trial, settings)
    unusable = None
    try:
        result = with_waiver(result, accept)
    except UsageError as error:  # a malformed file of waivers must not cost the verdict or the report
        result, unusable = without_waivers(result, error), error
    failed = result.waiver is None and (result.verdict == "block" or (strict and result.verdict == "warn"))
    try:
        emit(result, as_json, show_check)
    finally:  # a closed pipe, as after `| head`, must not cost the report
        _publish(result, failed, report, params.tracking.experiment if track and may_track_here(folders) else None)
    sys.exit(unusable.exit_code if unusable and accept else int(failed))


def audit(
    dataset: Annotated[Path | None, typer.Argument(metavar="DATASET", help="Default: data.synthetic.")] = None,
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="The real dataset. Default: data.real.")] = None,
    baseline: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Accepted synthetic data to learn from; may be repeated.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Take the real data and the accepted data from this Git revision.")
    ] = None,
    repair: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write a repaired copy to this new folder.")
    ] = None,
    add_boxes: Annotated[
        bool, typer.Option("--add-boxes", help="In the copy, give objects without a box a model-labelled one.")
    ] = False,
    report: Report = None,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Find faults in a dataset's labels and frames, and repair them in a copy."""
    from gapguard.files import require_outside, write_files
    from gapguard.report.terminal import show_audit
    from gapguard.workflows.audit import audit_dataset
    from gapguard.workspace import Workspace

    if base and (real or baseline):
        raise UsageError("Give either --base REV, or --real DIR with any --baseline DIR.")
    params = read_params(params_file, overrides, format)
    dataset, real = dataset or Path(params.data.synthetic), real_folder(real, params)
    if report:
        require_outside(report, [dataset, *(baseline or []), *filter(None, [real, repair])])
    if base:
        from gapguard.workflows.base_check import accepted_at

        workspace, trusted, *accepted = accepted_at(base, params, params_file, with_format(overrides, format))
    else:
        workspace = Workspace(params)
        trusted, accepted = workspace.load(real, real=True), list(map(workspace.load, baseline or []))
    judged = workspace.load(dataset)
    result, mends = audit_dataset(judged, trusted, accepted, workspace, repair, add_boxes)
    try:
        emit(result, as_json, show_audit)
    finally:  # a closed pipe, as after `| head`, must not cost the report
        if report:
            from gapguard.report.pages import audit_files

            write_files(report, audit_files(result, mends, judged.samples))
    faulty = result.outcome == "faulty"
    sys.exit(RepairError.exit_code if faulty and repair and not result.repair else int(faulty or bool(result.repair)))


def _publish(result: "CheckResult", failed: bool, report: Path | None, experiment: str | None) -> None:
    from gapguard.files import write_files
    from gapguard.report.comment import markdown

    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:
            file.write(markdown(result))
    if result.release is None:  # unchanged data is no event, and passes without loading MLflow
        experiment = None
    if not report and not experiment:
        return
    release_memory(cycles=True)
    from gapguard.report.pages import CHECK_PICTURES, check_files
    from gapguard.tracking.runs import track_check
    from gapguard.tracking.store import Store, best_effort

    files = check_files(result, failed)
    if report:
        write_files(report, files, replacing=CHECK_PICTURES)
    if experiment:
        with best_effort(Path.cwd(), "run the check again to log it; its work is cached."):
            track_check(Store(Path.cwd()), Path.cwd(), experiment, result, files)
