"""Where embedding and training run."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gapguard.data.dataset import Sample
from gapguard.features.latents import Embedding, embed
from gapguard.features.runtime import choose_device, torch_threads
from gapguard.process import cores
from gapguard.workspace import Workspace

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_AT_ONCE = 4  # more would only queue for the interpreter


class Executor:
    """In this process."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def embed(self, samples: Sequence[Sample]) -> Embedding:
        return embed(samples, self._workspace.backbone)

    def map(self, work: Callable[[Job, Workspace], Result], jobs: Sequence[Job], threads: int | None) -> list[Result]:
        """With `threads` for each job, they run side by side; with None, one after another on all the cores."""
        if threads is None or choose_device(self._workspace.params.model.device).type != "cpu":
            return [work(job, self._workspace) for job in jobs]

        def alone(job: Job) -> Result:
            with torch_threads(threads):
                return work(job, self._workspace)

        at_once = cores() + (len(jobs) % cores() > 0)  # so that three seeds on two cores leave none idle
        with torch_threads(threads), ThreadPoolExecutor(min(at_once, _MOST_AT_ONCE)) as pool:
            return list(pool.map(alone, jobs))
