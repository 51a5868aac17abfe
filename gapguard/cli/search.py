"""The commands that search: recipe, advise and study."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from gapguard.cli.data import METHODS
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
)
from gapguard.errors import UsageError

if TYPE_CHECKING:
    from gapguard.tracking.store import Store

RealFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="Default: data.real.")]
SyntheticFolders = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="May be repeated. Default: data.synthetic.")
]


def recipe(
    real: RealFolder = None,
    synthetic: SyntheticFolders = None,
    export: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the recipe to this new folder, for stock `yolo train`.")
    ] = None,
    report: Report = None,
    track: Track = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Find how to mix real and synthetic data, and what that is worth. Run it again to resume."""
    from gapguard import api
    from gapguard.files import require_outside
    from gapguard.progress import log
    from gapguard.report.pages import recipe_files
    from gapguard.report.terminal import show_recipe
    from gapguard.results import plain
    from gapguard.tracking.runs import track_recipe

    params = read_params(params_file, overrides, format)
    real, synthetic = real_folder(real, params), synthetic or [Path(params.data.synthetic)]
    folders = [*filter(None, [real]), *synthetic]
    if report:
        require_outside(report, folders)
    result = api.recipe(real, synthetic, params, export=export)
    files = recipe_files(result)

    def to_mlflow(store: "Store") -> None:
        track_recipe(store, params.tracking.experiment, plain(result), files)

    with _publishing(files, report, to_mlflow if track else None, folders):
        emit(result, as_json, show_recipe)
    if export:
        log.info(f"To train with Ultralytics alone, run: sh -- {shlex.quote(str(export / 'train.sh'))}")


def advise(
    real: RealFolder = None,
    synthetic: SyntheticFolders = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Write the renders, with the advice followed, to this new folder."),
    ] = None,
    report: Report = None,
    track: Track = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say what to change in the renderer, and what each change is worth. Run it again to resume."""
    from gapguard import api
    from gapguard.files import require_outside
    from gapguard.progress import log
    from gapguard.report.pages import advice_files
    from gapguard.report.terminal import show_advice
    from gapguard.results import plain
    from gapguard.tracking.runs import track_advice

    params = read_params(params_file, overrides, format)
    if not (real := real_folder(real, params)):
        raise UsageError("Advice needs labelled photographs to compare the renders with. Name them with --real.")
    folders = [real, *(synthetic or [Path(params.data.synthetic)])]
    if report:
        require_outside(report, [*folders, *filter(None, [export])])
    result = api.advise(real, folders[1:], params, export=export)
    files = advice_files(result)

    def to_mlflow(store: "Store") -> None:
        track_advice(store, Path.cwd(), params.tracking.experiment, plain(result), files, {})

    with _publishing(files, report, to_mlflow if track else None, folders):
        emit(result, as_json, show_advice)
    if export:
        what = "the renders with those edits" if result.gain.advised else "the renders without an edit"
        log.info(f"{export} has {what}. Train on it in their place.")


def study(
    real: RealFolder = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: data.synthetic.")] = None,
    method: Annotated[list[str] | None, typer.Option(metavar="NAME", help=f"{METHODS}. Default: all.")] = None,
    report: Report = None,
    track: Track = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Rank the augmentations on your data. Run it again to resume."""
    from gapguard import api
    from gapguard.files import require_outside
    from gapguard.report.pages import study_files
    from gapguard.report.terminal import show_study
    from gapguard.results import plain
    from gapguard.tracking.runs import track_study

    params = read_params(params_file, overrides, format)
    if not (real := real_folder(real, params)):
        raise UsageError("The study needs real data with labelled train and val splits. Name it with --real.")
    folders = [real, synthetic or Path(params.data.synthetic)]
    if report:
        require_outside(report, folders)
    result = api.study(folders[0], folders[1], params, methods=cast(Any, method))
    files = study_files(result)

    def to_mlflow(store: "Store") -> None:
        track_study(store, Path.cwd(), params.tracking.experiment, plain(result), files, {})

    with _publishing(files, report, to_mlflow if track else None, folders):
        emit(result, as_json, show_study)


@contextmanager
def _publishing(
    files: dict[str, bytes], report: Path | None, to_mlflow: Callable[["Store"], None] | None, datasets: list[Path]
) -> Iterator[None]:
    """Whatever happens to the output: a closed pipe, as after `| head`, must not cost the report or the runs."""
    try:
        yield
    finally:
        from gapguard.files import write_files
        from gapguard.tracking.store import Store, best_effort

        if report:
            write_files(report, files)
        if to_mlflow and may_track_here(datasets):
            with best_effort(Path.cwd(), "run this again to log it; the trainings are cached."):
                to_mlflow(Store(Path.cwd()))
