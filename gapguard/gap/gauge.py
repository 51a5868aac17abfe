"""Every gap measure on sets of images: fetches what each space needs, and calls the catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from gapguard.cache import Cache
from gapguard.data.dataset import Dataset, Sample, corners, has_objects, in_content_order, photographs
from gapguard.data.images import resize
from gapguard.data.sampling import measured_part
from gapguard.errors import UsageError
from gapguard.features.backbone import ModelIdentity
from gapguard.features.classifier import Classifier
from gapguard.features.latents import embed_objects
from gapguard.features.runtime import choose_device
from gapguard.features.weights import classifier_weights
from gapguard.measures import boxes, predictions
from gapguard.measures.catalogue import BETWEEN_SETS, measure_sample, measure_space
from gapguard.measures.pairwise import Rows
from gapguard.measures.values import Measure, unavailable
from gapguard.progress import log, track
from gapguard.results import digest
from gapguard.training.compute import embed_images
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import Recipe
from gapguard.workspace import Workspace

Space = Literal["image", "latent", "prediction", "labels"]
SPACES: tuple[Space, ...] = ("image", "latent", "prediction", "labels")
Measures = dict[str, Measure]

_MAX_DETECTED_IMAGES, _FEWEST_DETECTED_IMAGES = 2000, 20  # a frame that is seen as tiles counts for many
_WINDOWS_A_FRAME = 2


@dataclass(frozen=True)
class GapResult:
    images: int
    reference_images: int | None
    measures: dict[Space, Measures]  # within the set
    cross: dict[Space, Measures] | None  # between it and the reference
    model: ModelIdentity | None
    network: dict[str, str] | None  # the classifier's name and sha256
    image_size: int
    sampled_images: int | None = None  # of `images`, if only so many were measured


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
    """Measures sets of images. Each space takes the images, and a reference or None for within the set."""

    def __init__(self, workspace: Workspace, of_a_sample: bool = False) -> None:
        self._of_a_sample = of_a_sample
        self.workspace, self.params, self.cache = workspace, workspace.params.measures, workspace.cache

    @cached_property
    def classifier(self) -> Classifier:
        device = choose_device(self.workspace.params.model.device)
        return Classifier(classifier_weights(self.params.network), device, self.cache)

    def image(self, samples: Sequence[Sample], reference: Sequence[Sample] | None) -> Measures:
        rows = partial(ImageRows, side=self.params.image_size, cache=self.cache)
        return self._measure("image", rows(samples), None if reference is None else rows(reference))

    def latent(self, samples: Sequence[Sample], reference: Sequence[Sample] | None) -> Measures:
        objects, labels = self._objects(samples)
        their_objects, their_labels = self._objects(reference or ())
        theirs = None if reference is None else embed_images(reference, self.workspace).vectors
        found = self._measure("latent", embed_images(samples, self.workspace).vectors, theirs)
        if reference is not None:
            features = [self.classifier.outputs(side, "features") for side in (samples, reference)]
            found |= {f"{name}_{self.classifier.label}": BETWEEN_SETS[name](*features) for name in ("fid", "kid")}
        regions = {"": (objects, their_objects)} if len(objects) else {}
        for label in sorted(set(labels)):
            regions[f"/{label}"] = objects[labels == label], their_objects[their_labels == label]
        for suffix, (ours, others) in track(regions.items(), "Object regions"):
            values = self._measure("latent", ours, None if reference is None else others)
            found |= {f"object_{name}{suffix}": _about_objects(value) for name, value in values.items()}
        return found

    def _objects(self, samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
        """Small ones from windows, where they can be seen."""
        if cutter := self.workspace.cutter:
            samples = [window for frame in samples for window in cutter.lessons(frame, _WINDOWS_A_FRAME)]
        return embed_objects(samples, self.workspace.backbone)

    def inception_score(self, samples: Sequence[Sample]) -> Measures:
        score = predictions.inception_score(self.classifier.outputs(samples, "logits"))
        return {f"is_{self.classifier.label}": score}

    def detector_shift(self, samples: Sequence[Sample], real: Dataset) -> Measures:
        """The detector learns from the real train split alone, so it has seen neither side."""
        if not has_objects(real.split("train")) or not real.split("val"):
            reason = unavailable(f"needs labelled train images and a val split in {real.name}")
            return dict.fromkeys(("confidence_shift", "detections_shift"), reason)
        most = max(round(_MAX_DETECTED_IMAGES / self.workspace.backbone.zoom**2), _FEWEST_DETECTED_IMAGES)
        sets = [samples[:most], real.split("val")]  # content order is a random order
        recipe = Recipe.pooled("real only", real.split("train"))
        found = Experiment(self.workspace, real, alone=True).detections(recipe, *sets)
        confidences = ([each.objects(predictions.MIN_CONFIDENCE).confidence for each in side] for side in found)
        return predictions.detector_shift(*confidences)

    def _measure(self, space: str, rows: Rows, against: Rows | None) -> Measures:
        measure = measure_sample if self._of_a_sample else measure_space
        return measure(space, rows, against, self.params.max_pairs, self.params.seed)


def measure_gap(
    within: Sequence[Sample],
    across: Sequence[Sample],
    real: Dataset | None,
    spaces: Sequence[Space],
    workspace: Workspace,
) -> GapResult:
    """Measures within one set and, given `real`, across another (often the same) and the real train split."""
    images, labelled, sample = len(within), across, workspace.params.model.sample
    within, across = (in_content_order(measured_part(each, sample)) for each in (within, across))
    gauge = Gauge(workspace, of_a_sample=len(within) < images)
    reference = in_content_order(photographs(real)) if real else []
    if real and not reference:
        raise UsageError(f"{real.name} has only test images, which nothing is measured against. Add a train split.")
    measures: dict[Space, Measures] = {}
    cross: dict[Space, Measures] = {}
    # The score comes first, since the pass that it needs gives FID's features too.
    if "prediction" in spaces:
        log.info("Measuring in prediction space")
        measures["prediction"] = gauge.inception_score(within)
        if real:
            cross["prediction"] = gauge.detector_shift(across, real)
    by_space: dict[Space, Callable[..., Measures]] = {"image": gauge.image, "latent": gauge.latent}
    for space, measure in by_space.items():
        if space in spaces:
            log.info(f"Measuring in {space} space")
            measures[space] = measure(within, None)
            if real:
                cross[space] = measure(across, reference)
    if real and "labels" in spaces:
        cross["labels"] = label_drift(labelled, reference if has_objects(reference) else ())
    used = vars(gauge) | vars(workspace)  # a network that no space needed was never loaded
    weights = gauge.classifier.weights if "classifier" in used else None
    return GapResult(
        images=images,
        reference_images=len(reference) if real else None,
        measures={space: measures[space] for space in SPACES if space in measures},
        cross={space: cross[space] for space in SPACES if space in cross} if real else None,
        model=workspace.backbone.identity if "backbone" in used else None,
        network={"name": weights.name, "sha256": weights.sha256} if weights else None,
        image_size=gauge.params.image_size,
        sampled_images=len(within) if len(within) < images else None,
    )


def _about_objects(value: Measure) -> Measure:
    if value.mean is not None or value.reason is None:
        return value
    return unavailable(value.reason.replace("image", "object"))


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
