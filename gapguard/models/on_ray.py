"""Embedding and training on Ray. Workers run the local engine's code, and Ray retries what they lose.

Every node needs gapguard installed, and the datasets at the same paths.
"""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
import torch

from gapguard.cache import Cache
from gapguard.data.dataset import Sample
from gapguard.errors import UsageError
from gapguard.measures.bce import BceSums
from gapguard.models.backbone import Backbone
from gapguard.models.latents import Embedding, embed_here, stored_latent
from gapguard.params import ModelParams
from gapguard.progress import track

try:
    import ray
    import ray.data
except ImportError:
    raise UsageError("compute.engine is ray, but Ray is missing. Install gapguard with its `ray` extra.") from None

Job = TypeVar("Job")
Result = TypeVar("Result")

_SHARD_IMAGES = 256


def _connect() -> None:
    """To the cluster at RAY_ADDRESS, else to a new local instance."""
    if not ray.is_initialized():
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False


@cache
def _worker_backbone(params: ModelParams, cache_gb: float) -> Backbone:
    """The pinned hash makes a node with other weights fail, instead of giving other numbers."""
    return Backbone(params, Cache(cache_gb))


def _embed_shard(batch: dict[str, Any], shards: list[Any], params: ModelParams, cache_gb: float) -> dict[str, Any]:
    [number] = batch["id"]
    embedding = embed_here(ray.get(shards[number]), _worker_backbone(params, cache_gb))
    sums = {name: np.array([value]) for name, value in vars(embedding.bce_sums).items()}
    return {"id": batch["id"], "vectors": [embedding.vectors.tobytes()], **sums}


def embed_on_ray(samples: Sequence[Sample], backbone: Backbone) -> Embedding:
    """Workers embed what the driver's cache lacks, and their sums are merged here."""
    is_new = np.array([stored_latent(sample, backbone) is None for sample in samples])
    known = embed_here([sample for sample, new in zip(samples, is_new, strict=True) if not new], backbone)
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
        _embed_shard,
        batch_size=1,
        fn_args=(shards, backbone.pinned_params, backbone.cache.max_gb),
        num_gpus=int(backbone.device.type == "cuda"),
    )
    sums = {}
    for result in track(results.iter_rows(), "Embedding on Ray", count):
        number = result.pop("id")
        vectors[rows[number]] = np.frombuffer(result.pop("vectors"), np.float32).reshape(len(rows[number]), -1)
        sums[number] = BceSums(**result)
        for row in rows[number]:
            backbone.cache.put(backbone.key("latent", samples[row].md5), {"vector": vectors[row]})
    return Embedding(vectors, reduce(add, (sums[number] for number in range(count)), known.bce_sums))


def _run_job(
    function: Callable[[Any, Backbone], Any], job: Any, params: ModelParams, cache_gb: float, threads: int
) -> Any:
    torch.set_num_threads(threads)
    return function(job, _worker_backbone(params, cache_gb))


def map_on_ray(
    function: Callable[[Job, Backbone], Result], jobs: Sequence[Job], backbone: Backbone, threads: int
) -> list[Result]:
    """One task a job, with the local engine's `threads`: their number decides how gradients are rounded."""
    _connect()
    largest_node = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    # A task that asks for no CPU would run on the head of a cluster that has scaled to zero, and wake no worker.
    task = ray.remote(_run_job).options(
        num_cpus=min(threads, largest_node) or 1, num_gpus=int(backbone.device.type == "cuda")
    )
    pending = [task.remote(function, job, backbone.pinned_params, backbone.cache.max_gb, threads) for job in jobs]
    return [ray.get(result) for result in track(pending, "Training on Ray")]
