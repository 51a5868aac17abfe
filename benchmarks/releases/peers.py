"""The gate's peers. Each gives a value that is higher for a better release, and says whether it blocks.

The paper's rule blocks what it flags, and the others whatever makes them worse.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.releases.catalogue import Family
from benchmarks.releases.probe import Levels, probe_score
from benchmarks.releases.records import Job
from gapguard.data.dataset import Sample
from gapguard.features.backbone import Backbone
from gapguard.features.feature_maps import FeatureMaps
from gapguard.features.latents import embed_objects
from gapguard.features.views import View, batches_of_one_shape
from gapguard.gate.check import trend_of
from gapguard.measures.catalogue import BETWEEN_SETS, PAIRWISE
from gapguard.training.compute import executor_for
from gapguard.workspace import Workspace

_FINEST_STRIDE = 8


def measure(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    release, real, val = family.release(job.release), family.real.split("train"), family.real.split("val")
    levels = _levels(list(dict.fromkeys([*real, *release.before, *release.after, *val])), workspace.backbone)
    trend = trend_of(family.real, release, executor_for(workspace).embed, workspace.params)

    def objects(samples: Sequence[Sample]) -> np.ndarray:
        return embed_objects(samples, workspace.backbone)[0]

    def gain(score: Callable[[Sequence[Sample]], float]) -> dict[str, Any]:
        value = round(score(release.after) - score(release.before), 12)
        return {"value": value, "blocks": value < 0}

    return {
        "predictors": {
            "BCE trend": {"value": trend.delta, "blocks": trend.flagged},
            "Object BCE": gain(lambda vw: PAIRWISE["latent"]["bce"](objects([*real, *vw])).mean),
            "Object KID": gain(lambda vw: -BETWEEN_SETS["kid"](objects(vw), objects(real)).mean),
            "Ridge probe": gain(lambda vw: probe_score([*real, *vw], val, levels)),
        }
    }


def _levels(samples: Sequence[Sample], backbone: Backbone) -> dict[Sample, Levels]:
    features, levels = FeatureMaps(backbone), {}
    for batch in batches_of_one_shape(samples, backbone.imgsz):
        views = [View.whole(sample, backbone.imgsz) for sample in batch]
        for depth, maps in enumerate(features.batch(views)):
            for view, cells in zip(views, maps.permute(0, 2, 3, 1).float().cpu().numpy(), strict=True):
                width, height = (math.ceil(side / (_FINEST_STRIDE << depth)) for side in view.size)
                levels.setdefault(view.sample, []).append(cells[:height, :width])
    return levels
