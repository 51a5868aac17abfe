"""The MLflow store: where it is, and writing a run so that doing it twice makes no second one."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gapguard.errors import GapguardError, UsageError
from gapguard.files import write_file
from gapguard.progress import log
from gapguard.report.text import printable
from gapguard.tracking.git import without_credentials

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
KEY_TAG = "gapguard.key"

# MLflow's own defaults wait four minutes on each call to a server that is down.
_IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_QUIET = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_BUSY = re.compile(
    r"TEMPORARILY_UNAVAILABLE|REQUEST_LIMIT_EXCEEDED|error code (429|50[234])|too many (429|5\d\d)"
    r"|database is locked|Connection refused"
)
_LONGEST_CAUSE = 500


@dataclass(frozen=True)
class Run:
    key: str
    name: str
    metrics: Sequence[tuple[str, float | None, int]]  # name, value, step
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    inputs: Sequence[Any] = ()
    artifacts: dict[str, bytes] = field(default_factory=dict)
    started: int | None = None  # seconds since 1970


def tracking_uri(project: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(project / DATABASE).resolve().as_posix()}"


def has_store(project: Path) -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or (project / DATABASE).exists()


@contextmanager
def best_effort(project: Path, redo: str) -> Iterator[None]:
    """Tracking never costs a verdict or a computed result."""
    added = {name: value for name, value in (_IMPATIENCE | _QUIET).items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    except Exception as error:  # MLflow passes on the errors of its HTTP, SQL and storage clients
        log.warning(_explain(error, tracking_uri(project), redo))
        log.debug("The error was:", exc_info=True)
    finally:
        for name in added:
            del os.environ[name]


def _explain(error: Exception, uri: str, redo: str) -> str:
    place = without_credentials(uri)
    if _may_pass(error):
        return f"MLflow at {place} could not be used ({type(error).__name__}). Nothing is lost: {redo}"
    cause = re.sub(r"://\S*@", "://", " ".join(str(error).replace(uri, place).split()))[:_LONGEST_CAUSE]
    if isinstance(error, GapguardError):
        mend = ""
    elif "MLFLOW_ALLOW_FILE_STORE" in str(error):
        cause = "it no longer keeps runs in a folder of files."
        mend = "Set MLFLOW_TRACKING_URI to a database, such as sqlite:///mlflow.db, or MLFLOW_ALLOW_FILE_STORE=true."
    else:
        mend = "Trying again will not help: fix that, or MLFLOW_TRACKING_URI."
    return printable(f"MLflow at {place} refused: {cause} {mend}".strip())


def _may_pass(error: BaseException | None) -> bool:
    """A server that is down or busy, as against one that says no."""
    import requests

    while error is not None:
        if isinstance(error, requests.ConnectionError | requests.Timeout | ConnectionError | TimeoutError):
            return True
        if _BUSY.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def metric_name(name: str) -> str:
    """Class names are users' text, and MLflow refuses most punctuation. Each refused character gets its code."""
    parts = (re.sub(r"[^\w\- ]", lambda match: f"_{ord(match[0]):x}_", part) or "_" for part in name.split("/"))
    return "/".join(parts)[:250]


class Store:
    def __init__(self, project: Path) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # for the server of `gapguard ui` too
        import mlflow

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        uri = tracking_uri(project)
        if not has_store(project):
            _create_database(project / DATABASE)
        self._artifacts = (project / ARTIFACTS).resolve() if uri.startswith("sqlite:") else None
        self.client = mlflow.MlflowClient(uri)

    def experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        try:
            if found := self._named(name):
                return found.experiment_id
            location = (self._artifacts / metric_name(name)).as_uri() if self._artifacts else None
            # The tag opens the experiment on its runs, and not on the GenAI view.
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            mend = "Change tracking.experiment. Databricks takes only a path, such as /Shared/gapguard."
            raise UsageError(f"the experiment's name is not allowed ({error.message[:200]}). {mend}") from None

    def _named(self, name: str) -> Any | None:
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            raise UsageError(
                f"the experiment '{name}' has been deleted. Change tracking.experiment, or set MLFLOW_TRACKING_URI "
                f"to this store and run `mlflow experiments restore --experiment-id {found.experiment_id}`."
            )
        return found

    def find(self, experiment: str, tag: str, digest: str) -> Any | None:
        """The newest run with that tag. Only hex digests go into the query."""
        found = self._named(experiment)
        if found is None or not re.fullmatch(r"[0-9a-f]+", digest):
            return None
        query = f"tags.`{tag}` = '{digest}'"
        return next(iter(self.client.search_runs([found.experiment_id], query, max_results=1)), None)

    def write(self, experiment: str, run: Run) -> str:
        """A run that was cut short is completed, and a finished one is left alone."""
        from mlflow.entities import Metric, Param, RunTag

        experiment_id = self.experiment(experiment)
        existing = self.find(experiment, KEY_TAG, run.key)
        if existing and existing.info.status == "FINISHED":
            return existing.info.run_id
        now = 1000 * (run.started or int(time.time()))
        info = (existing or self.client.create_run(experiment_id, now, {KEY_TAG: run.key}, run.name)).info
        self.client.log_batch(
            info.run_id,
            [
                Metric(metric_name(name), value, info.start_time, step)
                for name, value, step in run.metrics
                if value is not None
            ],
            [
                Param(".".join(map(metric_name, name.split("."))), str(value)[:6000])
                for name, value in run.params.items()
            ],
            [RunTag(name, value) for name, value in {"gapguard.schema_version": "1", **run.tags}.items()],
        )
        if run.inputs:
            self.client.log_inputs(info.run_id, run.inputs)
        self.attach(info.run_id, run.artifacts.items())
        self.client.set_terminated(info.run_id, end_time=now)
        return info.run_id

    def attach(self, run_id: str, artifacts: Iterable[tuple[str, bytes]]) -> None:
        with tempfile.TemporaryDirectory(prefix="gapguard-") as folder:
            for name, content in artifacts:
                write_file(Path(folder, name), content)
            self.client.log_artifacts(run_id, folder)


def _create_database(path: Path) -> None:
    """Built aside: a process killed halfway through would leave tables that never migrate."""
    import mlflow

    # Copied, since MLflow keeps it open, and Windows neither renames nor deletes an open file.
    with tempfile.TemporaryDirectory(prefix="gapguard-", ignore_cleanup_errors=True) as folder:
        built = Path(folder, DATABASE)
        mlflow.MlflowClient(f"sqlite:///{built.as_posix()}").search_experiments()
        if not path.exists():
            write_file(path, built.read_bytes())
