"""MLflow loads its plugins as it is imported, and drops one that is half imported then. So MLflow comes first."""

import mlflow.data  # noqa: F401

from gapguard.tracking.dataset_source.plugin import SOURCE_TYPE, DvcDatasetSource

__all__ = ["SOURCE_TYPE", "DvcDatasetSource"]
