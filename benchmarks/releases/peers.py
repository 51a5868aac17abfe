"""The gate's peers, which are higher for a better release, and the change in every gap measure."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.releases.catalogue import Family
from benchmarks.releases.probe import Levels, probe_score
from benchmarks.releases.records import Job
from gapguard.cache import Arrays, code_digest
from gapguard.data.dataset import Dataset, Sample, in_content_order
from gapguard.data.release import content_digest
from gapguard.features.backbone import Backbone
from gapguard.features.feature_maps import FeatureMaps
from gapguard.features.views import View, batches_of_one_shape
from gapguard.gap.gauge import SPACES, Space, measure_gap
from gapguard.gate.check import trend_of
from gapguard.gate.transfer import judge_agreement
from gapguard.params import Params
from gapguard.results import digest, plain
from gapguard.tracking.runs import gap_metrics
from gapguard.training.compute import executor_for
from gapguard.training.team import Team
from gapguard.workspace import Workspace

TREND = "BCE trend"
OTHER_BACKBONES = ("timm/resnet50.a1_in1k",)

_FINEST_STRIDE = 8
_MOST_PAIRS = 3000  # of the measures that sample them


def measure(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    release, real, val = family.release(job.release), family.real.split("train"), family.real.split("val")
    levels = _levels(list(dict.fromkeys([*real, *release.before, *release.after, *val])), workspace.backbone)
    trend = trend_of(family.real, release, executor_for(workspace).embed, workspace.params)
    agreement = judge_agreement(Team.of(family.real, family.params.train), release, workspace)

    def gain(score: Callable[[Sequence[Sample]], float]) -> float:
        return round(score(release.after) - score(release.before), 6)

    predictors = {
        TREND: trend.delta,
        "Agreement of heads": agreement.smoothed.delta,
        "Ridge probe": gain(lambda vw: probe_score([*real, *vw], val, levels)),
        "Ridge probe on VW alone": gain(lambda vw: probe_score(vw, [*real, *val], levels)),
    }
    measures = {}
    for other in (None, *OTHER_BACKBONES):
        before, after = (_measures(family.real, side, workspace, other) for side in (release.before, release.after))
        measures |= {name: float(f"{after[name] - before[name]:.4g}") for name in before if name in after}
    return {"agreement": agreement.outcome, "predictors": predictors, "measures": measures}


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


def _levels(samples: Sequence[Sample], backbone: Backbone) -> dict[Sample, Levels]:
    features, levels = FeatureMaps(backbone), {}
    for batch in batches_of_one_shape(samples, backbone.imgsz):
        views = [View.whole(sample, backbone.imgsz) for sample in batch]
        for depth, maps in enumerate(features.batch(views)):
            for view, cells in zip(views, maps.permute(0, 2, 3, 1).float().cpu().numpy(), strict=True):
                width, height = (math.ceil(side / (_FINEST_STRIDE << depth)) for side in view.size)
                levels.setdefault(view.sample, []).append(cells[:height, :width])
    return levels
