"""MLflow plugin: runs started in a gapguard project get its data versions as tags."""

from pathlib import Path

from mlflow.tracking.context.abstract_context import RunContextProvider

from gapguard.tracking.lock import LOCK_FILE, Lock, find_project


class DataVersionContext(RunContextProvider):
    def in_context(self) -> bool:
        return find_project(Path.cwd()) is not None

    def tags(self) -> dict[str, str]:
        from gapguard.tracking.pointers import current_versions

        project = find_project(Path.cwd())
        if project is None:
            return {}
        lock = Lock((project / LOCK_FILE).read_bytes() if (project / LOCK_FILE).exists() else b"")
        return {f"gapguard.{role}.dvc_hash": version.hash for role, version in current_versions(project, lock).items()}
