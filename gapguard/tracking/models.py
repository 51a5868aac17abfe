"""A data version's detector as an MLflow LoggedModel, linked to the version's run, datasets and scores."""

import tempfile
from importlib.metadata import version
from pathlib import Path

from gapguard.scoring.matching import CONFIDENCE
from gapguard.tracking.lock import SCORES
from gapguard.tracking.store import Store

_NAME = "detector"
_CODE = Path(__file__).with_name("detector_model.py")
_NEEDED = ("mlflow", "torch", "ultralytics")


def log_detector(store: Store, run_id: str, checkpoint: Path) -> None:
    """A model that was cut short is completed, and a finished one is left alone."""
    from mlflow.entities import LoggedModelOutput, Metric

    client, run = store.client, store.client.get_run(run_id)
    model = next((client.get_logged_model(each.model_id) for each in run.outputs.model_outputs), None)
    if model is None:
        tags = {name: value for name, value in run.data.tags.items() if name.endswith(".dvc_hash")}
        model = client.create_logged_model(run.info.experiment_id, _NAME, run_id, tags, run.data.params, "detector")
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    if str(model.status) == "READY":
        return
    with tempfile.TemporaryDirectory(prefix="gapguard-") as folder:
        _save(Path(folder, _NAME), checkpoint, model.model_id, run_id)
        client.log_model_artifacts(model.model_id, str(Path(folder, _NAME)))
    # MLflow links a model to a dataset through a metric.
    metrics = [
        Metric(name, run.data.metrics[name], run.info.start_time, 0, model.model_id, data.name, data.digest)
        for data in (each.dataset for each in run.inputs.dataset_inputs)
        for name in (*SCORES * (data.name == "real"), f"images/{data.name}")
        if name in run.data.metrics
    ]
    client.log_batch(run_id, metrics)
    client.finalize_logged_model(model.model_id, "READY")


def _save(path: Path, checkpoint: Path, model_id: str, run_id: str) -> None:
    import mlflow

    mlflow.pyfunc.save_model(
        str(path),
        python_model=str(_CODE),
        artifacts={"checkpoint": str(checkpoint)},
        model_config={"confidence": CONFIDENCE},
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _NEEDED],
        mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
    )
