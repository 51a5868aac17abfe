"""The commands on datasets: validate, measure, augment and train."""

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
    emit,
    read_params,
)

DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="A folder in any supported format.")]
METHODS = "rw-on-vw, vw-on-rw, noise-on-vw, noise-on-rw, mixup, noise or mfda"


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
    method: Annotated[str, typer.Argument(metavar="METHOD", help=f"{METHODS}.")],
    real: Real,
    synthetic: Annotated[Path, typer.Option(metavar="DIR", help="The synthetic dataset.")],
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
    compare: Annotated[
        bool, typer.Option(help="With --add, also train real data alone, and warn if that is better.")
    ] = True,
    format: Format = None,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train a detector with train.engine, and score it on the real test split."""
    from gapguard import api
    from gapguard.progress import log
    from gapguard.report.terminal import show_training

    params = read_params(params_file, overrides, format)
    emit(api.train(real, params, add=add or [], export=export, compare=compare), as_json, show_training)
    if export:
        log.info(f"The detector is in {export}.")
