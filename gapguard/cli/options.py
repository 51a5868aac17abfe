"""What the commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gapguard.params import Params

ParamsFile = Annotated[Path | None, typer.Option("--params", metavar="FILE", help="Default: ./params.yaml, if any.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A parameter, such as model.imgsz=320.")
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help="yolo, coco, voc, kitti, unity, replicator, kubric, labelme, imagefolder, ndjson or images. "
        "Default: recognised.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Real = Annotated[Path, typer.Option(metavar="DIR", help="The real dataset.")]
Report = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the HTML report and its figures here.")]
Track = Annotated[bool, typer.Option(help="Log the result to MLflow.")]


def command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        from gapguard.report.failure import ending_cleanly

        with ending_cleanly(arguments.get("as_json", False)):
            function(**arguments)

    return run


def with_format(overrides: list[str] | None, format: str | None) -> list[str]:
    return [*(overrides or []), *([f"data.format={format}"] if format else [])]


def read_params(file: Path | None, overrides: list[str] | None, format: str | None = None) -> "Params":
    from gapguard.params import load_params

    return load_params(file, with_format(overrides, format))


def real_folder(given: Path | None, params: "Params") -> Path | None:
    """None if there is none. In a project only `data.real: null` says so, since its folder may not be pulled."""
    from gapguard.params import DataParams
    from gapguard.tracking.lock import find_project

    if given or params.data.real is None:
        return given
    is_named = params.data.real != DataParams().real or find_project(Path.cwd())
    return Path(params.data.real) if is_named or Path(params.data.real).exists() else None


def emit(result: Any, as_json: bool, show: Callable[[Any], None]) -> None:
    from gapguard.results import to_json

    if as_json:
        print(to_json(result), end="")
    else:
        show(result)


def may_track_here(datasets: list[Path]) -> bool:
    """The default store lies in the current folder, which must not be part of a dataset."""
    import os

    from gapguard.progress import log

    inside = any(Path.cwd().is_relative_to(dataset.resolve()) for dataset in datasets)
    if inside and not os.environ.get("MLFLOW_TRACKING_URI"):
        log.warning("Nothing is logged to MLflow, since its store would lie in a dataset. Run this from elsewhere.")
        return False
    return True
