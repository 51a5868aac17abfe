"""The second witness: from a crop around a box, where the object's edges are, and of which class it is, if any.

A small detector finds centres well, but guesses sizes from what it has seen before. A crop is stretched to a square,
so nothing is left to guess from. The model is ridge regression on the backbone's maps, learnt from boxes that were
displaced on purpose. Where it cannot see, it leaves a box where it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import torch

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes, spread
from gapguard.cache import Arrays, code_digest
from gapguard.data.dataset import Sample
from gapguard.features.appearance import as_vectors
from gapguard.features.backbone import Backbone
from gapguard.features.looks import CROP_SIDE, even_crop
from gapguard.measures.boxes import displaced, offsets, paired_iou
from gapguard.process import release_memory
from gapguard.progress import in_threads

_CONTEXT = 2.0  # the crop's sides, in the box's
_BATCH, _BYTES_HELD = 64, 24e6  # crops, and of their images
_LESSONS, _LESSONS_A_BOX, _DECOY_SHARE = 600, 12, 0.35
_MOST_IMAGES = 300
_CENTRE_NOISE, _SIZE_NOISE, _SHAPE_NOISE = 0.15, 0.24, 0.17
_PENALTY = 0.3  # times a crop's mean squared distance from the mean crop
_PROBE = np.array([0.1, 0.1, 0.25, 0.25])
_TO_GREY = np.array([[0.299, 0.587, 0.114]] * 3)


@dataclass(frozen=True)
class Look:
    found: Boxes  # where each box's object seems to be
    scores: np.ndarray  # boxes × classes, for the box as given: near 1 for its object's class, and 0 for the others
    presence: np.ndarray  # the sum of the scores, once the box has been moved


@dataclass(frozen=True)
class Lessons:
    features: torch.Tensor
    offsets: torch.Tensor  # of each crop's box from its object
    classes: torch.Tensor  # all 0 for a decoy
    images: np.ndarray  # the hash of each crop's image

    def __getitem__(self, rows: np.ndarray) -> "Lessons":
        return Lessons(self.features[rows], self.offsets[rows], self.classes[rows], self.images[rows])


@dataclass(frozen=True)
class CloseUp:
    backbone: Backbone
    classes: tuple[str, ...]
    weights: tuple[torch.Tensor, ...] = ()  # features and a constant × offsets and classes; one for each fold
    folds: dict[str, int] = field(default_factory=dict)  # by an image's hash: whose weights never learnt from it
    gamma: float = 1.0  # that it looks at images with
    is_colour_blind: bool = False

    def taught(self, *pools: Sequence[Sample]) -> "CloseUp":
        """From nothing, with as many crops from each pool. The result is cached."""

        def solved() -> Arrays:
            release_memory()
            features = self._room_for(len(pools) * round(_LESSONS * (1 + _DECOY_SHARE)))
            taught = list[Lessons]()
            for pool in (each for each in pools if len(Boxes.of(each, self.classes))):
                taught.append(self.lessons(pool, features[sum(len(each.images) for each in taught) :]))
            moves, classes = map(torch.cat, zip(*((each.offsets, each.classes) for each in taught), strict=True))
            return {"weights": solve(features[: len(moves)], moves, classes, None).numpy()}

        contents = [[sample.digest for sample in pool] for pool in pools]
        key = self.backbone.key("close-up", contents, self.classes, self.is_colour_blind, code_digest())
        return replace(self, weights=(torch.from_numpy(self.backbone.cache.fetch(key, solved)["weights"]),))

    def cross_fitted(self, lessons: Lessons, folds: dict[str, int]) -> "CloseUp":
        """Each of two folds gets weights that went on learning from the other."""
        # Boxes on nothing, and decoys on objects without a box, would teach the very faults that are looked for.
        presence = (lessons.features @ self.weights[0][:-1, 4:] + self.weights[0][-1, 4:]).sum(dim=1).numpy()
        objects = lessons.classes.any(dim=1).numpy()
        if objects.any() and not objects.all():
            nothing, something = np.median(presence[~objects]), np.quantile(presence[objects], 0.75)
            if something - nothing >= thresholds.MIN_SEPARATION:
                level = (presence - nothing) / (something - nothing)
                lessons = lessons[np.where(objects, level > 0.35, level < 0.8)]
        others = (lessons[np.isin(lessons.images, [md5 for md5 in folds if folds[md5] != fold])] for fold in (0, 1))
        weights = tuple(solve(each.features, each.offsets, each.classes, self.weights[0]) for each in others)
        return replace(self, weights=weights, folds=folds)

    def lessons(self, samples: Sequence[Sample], room: torch.Tensor | None = None) -> Lessons:
        """Their features go into the first rows of `room`: copies of them would be the peak of a check's memory."""
        random = np.random.default_rng(0)
        objects = Boxes.of(samples, self.classes).of_some_images(_MOST_IMAGES)
        count = min(_LESSONS, _LESSONS_A_BOX * len(objects))
        rarity = 1 / np.bincount(objects.label)[objects.label]  # so that a rare class is not outvoted
        chosen = objects[np.searchsorted(rarity.cumsum(), (np.arange(count) + 0.5) / count * rarity.sum())]
        decoys = objects.decoys(samples, round(count * _DECOY_SHARE))
        errors = random.normal(0, [_CENTRE_NOISE] * 2 + [_SHAPE_NOISE] * 2, (count + len(decoys), 4))
        errors[:, 2:] += random.normal(0, _SIZE_NOISE, (len(errors), 1))
        errors[:, :2] *= np.exp(errors[:, 2:])
        truth = np.vstack([chosen.xyxyn.clip(0, 1), decoys.xyxyn])
        shown, image = displaced(truth, errors), np.concatenate([chosen.image, decoys.image])
        targets, mirrored = offsets(truth, shown), random.random(len(truth)) < 0.5
        targets[mirrored, 0] *= -1

        order, features = list[int](), self._room_for(len(truth)) if room is None else room[: len(truth)]
        for rows, pixels in _chunks(samples, image):
            crops = [even_crop(each, shown[row], _CONTEXT) for row, each in zip(rows, pixels, strict=True)]
            varied = [
                _varied(crop, random)[:, :: -1 if mirrored[row] else 1] for row, crop in zip(rows, crops, strict=True)
            ]
            features[len(order) : len(order) + len(rows)] = self._features(varied)
            order += rows.tolist()
        classes = np.eye(len(self.classes) + 1)[np.concatenate([chosen.label, np.full(len(decoys), -1)]), :-1]
        moves, kinds = (torch.from_numpy(each[order]).float() for each in (targets, classes))
        return Lessons(features, moves, kinds, np.array([samples[row].md5 for row in image[order]]))

    def look(self, samples: Sequence[Sample], boxes: Boxes, passes: int = 1) -> Look:
        """One pass goes most of the way to the object. A box that it moved far gets another, from where it ended."""
        xyxyn, scores = boxes.xyxyn.clip(0, 1), np.zeros((passes, len(boxes), len(self.classes)))
        folds = np.array([self.folds.get(samples[image].md5, 0) for image in boxes.image], int)
        for rows, frames in _chunks(samples, boxes.image, self.gamma):
            pixels = dict(zip(rows, frames, strict=True))
            for turn in range(passes):
                features, before = (
                    self._features([even_crop(pixels[row], xyxyn[row], _CONTEXT) for row in rows]),
                    xyxyn[rows],
                )
                outputs = np.stack([(features @ each[:-1] + each[-1]).numpy() for each in self.weights])
                outputs = outputs[folds[rows], np.arange(len(rows))]
                xyxyn[rows], scores[turn:, rows] = displaced(before, outputs[:, :4]).clip(0, 1), outputs[:, 4:]
                if not len(rows := rows[paired_iou(before, xyxyn[rows]) < thresholds.UNMOVED_IOU]):
                    break
        return Look(boxes.at(xyxyn), scores[0], scores[-1].sum(axis=1))

    def can_measure(self, samples: Sequence[Sample], boxes: Boxes) -> bool:
        """Whether one pass undoes enough of a known displacement. It needs no right labels, only objects near them."""
        some = boxes[spread(np.arange(len(boxes)), 40)]
        starts = [some.at(displaced(some.xyxyn, sign * _PROBE / 2)) for sign in (1, -1)]
        first, second = (self.look(samples, each).found.xyxyn for each in starts)
        return bool(1 - np.median((offsets(first, second) / _PROBE).mean(axis=1)) >= thresholds.MIN_SIGHT)

    def _room_for(self, crops: int) -> torch.Tensor:
        return torch.empty(
            crops, sum(channels * (CROP_SIDE // step) ** 2 for step, channels in self.backbone.levels[:2])
        )

    def _features(self, crops: Sequence[np.ndarray]) -> torch.Tensor:
        crops = [cv2.transform(each, _TO_GREY) for each in crops] if self.is_colour_blind else crops
        batches = (np.stack(crops[start : start + _BATCH]) for start in range(0, len(crops), _BATCH))
        levels = map(torch.cat, zip(*(self.backbone(batch, coarsest=False) for batch in batches), strict=True))
        return as_vectors(level.permute(0, 2, 3, 1).float().cpu() for level in levels)


def solve(
    features: torch.Tensor, moves: torch.Tensor, classes: torch.Tensor, start: torch.Tensor | None
) -> torch.Tensor:
    """Ridge regression toward `start`. Decoys have no edges, so they teach the classes alone. It centres `features`."""
    weights = torch.zeros(features.shape[1] + 1, 4 + classes.shape[1]) if start is None else start.clone()
    objects = classes.any(dim=1)
    if not objects.any():
        return weights
    mean = features.mean(dim=0)
    errors = torch.hstack([moves, classes]) - features @ weights[:-1] - weights[-1]
    centred = features.sub_(mean)
    products = centred @ centred.T
    penalty = _PENALTY * products.diagonal().mean() + 1e-3
    for rows, columns in ((objects, np.s_[:4]), (torch.ones_like(objects), np.s_[4:])):
        # Adding 1 to every product stands for a constant feature.
        system = products[rows][:, rows] + 1 + penalty * torch.eye(int(rows.sum()))
        duals = torch.linalg.solve(system, errors[rows, columns])
        slopes = centred.T @ torch.zeros(len(centred), duals.shape[1]).index_put_((rows,), duals)  # copies no rows
        weights[:-1, columns] += slopes
        weights[-1, columns] += duals.sum(dim=0) - mean @ slopes
    return weights


def _chunks(
    samples: Sequence[Sample], image: np.ndarray, gamma: float = 1.0
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Rows of boxes with their images' pixels. Each image is decoded once, and few are held at a time."""
    order = np.argsort(image, kind="stable")
    needed, starts = np.unique(image[order], return_index=True)
    rows: list[int] = []
    held: list[np.ndarray] = []
    size = 0
    tones = (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8)

    def toned(row: int) -> np.ndarray:
        return samples[row].pixels() if gamma == 1 else cv2.LUT(samples[row].pixels(), tones)

    decoded = in_threads(toned, needed, ahead=4)
    for own, pixels in zip(np.split(order, starts[1:]), decoded, strict=False):
        rows, held, size = rows + own.tolist(), held + [pixels] * len(own), size + pixels.nbytes
        if len(rows) >= _BATCH or size > _BYTES_HELD:
            yield np.array(rows), held
            rows, held, size = [], [], 0
    if rows:
        yield np.array(rows), held


def _varied(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Some crops lose their detail, as those of small objects have none."""
    return cv2.GaussianBlur(crop, (0, 0), random.uniform(0.6, 2.2)) if random.random() < 0.35 else crop
