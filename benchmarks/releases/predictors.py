"""Every predictor but the trial. Each gives a value that is higher for a better release, and says whether it blocks.

One that has no rule of its own blocks whatever makes it worse.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from dataeval.shift import DriftMMD

from benchmarks.releases.catalogue import Family
from benchmarks.releases.probe import Levels, probe_score
from benchmarks.releases.records import Job
from gapguard.data.dataset import Sample
from gapguard.data.findings import errors
from gapguard.features.backbone import Backbone
from gapguard.features.feature_maps import FeatureMaps
from gapguard.features.latents import Embedding, embed, embed_objects
from gapguard.features.views import View, batches_of_one_shape
from gapguard.gap.gauge import Gauge, ImageRows
from gapguard.gate.check import members_of_roles, trend_of
from gapguard.gate.findings import contract_findings
from gapguard.gate.trend import Trend
from gapguard.measures.bce import BceSums
from gapguard.measures.catalogue import BETWEEN_SETS, PAIRWISE
from gapguard.workspace import Workspace

Answer = tuple[float, bool]
Vectors = Callable[[Sequence[Sample]], np.ndarray]

_FINEST_STRIDE = 8


def measure(family: Family, job: Job, workspace: Workspace) -> dict[str, Any]:
    predictors = Predictors(family, job.release, workspace)
    answers = {}
    for name, predict in predictors.by_name().items():
        started = time.process_time()
        value, blocks = predict()
        answers[name] = {"value": value, "blocks": blocks, "seconds": round(time.process_time() - started, 3)}
    broken = errors(contract_findings(family.real, predictors.release, family.params.contract))
    return {"predictors": answers, "contract_errors": sorted({finding.code for finding in broken})}


class Predictors:
    """Runs the networks first, so that a predictor's time is its own."""

    def __init__(self, family: Family, name: str, workspace: Workspace) -> None:
        self.release = release = family.release(name)
        self._real, self._val = family.real.split("train"), family.real.split("val")
        self._params, self._backbone, self._gauge = family.params, workspace.backbone, Gauge(workspace)
        self._members = members_of_roles(family.real, release)
        trained_on = list(dict.fromkeys([*self._real, *release.before, *release.after]))
        self._levels = _levels([*trained_on, *self._val], self._backbone)
        for vectors in (self._objects, self._latents, self._classifier):
            vectors(trained_on)

    def by_name(self) -> dict[str, Callable[[], Answer]]:
        return {
            "BCE trend": partial(self._bce, self._latents),
            "excess_delta": self._excess,
            "BCE at stride 16": partial(self._bce, partial(self._pooled, 1)),
            "BCE at stride 8": partial(self._bce, partial(self._pooled, 0)),
            "FID": partial(self._distance, "fid", self._classifier),
            "KID": partial(self._distance, "kid", self._classifier),
            "Latent FID": partial(self._distance, "fid", self._latents),
            "Latent KID": partial(self._distance, "kid", self._latents),
            "SSIM": partial(self._gain, self._ssim),
            "Object BCE": partial(self._gain, self._object_bce),
            "Object FID": partial(self._distance, "fid", self._objects),
            "Object KID": partial(self._distance, "kid", self._objects),
            "DataEval drift": self._drift,
            "Ridge probe": partial(self._gain, lambda vw: probe_score([*self._real, *vw], self._val, self._levels)),
        }

    def _latents(self, samples: Sequence[Sample]) -> np.ndarray:
        return embed(samples, self._backbone).vectors

    def _objects(self, samples: Sequence[Sample]) -> np.ndarray:
        return embed_objects(samples, self._backbone)[0]

    def _classifier(self, samples: Sequence[Sample]) -> np.ndarray:
        return self._gauge.classifier.outputs(samples, "features")

    def _pooled(self, level: int, samples: Sequence[Sample]) -> np.ndarray:
        vectors = [self._levels[sample][level].mean(axis=(0, 1)) for sample in samples]
        return np.reshape(vectors, (len(samples), self._backbone.channels[level]))

    def _trend(self, vectors_of: Vectors) -> Trend:
        roles = [Embedding(vectors, BceSums.of_latents(vectors)) for vectors in map(vectors_of, self._members)]
        return trend_of(self._members, roles, self._params)

    def _bce(self, vectors_of: Vectors) -> Answer:
        trend = self._trend(vectors_of)
        return trend.delta, trend.flagged

    def _excess(self) -> Answer:
        trend = self._trend(self._latents)
        return trend.excess_delta, trend.flagged and trend.worse_than_growth

    def _gain(self, score: Callable[[Sequence[Sample]], float]) -> Answer:
        gain = round(score(self.release.after) - score(self.release.before), 12)
        return gain, gain < 0

    def _distance(self, name: str, vectors_of: Vectors) -> Answer:
        return self._gain(lambda vw: -BETWEEN_SETS[name](vectors_of(vw), vectors_of(self._real)).mean)

    def _ssim(self, synthetic: Sequence[Sample]) -> float:
        rows = partial(ImageRows, side=self._params.measures.image_size, cache=self._gauge.cache)
        return PAIRWISE["image"]["ssim"](rows(synthetic), rows(self._real)).mean

    def _object_bce(self, synthetic: Sequence[Sample]) -> float:
        return PAIRWISE["latent"]["bce"](self._objects([*self._real, *synthetic])).mean

    def _drift(self) -> Answer:
        torch.manual_seed(0)  # of its permutation test
        detector = DriftMMD().fit(self._latents(self.release.before))
        result = detector.predict(self._latents(self.release.changed or self.release.after))
        return -float(result.distance), bool(result.drifted)


def _levels(samples: Sequence[Sample], backbone: Backbone) -> dict[Sample, Levels]:
    features, levels = FeatureMaps(backbone), {}
    for batch in batches_of_one_shape(samples, backbone.imgsz):
        views = [View.whole(sample, backbone.imgsz) for sample in batch]
        for depth, maps in enumerate(features.batch(views)):
            for view, cells in zip(views, maps.permute(0, 2, 3, 1).float().cpu().numpy(), strict=True):
                width, height = (math.ceil(side / (_FINEST_STRIDE << depth)) for side in view.size)
                levels.setdefault(view.sample, []).append(cells[:height, :width])
    return levels
