"""The commands on datasets: validate, measure, augment, train and study."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from gapguard.cli.options import (
    AsJson,
    Format,
    Overrides,
    ParamsFile,
    Real,
    Report,
    Track,
    emit,
    may_track_here,
    read_params,
)

DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="A folder in any supported format.")]
_METHODS = "rw-on-vw, vw-on-rw, noise-on-vw, noise-on-rw, mixup, noise or mfda"


def validate(
    dataset: DatasetFolder,
    real: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also check for its classes, and leaks of it.")
    ] = None,
    docs: Annotated[Path | None, typer.Option(metavar="DIR", help="Write Great Expectations' Data Docs here.")] = None,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read a dataset and check the data contract."""
    from gapguard import api
    from gapguard.report.terminal import show_validation

    result = api.validate(dataset, read_params(params_file, overrides, format), real=real, docs=docs)
    emit(result, as_json, partial(show_validation, str(dataset)))
    sys.exit(0 if result.passed else 1)


def measure(
    dataset: DatasetFolder,
    against: Annotated[Path | None, typer.Option(metavar="DATASET", help="The real data to compare with.")] = None,
    space: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="image, latent, prediction or labels. Default: all."),
    ] = None,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compute gap measures within a dataset, and against another."""
    from gapguard import api
    from gapguard.report.terminal import show_measures

    params = read_params(params_file, overrides, format)
    emit(api.measure(dataset, params, against=against, spaces=cast(Any, space)), as_json, show_measures)


def augment(
    method: Annotated[str, typer.Argument(metavar="METHOD", help=f"{_METHODS}.")],
    real: Real,
    synthetic: Annotated[Path, typer.Option(metavar="DIR", help="The synthetic (VW) dataset.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many images to write.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for them.")],
    seed: Annotated[int | None, typer.Option(help="Default: augment.METHOD.seed.")] = None,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Write an augmented dataset."""
    from gapguard import api
    from gapguard.report.terminal import say

    seeded = [] if seed is None else [f"augment.{method}.seed={seed}"]
    params = read_params(params_file, [*(overrides or []), *seeded], format)
    result = api.augment(cast(Any, method), real, synthetic, params, count=count, out=out)
    emit(result, as_json, lambda _: say(f"Wrote {result.images:,} images with {result.boxes:,} boxes to {out}"))


def train(
    real: Real,
    add: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="More training data; may be repeated.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the detector here, such as best.pt.")
    ] = None,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train a detector with train.engine, and score it on RW test."""
    from gapguard import api
    from gapguard.progress import log
    from gapguard.report.terminal import show_training

    params = read_params(params_file, overrides, format)
    emit(api.train(real, params, add=add or [], export=export), as_json, show_training)
    if export:
        log.info(f"The detector is in {export}.")


def study(
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: data.real.")] = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: data.synthetic.")] = None,
    method: Annotated[list[str] | None, typer.Option(metavar="NAME", help=f"{_METHODS}. Default: all.")] = None,
    report: Report = None,
    track: Track = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Rank the augmentations on your data. Run it again to resume."""
    from gapguard import api
    from gapguard.files import require_outside, write_files
    from gapguard.report.pages import study_files
    from gapguard.report.terminal import show_study
    from gapguard.results import plain
    from gapguard.tracking.runs import track_study
    from gapguard.tracking.store import Store, best_effort

    params = read_params(params_file, overrides, format)
    folders = [real or Path(params.data.real), synthetic or Path(params.data.synthetic)]
    if report:
        require_outside(report, folders)
    result = api.study(folders[0], folders[1], params, methods=cast(Any, method))
    files = study_files(result)
    try:
        emit(result, as_json, show_study)
    finally:  # a closed pipe, as after `| head`, must not cost the report or the runs
        if report:
            write_files(report, files)
        if track and may_track_here(folders):
            with best_effort(Path.cwd(), "run this again to log it; the trainings are cached."):
                track_study(Store(Path.cwd()), Path.cwd(), params.tracking.experiment, plain(result), files, {})
