"""The gate's peers, which are higher for a better release, and the change in every gap measure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.releases.catalogue import Family
from benchmarks.releases.probe import Levels, probe_score
from benchmarks.releases.records import Job
from gapguard.cache import Arrays, code_digest
from gapguard.data.dataset import Box, Dataset, Sample, in_content_order
from gapguard.data.detections import Detections
from gapguard.data.release import content_digest
from gapguard.features.backbone import Backbone
from gapguard.features.feature_maps import FeatureMaps
from gapguard.features.views import View, batches_of_one_shape
from gapguard.gap.gauge import SPACES, Space, measure_gap
from gapguard.gate.arena import SYNTHETIC_VIEWS
from gapguard.gate.check import trend_of
from gapguard.gate.rounds import ROUNDS, SMOOTHING
from gapguard.params import Params
from gapguard.results import digest, plain
from gapguard.scoring.matching import f1_of, match
from gapguard.tracking.runs import gap_metrics
from gapguard.training.compute import executor_for
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

TREND = "BCE trend"
OTHER_BACKBONES = ("timm/resnet50.a1_in1k",)

_FINEST_STRIDE = 8
_MOST_PAIRS = 3000  # of the measures that sample them
_FOUND = 0.35  # a confidence at which one head's detection stands in for a label


def measure(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    release, real, val = family.release(job.release), family.real.split("train"), family.real.split("val")
    levels = _levels(list(dict.fromkeys([*real, *release.before, *release.after, *val])), workspace.backbone)
    trend = trend_of(family.real, release, executor_for(workspace).embed, workspace.params)

    def gain(score: Callable[[Sequence[Sample]], float]) -> float:
        return round(score(release.after) - score(release.before), 6)

    predictors = {
        TREND: trend.delta,
        "Agreement of heads": gain(lambda vw: _agreement(family.real, vw, workspace)),
        "Ridge probe": gain(lambda vw: probe_score([*real, *vw], val, levels)),
        "Ridge probe on VW alone": gain(lambda vw: probe_score(vw, [*real, *val], levels)),
    }
    measures = {}
    for other in (None, *OTHER_BACKBONES):
        before, after = (_measures(family.real, side, workspace, other) for side in (release.before, release.after))
        measures |= {name: float(f"{after[name] - before[name]:.4g}") for name in before if name in after}
    return {"predictors": predictors, "measures": measures}


def _measures(real: Dataset, vw: Sequence[Sample], workspace: Workspace, backbone: str | None) -> dict[str, float]:
    """Kept in the cache, since every release is compared with the same baseline."""
    key = digest("measures", real.digest, content_digest(vw), workspace.params, backbone, code_digest())
    found = workspace.cache.fetch(key, lambda: _measured(real, vw, workspace.params, backbone))
    return {name.replace(" ", "/", 1): float(value) for name, value in found.items()}


def _measured(real: Dataset, vw: Sequence[Sample], params: Params, backbone: str | None) -> Arrays:
    """As the pipeline measures a data version. With another backbone, only those that depend on it."""
    model = params.model.model_copy(update={"backbone": backbone, "sha256": None}) if backbone else params.model
    settings = {"model": model, "measures": params.measures.model_copy(update={"max_pairs": _MOST_PAIRS})}
    spaces: Sequence[Space] = ["latent"] if backbone else SPACES
    within = in_content_order([*real.split("train"), *vw])
    result = measure_gap(within, in_content_order(vw), real, spaces, Workspace(params.model_copy(update=settings)))
    found = {name.removeprefix("gap/"): value for name, value in gap_metrics(plain(result)) if name.startswith("gap/")}
    suffix = f", {backbone.removeprefix('timm/')}" if backbone else ""
    overall = {name: value for name, value in found.items() if value is not None and name.count("/") == 1}
    return {name.replace("/", " ") + suffix: np.array(value) for name, value in overall.items()}


def _agreement(real: Dataset, vw: Sequence[Sample], workspace: Workspace) -> float:
    """It needs no RW labels: the F1 of each of transfer's heads on the photographs, with another head as the truth."""
    params, photographs = workspace.params, real.split("train") + real.split("val")
    real, recipe, found = real.with_samples(photographs), Recipe.pooled("VW alone", (), vw), []
    for seed in range(ROUNDS[0]):
        settings = {"engine": "light", "steps": params.gate.trial_steps, "seed": params.gate.seed + seed}
        experiment = Experiment(workspace, real, params.train.model_copy(update=settings), added_views=SYNTHETIC_VIEWS)
        found += experiment.detections(recipe, photographs)

    def labelled_by(sample: Sample, detections: Detections) -> Sample:
        objects = detections.objects(_FOUND)
        pairs = zip(objects.label, objects.xyxyn, strict=True)
        return replace(sample, boxes=tuple(Box(experiment.classes[label], tuple(xyxyn)) for label, xyxyn in pairs))

    pairs = ((ours, list(map(labelled_by, photographs, theirs))) for ours, theirs in permutations(found, 2))
    return fmean(f1_of(match(*pair, experiment.classes).counts(SMOOTHING).sum(axis=(0, 1))) for pair in pairs)


def _levels(samples: Sequence[Sample], backbone: Backbone) -> dict[Sample, Levels]:
    features, levels = FeatureMaps(backbone), {}
    for batch in batches_of_one_shape(samples, backbone.imgsz):
        views = [View.whole(sample, backbone.imgsz) for sample in batch]
        for depth, maps in enumerate(features.batch(views)):
            for view, cells in zip(views, maps.permute(0, 2, 3, 1).float().cpu().numpy(), strict=True):
                width, height = (math.ceil(side / (_FINEST_STRIDE << depth)) for side in view.size)
                levels.setdefault(view.sample, []).append(cells[:height, :width])
    return levels
