"""Who judges the labels: a light detector, and a close-up of each box. Neither trains on an image that it judges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import MOST_AN_IMAGE, Boxes
from gapguard.audit.close_up import CloseUp
from gapguard.audit.glimpses import glimpsed
from gapguard.data.dataset import Dataset, Sample, has_objects, in_content_order
from gapguard.data.detections import Detections
from gapguard.data.duplicates import find_copies, group_images
from gapguard.features.appearance import Appearance
from gapguard.measures.boxes import paired_iou
from gapguard.params import TrainParams
from gapguard.training.experiment import Experiment
from gapguard.training.recipe import REAL, Phase, Recipe
from gapguard.workspace import Workspace

Images = Sequence[Sample]

_TRAINING = TrainParams(engine="light", steps=300, views=2)
_REAL_ALONE_VIEWS = 6  # the real train split is small
_MOST_TRUSTED, _MOST_REFERENCE, _MOST_SURVEYED = 240, 100, 48
_LESSONS_A_SOURCE, _MOST_LESSONS = 150, 600  # images, for each fold
_FURTHER = 0.6  # of a training; on cars, ships and the demo, within 0.04 mAP50 of a whole one from nothing
_ACCEPTED, _RELEASE = "(accepted)", "(release)"
_HELD_OUT_GROUPS = 4  # one in so many
_SPARE_PLACES = 4  # detections kept for each image, beyond its labels
_MIN_CONFIDENCE = 0.005


@dataclass(frozen=True)
class Found:
    """A detector's objects in the images of one source."""

    boxes: Boxes
    confidence: np.ndarray

    @classmethod
    def of(cls, samples: Images, detections: Sequence[Detections]) -> "Found":
        counts = [min(len(sample.boxes), MOST_AN_IMAGE) + _SPARE_PLACES for sample in samples]
        kept = [
            Detections.of(each.rows[: 2 * count]).objects(_MIN_CONFIDENCE).rows[:count]
            for count, each in zip(counts, detections, strict=True)
        ]
        rows, image = np.vstack([np.empty((0, 6)), *kept]), np.repeat(np.arange(len(kept)), list(map(len, kept)))
        return cls(Boxes.placed(samples, rows[:, :4], image, rows[:, 5].astype(int)), rows[:, 4])

    def __getitem__(self, rows: np.ndarray) -> "Found":
        return Found(self.boxes[rows], self.confidence[rows])

    def confidence_at(self, boxes: Boxes, min_iou: float) -> np.ndarray:
        (ours, theirs), best = boxes.pairs(self.boxes), np.zeros(len(boxes))
        np.maximum.at(
            best, ours, self.confidence[theirs] * (paired_iou(boxes.xyxyn[ours], self.boxes.xyxyn[theirs]) >= min_iou)
        )
        return best

    def share_seen(self, boxes: Boxes, min_iou: float) -> float:
        return float(np.mean(self.confidence_at(boxes, min_iou) >= thresholds.SEEN_CONFIDENCE))


