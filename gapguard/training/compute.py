"""The executor that compute.engine names."""

from collections.abc import Sequence

from gapguard.data.dataset import Sample
from gapguard.features.latents import Embedding
from gapguard.training.executors import Executor
from gapguard.workspace import Workspace


def executor_for(workspace: Workspace) -> Executor:
    if workspace.is_on_ray:
        from gapguard.training.on_ray import OnRay

        return OnRay(workspace)
    return Executor(workspace)


def embed_images(samples: Sequence[Sample], workspace: Workspace) -> Embedding:
    workspace.seen.update(sample.file for sample in samples)
    return executor_for(workspace).embed(samples)
