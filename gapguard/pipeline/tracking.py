"""The tracking stages. They run every time, so results restored from DVC's run cache are tracked too."""

from pathlib import Path
from typing import Any

from gapguard import results
from gapguard.augment.methods import METHODS
from gapguard.errors import UsageError
from gapguard.params import Params
from gapguard.pipeline.outputs import (
    ADVICE_REPORT,
    ADVISED,
    AUGMENTED,
    RECIPE_REPORT,
    STUDY_REPORT,
    hold_the_studys_places,
)
from gapguard.progress import log
from gapguard.tracking.lock import DETECTOR, LOCK_FILE, Lock
from gapguard.tracking.runs import show_releases, track_advice, track_recipe, track_study, track_version
from gapguard.tracking.store import Store, best_effort
from gapguard.tracking.versions import versions_up_to, working_version
from gapguard.training.mixture import warn_if_below_real_alone


def track(params: Params, part: str = "version") -> None:
    """Log the data `version`, the `recipe`, the `advice` or the `study`. A run that exists is left alone."""
    if part == "version":
        _version(Path.cwd(), params)
    else:
        {"recipe": _recipe, "advice": _advice, "study": _study}[part](Path.cwd(), params.tracking.experiment)


def _version(project: Path, params: Params) -> None:
    from gapguard.report.figures import history_figure, pca_figure
    from gapguard.report.reading import reading
    from gapguard.report.terminal import say
    from gapguard.tracking.models import log_detector
    from gapguard.workflows.history import history_of

    version = working_version(project)
    if version is None:
        raise UsageError(
            "The results are missing, or are of different data versions. Run `dvc repro gap_track`; "
            "if data.real is new, run `gapguard init` with both folders first."
        )
    if b"gap_report" in (project / "dvc.yaml").read_bytes():
        hold_the_studys_places()
    points: dict[str, list[tuple[float, float]]] = {}
    for point in version.results["measure"]["pca"]:
        points.setdefault(point["set"], []).append((point["first"], point["second"]))
    artifacts = {"pca.png": pca_figure(points), **{file.name: file.read_bytes() for file in DETECTOR.glob("*.pt")}}
    with best_effort(project, "`dvc repro gap_track` logs it later."):
        store, experiment = Store(project), params.tracking.experiment
        run = track_version(store, project, experiment, version, artifacts)
        log.info(f"MLflow has this data version as run {run}. `gapguard ui` shows it.")
        for checkpoint in DETECTOR.glob("*.pt"):
            log_detector(store, run, checkpoint)
        history = history_of(project, params, versions_up_to(version, project, Path(params.data.synthetic)))
        show_releases(store, run, history_figure(history))
    for line in reading(version.results):
        say(line)
    if (real_only_f1 := version.results["train_real"]["f1"]) is not None:
        warn_if_below_real_alone(version.results["train"]["f1"], real_only_f1)


def _recipe(project: Path, experiment: str) -> None:
    result, files = _stored(RECIPE_REPORT)
    with best_effort(project, "`dvc repro gap_track_recipe` logs it later."):
        track_recipe(Store(project), experiment, result, files)


def _advice(project: Path, experiment: str) -> None:
    lock = Lock((project / LOCK_FILE).read_bytes())
    outputs = {"advised": version} if (version := lock.output(ADVISED)) else {}
    result, files = _stored(ADVICE_REPORT)
    with best_effort(project, "`dvc repro gap_track_advice` logs it later."):
        track_advice(Store(project), project, experiment, result, files, lock.inputs() | outputs)


def _study(project: Path, experiment: str) -> None:
    lock = Lock((project / LOCK_FILE).read_bytes())
    outputs = {str(method): version for method in METHODS if (version := lock.output(AUGMENTED / method))}
    result, files = _stored(STUDY_REPORT)
    with best_effort(project, "`dvc repro gap_track_study` logs it later."):
        track_study(Store(project), project, experiment, result, files, lock.inputs() | outputs)


def _stored(report: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A report's result, and all its files."""
    files = {path.name: path.read_bytes() for path in report.iterdir()}
    return results.read_stored(report / "result.json"), files
