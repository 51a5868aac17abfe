"""Embedding and training on Ray. Workers run the local executor's code, and Ray retries what they lose.

Every node needs gapguard installed, and the datasets at the same paths.
"""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import add
from typing import Any

import numpy as np
import torch

from gapguard.data.dataset import Sample
from gapguard.errors import UsageError
from gapguard.features.latents import Embedding, embed, stored_latent
from gapguard.measures.bce import BceSums
from gapguard.params import Params
from gapguard.process import OWNED
from gapguard.progress import track
from gapguard.training.executors import Executor, Job, Result
from gapguard.workspace import Workspace

try:
    import ray
    import ray.data
except ImportError:
    raise UsageError("compute.engine is ray, but Ray is missing. Install gapguard with its `ray` extra.") from None

_SHARD_IMAGES = 256


def _connect() -> None:
    """To the cluster at RAY_ADDRESS, else to a new local instance."""
    if not ray.is_initialized():
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False


@cache
def _workspace_of(params: str) -> Workspace:
    OWNED.set()
    return Workspace(Params.model_validate_json(params))


def _embed_shard(batch: dict[str, Any], shards: list[Any], workspace: Callable[[], Workspace]) -> dict[str, Any]:
    [number] = batch["id"]
    embedding = embed(ray.get(shards[number]), workspace().backbone)
    sums = {name: np.array([value]) for name, value in vars(embedding.bce_sums).items()}
    return {"id": batch["id"], "vectors": [embedding.vectors.tobytes()], **sums}


def _run_job(work: Callable[[Any, Workspace], Any], job: Any, workspace: Callable[[], Workspace], threads: int) -> Any:
    torch.set_num_threads(threads)
    return work(job, workspace())


class OnRay(Executor):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._gpus = int(workspace.backbone.device.type == "cuda")
        # A node with other weights or another kind of device fails, instead of giving other numbers.
        model = workspace.backbone.pinned_params.model_copy(update={"device": workspace.backbone.device.type})
        pinned = workspace.params.model_copy(update={"model": model})
        self._on_worker = partial(_workspace_of, pinned.model_dump_json(by_alias=True))

    def embed(self, samples: Sequence[Sample]) -> Embedding:
        """Workers embed what the driver's cache lacks, and their sums are merged here."""
        backbone = self._workspace.backbone
        is_new = np.array([stored_latent(sample, backbone) is None for sample in samples], bool)
        known = embed([sample for sample, new in zip(samples, is_new, strict=True) if not new], backbone)
        if not is_new.any():
            return known
        _connect()
        vectors = np.empty((len(samples), known.vectors.shape[1]), np.float32)
        vectors[~is_new] = known.vectors
        workers = int(ray.cluster_resources().get("CPU", 0))  # none while a cluster is scaled to zero
        count = max(-(-int(is_new.sum()) // _SHARD_IMAGES), min(workers, int(is_new.sum())))
        rows = np.array_split(np.flatnonzero(is_new), count)
        shards = [ray.put([samples[row] for row in shard]) for shard in rows]
        results = ray.data.range(count, override_num_blocks=count).map_batches(
            _embed_shard, batch_size=1, fn_args=(shards, self._on_worker), num_gpus=self._gpus
        )
        sums = {}
        for result in track(results.iter_rows(), "Embedding on Ray", count):
            number = result.pop("id")
            vectors[rows[number]] = np.frombuffer(result.pop("vectors"), np.float32).reshape(len(rows[number]), -1)
            sums[number] = BceSums(**result)
            for row in rows[number]:
                backbone.cache.put(backbone.key("latent", samples[row].md5), {"vector": vectors[row]})
        return Embedding(vectors, reduce(add, (sums[number] for number in range(count)), known.bce_sums))

    def map(self, work: Callable[[Job, Workspace], Result], jobs: Sequence[Job], threads: int | None) -> list[Result]:
        """One task a job, with as many threads as it would have here: their number decides how gradients round."""
        if not jobs:
            return []
        _connect()
        threads = threads or torch.get_num_threads()
        largest_node = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        # A task that asks for no CPU would run on the head of a cluster that has scaled to zero, and wake no worker.
        task = ray.remote(_run_job).options(num_cpus=min(threads, largest_node) or 1, num_gpus=self._gpus)
        pending = [task.remote(work, job, self._on_worker, threads) for job in jobs]
        try:
            return [ray.get(result) for result in track(pending, "Training on Ray")]
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error  # so that a trainer's failure reads as it does here
