"""The study's grid. A cell is one training set: its measures, and its F1 for each seed."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gapguard.data.dataset import Dataset, Sample, has_objects, in_content_order
from gapguard.data.sampling import measured_part
from gapguard.errors import UsageError
from gapguard.gap.gauge import Gauge, ImageRows
from gapguard.measures.catalogue import BETWEEN_SETS, PAIRWISE
from gapguard.measures.pca import project
from gapguard.measures.predictions import inception_score
from gapguard.measures.values import Measure
from gapguard.progress import log
from gapguard.results import digest, plain
from gapguard.scoring.comparison import SOFTNESS
from gapguard.scoring.matching import score
from gapguard.training.compute import embed_images
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

RW_ONLY, BASELINE, CONTROL = REFERENCE_ARMS = ("rw-only", "rw+vw", "control")

_HALF_SAMPLES = 6


@dataclass(frozen=True)
class Cell:
    arm: str
    amount: int
    images: int
    val_counts: list[Any]  # seeds × images × classes × (hits, detections, objects), smoothed
    test_f1: list[float]  # by seed; empty without a labelled test split
    measures: dict[str, dict[str, float | None]]  # by `space/name`: mean and std
    pca: dict[str, Any]


@dataclass(frozen=True)
class MeasureProfile:
    """On the baseline, once its features exist."""

    seconds: float
    noise: float | None  # the spread over random halves of it


class Grid:
    """Trainings and measures are kept in the cache, so an interrupted study goes on where it stopped."""

    def __init__(self, real: Dataset, synthetic: Dataset, workspace: Workspace, seeds: int) -> None:
        if not has_objects(real.split("val")) or not has_objects(real.split("train")):
            raise UsageError(f"The study needs labelled train and val splits in {real.name}. Add them.")
        self._real, self._seeds, self._workspace, self._gauge = real, seeds, workspace, Gauge(workspace)
        self._real_train = in_content_order(real.split("train"))
        own = Mixture.as_set(workspace.params.train)
        # At one share of real data, or a method would be judged by how far its images crowd real data out.
        self._mixture = replace(own, real_share=own.real_share or workspace.params.study.real_share)
        self._synthetic = in_content_order(measured_part(synthetic.split("train"), workspace.params.model.sample))

    def reference_sets(self, amounts: Sequence[int]) -> dict[tuple[str, int], list[Sample]]:
        """The control repeats baseline images, so that it gets as many steps as a method under any engine."""
        # Repeats of real data would raise a share that is meant to be fixed.
        real = [] if self._mixture.real_share and self._synthetic else self._real_train
        baseline = in_content_order(real + self._synthetic)
        repeats = {(CONTROL, n): [baseline[i % len(baseline)] for i in range(n)] for n in amounts}
        return {(RW_ONLY, 0): [], (BASELINE, 0): [], **repeats}

    def run(self, extras: dict[tuple[str, int], list[Sample]]) -> list[Cell]:
        """One cell for each (arm, amount), with its images on top of the baseline."""
        added = {key: [] if key[0] == RW_ONLY else self._synthetic + extra for key, extra in extras.items()}
        train, test = self._workspace.params.train, self._real.split("test")
        steps = self._workspace.params.study.steps or train.steps
        recipes = [
            self._mixture.recipe(f"{arm} at {amount}" if amount else arm, self._real_train, samples)
            for (arm, amount), samples in added.items()
        ]
        experiment = Experiment(self._workspace, self._real, train.model_copy(update={"steps": steps}))
        scored = [self._real.split("val"), *([test] if has_objects(test) else [])]
        cells = []
        for ((arm, amount), samples), (on_val, *on_test) in zip(
            added.items(), experiment.matches(recipes, range(self._seeds), *scored), strict=True
        ):
            cells.append(
                Cell(
                    arm,
                    amount,
                    images=len(self._real_train) + len(samples),
                    val_counts=[matches.counts(SOFTNESS).round(4).tolist() for matches in on_val],
                    test_f1=[score(matches).f1 for by_seed in on_test for matches in by_seed],
                    measures=self._stored("measures", samples, partial(self._measure, self._real_train, samples)),
                    pca=plain(self._project(extras[arm, amount])) if arm not in (RW_ONLY, CONTROL) else {},
                )
            )
        return cells

    def profile_measures(self) -> dict[str, MeasureProfile]:
        def profile() -> dict[str, Any]:
            random = np.random.default_rng(self._gauge.params.seed)

            def half(samples: list[Sample]) -> list[Sample]:
                return [samples[row] for row in random.permutation(len(samples))[: -(-len(samples) // 2)]]

            halves = [self._measure(half(self._real_train), half(self._synthetic)) for _ in range(_HALF_SAMPLES)]
            profiles = {}
            for name, measure in self._measures(self._real_train, self._synthetic).items():
                started = time.perf_counter()
                measure()
                means = [each[name]["mean"] for each in halves]
                noise = None if None in means else float(np.std(means, ddof=1))
                profiles[name] = {"seconds": time.perf_counter() - started, "noise": noise}
            return profiles

        stored = self._stored("profile", self._synthetic, profile)
        return {name: MeasureProfile(**values) for name, values in stored.items()}

    def _stored(self, kind: str, added: list[Sample], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        def encoded() -> dict[str, np.ndarray]:
            log.info(f"Measuring {len(self._real_train) + len(added):,} images")
            return {"json": np.frombuffer(json.dumps(compute()).encode(), np.uint8)}

        contents = [sorted(sample.md5 for sample in samples) for samples in (self._real_train, added)]
        names = [[*PAIRWISE["image"]], [*PAIRWISE["latent"]], [*BETWEEN_SETS]]
        settings = digest(self._gauge.params, self._gauge.classifier.weights.sha256, names)
        backbone = self._workspace.backbone
        return json.loads(backbone.cache.fetch(backbone.key(kind, contents, settings), encoded)["json"].tobytes())

    def _measure(self, real: list[Sample], added: list[Sample]) -> dict[str, Any]:
        values = {name: measure() for name, measure in self._measures(real, added).items()}
        return {name: {"mean": value.mean, "std": value.std} for name, value in values.items()}

    def _measures(self, real: list[Sample], added: list[Sample]) -> dict[str, Callable[[], Measure]]:
        """Pairwise measures within the whole training set, as in the paper; set measures against its real part."""
        gauge, params, classifier = self._gauge, self._gauge.params, self._gauge.classifier
        samples = real + in_content_order(added)
        logits, features = classifier.outputs(samples, "logits"), classifier.outputs(samples, "features")
        vectors = embed_images(samples, self._workspace).vectors
        rows = {"image": ImageRows(samples, params.image_size, gauge.cache), "latent": vectors}
        measures: dict[str, Callable[[], Measure]] = {
            f"{space}/{name}": partial(measure, rows[space], None, params.max_pairs, params.seed)
            for space in rows
            for name, measure in PAIRWISE[space].items()
        }
        for name, between in BETWEEN_SETS.items():
            measures[f"latent/{name}"] = partial(between, vectors[len(real) :], vectors[: len(real)])
        for name in ("fid", "kid"):
            sides = features[len(real) :], features[: len(real)]
            measures[f"latent/{name}_{classifier.label}"] = partial(BETWEEN_SETS[name], *sides)
        return measures | {f"prediction/is_{classifier.label}": partial(inception_score, logits)}

    def _project(self, extra: list[Sample]) -> dict[str, np.ndarray]:
        sets = {"RW train": self._real_train, "VW": self._synthetic, "augmented": extra}
        fitted = {name: embed_images(samples, self._workspace).vectors for name, samples in sets.items()}
        return project(fitted, {"RW test": embed_images(self._real.split("test"), self._workspace).vectors})


def prefixes(method: str, augmented: Dataset, amounts: Sequence[int]) -> dict[tuple[str, int], list[Sample]]:
    """Rising amounts are prefixes of one dataset, whose names are in the order of making."""
    return {(method, amount): list(augmented.samples[:amount]) for amount in amounts}
