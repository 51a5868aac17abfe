"""Embedding and training on Ray. Workers run the local executor's code, and Ray retries what they lose."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from gapguard.cluster import connect, in_shards, ray
from gapguard.data.dataset import Sample
from gapguard.features.latents import Embedding, embed, stored_latent
from gapguard.measures.bce import BceSums
from gapguard.params import Params
from gapguard.process import OWNED
from gapguard.progress import track
from gapguard.training.executors import Executor, Job, Result
from gapguard.workspace import Workspace


@cache
def _workspace_of(params: str) -> Workspace:
    OWNED.set()
    return Workspace(Params.model_validate_json(params))


def _embed_shard(samples: Sequence[Sample], workspace: Callable[[], Workspace]) -> np.ndarray:
    return embed(samples, workspace().backbone).vectors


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
        """Workers embed what the driver's cache lacks."""
        backbone = self._workspace.backbone
        vectors = {sample: stored_latent(sample, backbone) for sample in samples}
        new = [sample for sample, vector in vectors.items() if vector is None]
        shards = in_shards(partial(_embed_shard, workspace=self._on_worker), new, self._gpus)
        for row, vector in track(
            (each for shard in shards for each in zip(*shard, strict=True)), "Embedding", len(new)
        ):
            vectors[new[row]] = vector
            backbone.cache.put(backbone.key("latent", new[row].md5), {"vector": vector})
        rows = np.array([vectors[sample] for sample in samples], np.float32).reshape(-1, backbone.channels[-1])
        return Embedding(rows, BceSums.of_latents(rows))

    def map(self, work: Callable[[Job, Workspace], Result], jobs: Sequence[Job], threads: int | None) -> list[Result]:
        """One task a job, with as many threads as it would have here: their number decides how gradients round."""
        if not jobs:
            return []
        connect()
        threads = threads or torch.get_num_threads()
        largest_node = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        # A task that asks for no CPU would run on the head of a cluster that has scaled to zero, and wake no worker.
        task = ray.remote(_run_job).options(num_cpus=min(threads, largest_node) or 1, num_gpus=self._gpus)
        pending = [task.remote(work, job, self._on_worker, threads) for job in jobs]
        try:
            return [ray.get(result) for result in track(pending, "Training on Ray")]
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error  # so that a trainer's failure reads as it does here
