"""What an engine has to do. docs/training.md shows how to write one."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gapguard
from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections
from gapguard.errors import ExportError
from gapguard.params import RECIPE_KEYS, TrainParams
from gapguard.results import digest
from gapguard.training.recipe import Draws, Recipe
from gapguard.workspace import Workspace

Plan = Sequence[tuple[Draws, int]]  # each phase's images and steps


@dataclass(frozen=True)
class Task:
    params: TrainParams
    classes: tuple[str, ...]
    canvas: tuple[int, int]  # the width and height that hold most real images at model.imgsz
    as_deployed: bool = False  # whether to predict just as the exported detector would
    real_sources: frozenset[str] = frozenset()
    added_views: int | None = (
        None  # the most views of an image that is not the real data's: each costs a pass of the backbone
    )

    def views_of(self, sample: Sample) -> int:
        most = None if sample.source in self.real_sources else self.added_views
        return min(self.params.views, most or self.params.views)


class Detector(ABC):
    @abstractmethod
    def predict(self, samples: Sequence[Sample]) -> list[Detections]:
        """One for each image."""

    def export(self, path: Path) -> None:
        raise ExportError("This engine's detectors cannot be exported.")


class Engine(ABC):
    default_steps = 500
    default_batch = 8
    side_by_side = False  # whether several trainings can share a process, with one thread each
    windows_a_tile = 1  # along each side: how much of a large frame its detectors take at once

    def __init__(self, task: Task, workspace: Workspace) -> None:
        self.params, self.classes, self.canvas = task.params, task.classes, task.canvas
        self.as_deployed, self._task = task.as_deployed, task
        self.batch = task.params.batch or self.default_batch
        self.imgsz = workspace.params.model.input_side
        self.workspace = workspace

    @abstractmethod
    def fit(self, recipe: Recipe, seed: int) -> Detector:
        """The same recipe and seed should give the same detector."""

    def require_export(self, path: Path) -> None:
        """Raises before any training, unless a detector can be written there."""
        raise ExportError(f"The {self.params.engine} engine exports no detector. Set train.engine to cached.")

    def depends_on(self) -> Any:
        """What changes the result, beyond the parameters and the engine's own file."""
        return None

    def steps(self, mix: Draws) -> int:
        return self.params.steps or self.default_steps

    def plan(self, recipe: Recipe) -> Plan:
        plan, start = [], 0.0
        for phase in recipe.phases:  # rounded at their ends, so that their steps add up
            steps, end = self.steps(mix := recipe.mix(phase)), start + phase.length
            plan.append((mix, max(math.ceil(round(end * steps, 6)) - math.ceil(round(start * steps, 6)), 1)))
            start = end
        return plan

    def key(self, plan: Plan, seed: int, threads: int) -> str:
        """Names one training. The number of threads decides how gradients are rounded."""
        settings = self.params.model_dump(exclude={"steps", "seed", "timeout_s", *RECIPE_KEYS})
        data = [(mix.digest, steps) for mix, steps in plan], self.classes, self.canvas, self.imgsz
        views = [
            list(map(self._task.views_of, mix.samples)) for mix, _ in plan
        ]  # fewer, if an image is not the real data's
        code = _code(Path(inspect.getfile(type(self))))
        return digest(settings, views, data, seed, threads, self.depends_on(), code)


@cache
def _code(engine: Path) -> str:
    """The hyperparameters are constants in these files, so their text stands for them too."""
    package = Path(gapguard.__file__).parent
    files = [engine, *sorted(package.glob("training/**/*.py")), *sorted(package.glob("features/*.py"))]
    libraries = [version(name) for name in ("torch", "ultralytics")]
    return digest(gapguard.__version__, libraries, [file.read_bytes().hex() for file in files])
