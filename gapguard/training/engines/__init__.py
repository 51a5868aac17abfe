"""The engines. Each is one file; others come from the `gapguard.engines` entry point group."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gapguard.errors import UsageError
from gapguard.params import find_engine

if TYPE_CHECKING:
    from gapguard.training.engines.base import Engine, Task
    from gapguard.workspace import Workspace


def engine_for(task: Task, workspace: Workspace) -> Engine:
    plugin = find_engine(task.params.engine)
    try:
        kind = plugin.load()
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"The engine '{plugin.name}' cannot be loaded from {plugin.value}: {error}. Install it again."
        ) from None
    return kind(task, workspace)
