"""MLflow plugin: a dataset source that names one version of a folder in DVC, and can bring it back."""

import tempfile
from pathlib import Path
from typing import Any

from mlflow.data.dataset_source import DatasetSource

from gapguard.errors import UsageError

SOURCE_TYPE = "dvc"


class DvcDatasetSource(DatasetSource):
    """`path` is relative to the DVC repository. `hash` decides what is loaded; `revision` says where it was seen."""

    def __init__(self, repository: str, revision: str | None, path: str, hash: str) -> None:
        from gapguard.tracking.git import without_credentials

        self.repository = without_credentials(repository)
        self.revision = revision
        self.path = path
        self.hash = hash

    @staticmethod
    def _get_source_type() -> str:
        return SOURCE_TYPE

    @staticmethod
    def _can_resolve(raw_source: Any) -> bool:
        return False  # a plain path or URL names no version, and is left to MLflow's own sources

    @classmethod
    def _resolve(cls, raw_source: Any) -> "DvcDatasetSource":
        raise UsageError("A DVC source cannot be guessed. Give DvcDatasetSource a repository, a path and a hash.")

    def load(self, dst_path: str | None = None) -> str:
        """Copy this exact version to a new folder, and return the folder."""
        from gapguard.tracking.restore import restore_version

        target = Path(dst_path or Path(tempfile.mkdtemp(prefix="gapguard-")) / Path(self.path).name)
        restore_version(self.repository, self.revision, self.path, self.hash, target)
        return str(target)

    def to_dict(self) -> dict[str, Any]:
        keys = ("repository", "revision", "path", "hash")
        return {"schema_version": 1, **{key: getattr(self, key) for key in keys}}

    @classmethod
    def from_dict(cls, source_dict: dict[str, Any]) -> "DvcDatasetSource":
        return cls(source_dict["repository"], source_dict["revision"], source_dict["path"], source_dict["hash"])