class Witnesses:
    """They learn from the real train split and most of the accepted data, less any copies of the `judged` images.

    `reference` holds trusted images that they do not learn from, to tell how often they err.
    """

    def __init__(self, real: Dataset, accepted: Images, judged: Images, workspace: Workspace) -> None:
        self._real, self._workspace, self.classes = real, workspace, tuple(sorted(real.classes))
        self.photographs = self._unlike(in_content_order(real.split("train")), judged)
        accepted = self._unlike(in_content_order(accepted), judged)
        held_out = self._groups(accepted) % _HELD_OUT_GROUPS == _HELD_OUT_GROUPS - 1
        self.accepted = [accepted[row] for row in np.flatnonzero(~held_out)[:_MOST_TRUSTED]]
        self.held_out = [accepted[row] for row in np.flatnonzero(held_out)[:_MOST_REFERENCE]]
        reference = self.held_out or in_content_order(real.split("val"))[:_MOST_REFERENCE]
        self.reference = glimpsed(reference, workspace.cutter, for_faults=False)
        self.limits = thresholds.BY_ACCEPTED_DATA if self.accepted else thresholds.BY_REAL_ALONE
        self.can_learn = bool(len(Boxes.of([*self.photographs, *self.accepted], self.classes)))

    @cached_property
    def close_up(self) -> CloseUp:
        return CloseUp(self._workspace.backbone, self.classes).taught(self.photographs, self.accepted)

    @cached_property
    def appearances(self) -> list[Appearance]:
        """Of the accepted data and of real data, as far as there are any."""
        pools = filter(None, (self.accepted, self.photographs))
        return [Appearance(pool[:_MOST_SURVEYED], self._workspace.backbone) for pool in pools]

    def trusted(self, samples: Images) -> Found:
        """By a detector that has seen no label of the release."""
        [detections] = self._experiment.detections(self._recipe, samples)
        return Found.of(samples, detections)

    def folds(self, samples: Images) -> dict[str, int]:
        """By each image's hash. Copies and frames of one group share a fold."""
        return {sample.md5: group % 2 for sample, group in zip(samples, self._groups(samples).tolist(), strict=True)}

    def cross_fitted(self, samples: Images, lessons: Images, folds: dict[str, int]) -> list[Detections]:
        """Each fold's objects, by the same detector once it has gone on to learn from the other fold's `lessons`."""
        halves = [[sample for sample in samples if folds[sample.md5] == fold] for fold in (0, 1)]
        most, trainings = min(_LESSONS_A_SOURCE * len({sample.source for sample in samples}), _MOST_LESSONS), []
        for fold, half in enumerate(halves):
            others = in_content_order(sample for sample in lessons if folds[sample.md5] != fold)[:most]
            # Under a name of their own, they get only the view that the first look has computed already.
            sources = {**self._recipe.sources, _RELEASE: [replace(each, source=_RELEASE) for each in others]}
            shares = {REAL: 0.15, _ACCEPTED: 0.15, _RELEASE: min(0.7, len(others) / 100)}  # a handful must not swamp
            further = Phase({name: shares[name] for name in sources if sources[name]}, _FURTHER)
            recipe = Recipe(f"the witness of half {fold + 1}", sources, (*self._recipe.phases, further))
            trainings.append((recipe, [half]))
        found = [iter(each) for [each] in self._experiment.detections_of_each(trainings)]
        return [next(found[folds[sample.md5]]) for sample in samples]

    @cached_property
    def _recipe(self) -> Recipe:
        pools = {REAL: (self.photographs, 0.4), _ACCEPTED: (self.accepted, 0.6)}
        return Recipe.weighted("the witness", {name: pool for name, pool in pools.items() if has_objects(pool[0])})

    @cached_property
    def _experiment(self) -> Experiment:
        """On the accepted data's canvas, which is most likely the release's too."""
        trusted = self._real.with_samples([*self.photographs, *self.accepted])
        params = _TRAINING if self.accepted else _TRAINING.model_copy(update={"views": _REAL_ALONE_VIEWS})
        return Experiment(self._workspace, trusted, params, added_views=1, shaped_like=self.accepted)

    def _groups(self, samples: Images) -> np.ndarray:
        params = self._workspace.params
        groups = group_images(samples, params.data.group_by, params.contract.duplicate_tolerance)
        if (
            len(set(groups)) < 2 * _HELD_OUT_GROUPS
        ):  # data.group_by is meant for real data, and may match a whole source
            return group_images(samples, None, params.contract.duplicate_tolerance)
        return groups

    def _unlike(self, samples: Images, judged: Images) -> list[Sample]:
        hashes = {sample.md5 for sample in judged}
        copies = set(find_copies(samples, judged, self._workspace.params.contract.duplicate_tolerance)[:, 0].tolist())
        return [sample for row, sample in enumerate(samples) if row not in copies and sample.md5 not in hashes]
