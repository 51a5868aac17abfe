"""Every gap measure on sets of images: fetches what each space needs, and calls the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gapguard.cache import Cache
from gapguard.data.dataset import Dataset, Sample, corners, in_content_order
from gapguard.data.images import resize
from gapguard.measures import boxes, predictions
from gapguard.measures.catalogue import BETWEEN_SETS, PAIRWISE
from gapguard.measures.pairwise import Rows
from gapguard.measures.values import Measure, unavailable
from gapguard.models.backbone import Backbone, ModelIdentity
from gapguard.models.classifier import Classifier
from gapguard.models.evaluation import has_objects, trainer_for
from gapguard.models.latents import embed, embed_objects
from gapguard.models.mix import Mix
from gapguard.models.weights import classifier_weights
from gapguard.params import MeasureParams, TrainParams
from gapguard.progress import log, track
from gapguard.results import digest

Space = Literal["image", "latent", "prediction", "labels"]
SPACES: tuple[Space, ...] = ("image", "latent", "prediction", "labels")
Measures = dict[str, Measure]

_MAX_DETECTED_IMAGES = 2000


@dataclass(frozen=True)
class GapResult:
    images: int
    reference_images: int | None
    measures: dict[Space, Measures]  # within the set
    cross: dict[Space, Measures] | None  # between it and the reference
    model: ModelIdentity | None
    network: dict[str, str] | None  # the classifier's name and sha256
    image_size: int


class ImageRows:
    """Images as square RGB in [0, 1], read from the cache a few at a time."""

    def __init__(self, samples: Sequence[Sample], side: int, cache: Cache) -> None:
        self._samples, self._side, self._cache = samples, side, cache

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return np.stack([self._pixels(self._samples[index]) for index in indices]) / 255

    def _pixels(self, sample: Sample) -> np.ndarray:
        key = digest("square", sample.md5, self._side)
        return self._cache.fetch(key, lambda: {"rgb": resize(sample.pixels(), self._side, self._side)})["rgb"]


class Gauge:
    """Measures sets of images with one backbone, one classifier and one pair budget."""

    def __init__(self, params: MeasureParams, backbone: Backbone) -> None:
        self.params = params
        self.backbone = backbone

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier(classifier_weights(self.params.network), self.backbone.device, self.backbone.cache)

    def latent(self, samples: Sequence[Sample], reference: Sequence[Sample] | None) -> Measures:
        objects, labels = embed_objects(samples, self.backbone)
        their_objects, their_labels = embed_objects(reference or (), self.backbone)
        theirs = None if reference is None else embed(reference, self.backbone).vectors
        found = latent_measures(embed(samples, self.backbone).vectors, theirs, self.params)
        if reference is not None:
            features = [self.classifier.outputs(side, "features") for side in (samples, reference)]
            found |= {
                f"{name}_{self.classifier.label}": BETWEEN_SETS[name](*features) for name in ("fid", "kid")
            }
        regions = {"": (objects, their_objects)} if len(objects) else {}
        for label in sorted(set(labels)):
            regions[f"/{label}"] = objects[labels == label], their_objects[their_labels == label]
        for suffix, (ours, others) in track(regions.items(), "Object regions"):
            values = latent_measures(ours, None if reference is None else others, self.params)
            found |= {f"object_{name}{suffix}": _about_objects(value) for name, value in values.items()}
        return found

    def inception_score(self, samples: Sequence[Sample]) -> Measures:
        score = predictions.inception_score(self.classifier.outputs(samples, "logits"))
        return {f"is_{self.classifier.label}": score}

    def detector_shift(self, samples: Sequence[Sample], real: Dataset, params: TrainParams) -> Measures:
        """The detector learns from RW train alone, so it has seen neither side."""
        if not has_objects(real.split("train")) or not real.split("val"):
            reason = unavailable(f"needs labelled train images and a val split in {real.name}")
            return dict.fromkeys(("confidence_shift", "detections_shift"), reason)
        sets = [samples[:_MAX_DETECTED_IMAGES], real.split("val")]  # content order is a random order
        mix = Mix.of(real.split("train"), (), None)
        detections = trainer_for(real, self.backbone).detect(mix, params, sets, "RW only")
        return predictions.detector_shift(*([rows[:, 4] for rows in side] for side in detections))


def _about_objects(value: Measure) -> Measure:
    return (
        unavailable(value.reason.replace("image", "object")) if value.mean is None and value.reason else value
    )


def _pairwise(space: str, rows: Rows, against: Rows | None, params: MeasureParams) -> Measures:
    return {
        name: measure(rows, against, params.max_pairs, params.seed)
        for name, measure in PAIRWISE[space].items()
    }


def image_measures(
    samples: Sequence[Sample], reference: Sequence[Sample] | None, params: MeasureParams, cache: Cache
) -> Measures:
    against = None if reference is None else ImageRows(reference, params.image_size, cache)
    return _pairwise("image", ImageRows(samples, params.image_size, cache), against, params)


def latent_measures(vectors: np.ndarray, reference: np.ndarray | None, params: MeasureParams) -> Measures:
    found = _pairwise("latent", vectors, reference, params)
    if reference is not None:
        found |= {name: measure(vectors, reference) for name, measure in BETWEEN_SETS.items()}
    return found


def box_geometry(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    aspects = [sample.facts.width / sample.facts.height for sample in samples for _ in sample.objects]
    xyxyn = corners([box for sample in samples for box in sample.objects])
    return boxes.geometry(xyxyn, np.array(aspects)) | {"count": np.array([len(s.objects) for s in samples])}


def label_drift(samples: Sequence[Sample], reference: Sequence[Sample]) -> Measures:
    ours, theirs = box_geometry(samples), box_geometry(reference)
    labels = ([box.label for sample in side for box in sample.objects] for side in (samples, reference))
    drifts = {f"box_{name}_drift": boxes.drift(ours[name], theirs[name]) for name in ours}
    return drifts | {"box_class_drift": boxes.class_drift(*labels)}


def measured_images(dataset: Dataset) -> list[Sample]:
    """What would be trained on; or everything, for a folder that has no training split."""
    return in_content_order(dataset.split("train") or dataset.samples)
