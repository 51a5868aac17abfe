"""The one place that trains and scores: recipes over paired seeds, on any engine and any executor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from gapguard.cache import Arrays
from gapguard.data.dataset import Dataset, Sample
from gapguard.data.detections import Detections
from gapguard.features.views import usual_canvas
from gapguard.params import TrainParams
from gapguard.process import release_memory
from gapguard.results import digest
from gapguard.scoring.agreement import agreement
from gapguard.scoring.matching import Matches, match
from gapguard.training.compute import executor_for
from gapguard.training.engines import engine_for
from gapguard.training.engines.base import Task
from gapguard.training.executors import Executor
from gapguard.training.portions import windowed
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

Images = Sequence[Sample]
_WINDOWS, _WINDOWS_OF_A_SHORT_TRAINING = 3000, 240

_Found = list[list[Detections]]  # by one training: by image set and image


@dataclass(frozen=True)
class _Job:
    task: Task
    recipe: Recipe
    seed: int
    image_sets: tuple[Images, ...]
    export: Path | None = None


class Experiment:
    """Seed numbers count from `params.seed`. Whatever was trained and predicted once comes from the cache.

    Small trainings run side by side with one thread each, which is faster, and gives the same result on any number
    of cores. An experiment that is `alone` has one training, and gives it all of this machine.
    """

    def __init__(
        self,
        workspace: Workspace,
        real: Dataset,
        params: TrainParams | None = None,
        alone: bool = False,
        as_deployed: bool = False,
        added_views: int | None = None,
        shaped_like: Images = (),
    ) -> None:
        # The detector learns the real classes, in an order that no file's numbering can change, at the real shape.
        model, self._cutter, self._seen = workspace.params.model, workspace.cutter, workspace.seen
        canvas = usual_canvas(shaped_like or real.split("train") or real.samples, model.imgsz)
        canvas = min(canvas[0], model.input_side), min(canvas[1], model.input_side)
        self._windows = _WINDOWS_OF_A_SHORT_TRAINING if added_views else _WINDOWS
        self.classes, sources = tuple(sorted(real.classes)), frozenset(sample.source for sample in real.samples)
        self._task = Task(params or workspace.params.train, self.classes, canvas, as_deployed, sources, added_views)
        self.engine = engine_for(self._task, workspace)
        self._cache = workspace.cache
        self._executor = Executor(workspace) if alone else executor_for(workspace)
        self._threads = 1 if self.engine.side_by_side and not alone else None

    def matches(
        self, recipes: Sequence[Recipe], seeds: Sequence[int], *image_sets: Images
    ) -> list[list[list[Matches]]]:
        """By recipe, image set and seed."""
        by_recipe = (zip(image_sets, *runs, strict=True) for runs in self._by_recipe(recipes, seeds, image_sets))
        return [[[match(each, images, self.classes) for each in runs] for images, *runs in sets] for sets in by_recipe]

    def agreements(self, recipes: Sequence[Recipe], seeds: Sequence[int], images: Images) -> list[list[Matches]]:
        """By recipe and seed, on images that need no labels."""
        by_recipe = self._by_recipe(recipes, seeds, (images,))
        return [agreement([each for [each] in runs], images, self.classes) for runs in by_recipe]

    def detections(self, recipe: Recipe, *image_sets: Images, export: Path | None = None) -> list[list[Detections]]:
        """By image set and image, for the first seed."""
        if export:
            self.engine.require_export(export)
        return self._run([replace(self._job(recipe, 0, image_sets), export=export)])[0]

    def detections_of_each(self, trainings: Sequence[tuple[Recipe, Sequence[Images]]]) -> list[list[list[Detections]]]:
        """The same for several recipes side by side, each with image sets of its own."""
        return self._run([self._job(recipe, 0, tuple(image_sets)) for recipe, image_sets in trainings])

    def matches_of_each(self, trainings: Sequence[tuple[Recipe, int]], images: Images) -> list[Matches]:
        """For recipes that each have a seed of their own."""
        found = self._run([self._job(recipe, seed, (images,)) for recipe, seed in trainings])
        return [match(each, images, self.classes) for [each] in found]

    def _by_recipe(
        self, recipes: Sequence[Recipe], seeds: Sequence[int], image_sets: tuple[Images, ...]
    ) -> list[list[_Found]]:
        found = iter(self._run([self._job(recipe, seed, image_sets) for recipe in recipes for seed in seeds]))
        return [list(islice(found, len(seeds))) for _ in recipes]

    def _job(self, recipe: Recipe, number: int, image_sets: tuple[Images, ...]) -> _Job:
        return _Job(self._task, recipe, self._task.params.seed + number, image_sets)

    def _run(self, jobs: Sequence[_Job]) -> list[_Found]:
        """With windows, engines get those and tiles for images, and need not know of it."""
        recipes = {id(job.recipe): job.recipe for job in jobs}
        shown = [*(each for recipe in recipes.values() for each in recipe.sources.values())]
        shown += [images for job in jobs for images in job.image_sets]
        self._seen.update(sample.file for images in shown for sample in images)
        if not (cutter := self._cutter):
            return self._detect(jobs)
        cut = {key: windowed(recipe, cutter, self._windows) for key, recipe in recipes.items()}
        tiles = cache(partial(cutter.tiles, windows_a_side=self.engine.windows_a_tile))

        def tiled(job: _Job) -> _Job:
            image_sets = tuple([tile for frame in images for tile in tiles(frame)] for images in job.image_sets)
            return replace(job, recipe=cut[id(job.recipe)], image_sets=image_sets)

        def joined(frames: Images, found: Iterator[Detections]) -> list[Detections]:
            return [cutter.joined(tiles(frame), list(islice(found, len(tiles(frame))))) for frame in frames]

        results = zip(jobs, self._detect(list(map(tiled, jobs))), strict=True)
        return [list(map(joined, job.image_sets, map(iter, found))) for job, found in results]

    def _detect(self, jobs: Sequence[_Job]) -> list[_Found]:
        threads = self._threads or torch.get_num_threads()
        trainings = [self.engine.key(self.engine.plan(job.recipe), job.seed, threads) for job in jobs]
        keys = [
            [
                digest("detections", training, job.task.as_deployed, [sample.md5 for sample in images])
                for images in job.image_sets
            ]
            for job, training in zip(jobs, trainings, strict=True)
        ]
        held = {key: stored for names in keys for key in names if (stored := self._cache.get(key))}
        wanted: dict[tuple[str, ...], _Job] = {}
        for job, names in zip(jobs, keys, strict=True):
            missing = {key: images for key, images in zip(names, job.image_sets, strict=True) if key not in held}
            if missing or job.export:
                wanted[tuple(missing)] = replace(job, image_sets=tuple(missing.values()))
        for new, results in zip(wanted, self._executor.map(_work, list(wanted.values()), self._threads), strict=True):
            for key, arrays in zip(new, results, strict=True):
                held[key] = arrays
                self._cache.put(key, arrays)
        release_memory()
        return [[_unpacked(held[key]) for key in names] for names in keys]


def _work(job: _Job, workspace: Workspace) -> list[Arrays]:
    if job.recipe.is_empty:  # with nothing to learn from, nothing is found
        return [_packed([Detections.of([])] * len(images)) for images in job.image_sets]
    detector = engine_for(job.task, workspace).fit(job.recipe, job.seed)
    found = iter(detector.predict([sample for images in job.image_sets for sample in images]))
    if job.export:
        detector.export(job.export)
    return [_packed([next(found) for _ in images]) for images in job.image_sets]


def _packed(detections: Sequence[Detections]) -> Arrays:
    rows = np.concatenate([np.empty((0, 6)), *(each.rows for each in detections)])
    return {"rows": rows, "ends": np.cumsum([len(each) for each in detections], dtype=int)}


def _unpacked(arrays: Arrays) -> list[Detections]:
    return [Detections.of(rows) for rows in np.split(arrays["rows"], arrays["ends"])[:-1]]
