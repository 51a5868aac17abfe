"""From a fitted correction to each image's new boxes, or to setting the image aside."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.fitting import Fit
from gapguard.audit.result import Correction, Facts, Kind, Mend
from gapguard.data.dataset import Box, Sample
from gapguard.data.formats.editing import UNTURNED, Axes
from gapguard.data.geometry import clipped
from gapguard.data.retouching import retouched
from gapguard.measures.boxes import paired_iou
from gapguard.results import digest

Changes = dict[int, "Mended | None"]  # by the image's row; None sets it aside

_KEEP_EDGES = ("y_flipped", "x_flipped")


@dataclass(frozen=True)
class Remedy:
    """What to do about one fault of a source."""

    kind: Kind
    chance: np.ndarray  # that each image has it
    changes: Changes
    correction: Correction | None = None
    facts: Facts = field(default_factory=Facts)
    at_issue: Boxes | None = None  # the objects, as the witnesses found them
    inherited: bool = False
    of_the_accepted_data: bool = False  # and not of the source
    overrules: bool = False  # whatever was found before, since that was fitted to nothing


class Origin(NamedTuple):
    """Where a mended image's boxes came from, so that a repair finds them in a file."""

    boxes: tuple[Box, ...]  # as they are stored, in the order of the mended ones
    donor: str | None = None  # the image that they are stored for, if it is another
    axes: Axes = UNTURNED

    def turned(self, axes: Axes) -> "Origin":
        (a, b), (c, d) = np.matmul(axes, self.axes).tolist()
        return self._replace(axes=((a, b), (c, d)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Mended(Sample):
    origin: Origin
    retouches: tuple[str, ...] = ()

    def pixels(self) -> np.ndarray:
        return retouched(super().pixels(), self.retouches)


def origin_of(sample: Sample) -> Origin:
    return sample.origin if isinstance(sample, Mended) else Origin(sample.boxes_as_written)


def relabelled(sample: Sample, boxes: Sequence[Box], origin: Origin | None = None) -> Mended:
    """Regions to ignore stay as they are: no witness has judged them."""
    origin = origin or origin_of(sample)
    written = tuple(origin.boxes[index] if box.crowd else box for index, box in enumerate(boxes))
    values = {each.name: getattr(sample, each.name) for each in fields(sample) if each.init and each.name != "origin"}
    same = Mended(**values, origin=origin)
    return replace(same, boxes=tuple(filter(None, map(clipped, written))), boxes_as_written=written)


def renamed(sample: Sample, names: Mapping[str, str]) -> Mended:
    return relabelled(sample, [box._replace(label=names.get(box.label, box.label)) for box in sample.boxes_as_written])


def with_retouch(sample: Sample, name: str) -> Mended:
    same = relabelled(sample, sample.boxes_as_written)
    return replace(same, md5=digest(sample.md5, name), retouches=(*same.retouches, name))


def mended_like(sample: Sample, copy: Mended) -> Mended:
    return replace(relabelled(sample, copy.boxes_as_written, copy.origin), md5=copy.md5, retouches=copy.retouches)


def with_labels_of(sample: Sample, donor: Sample) -> Mended:
    origin = origin_of(donor)
    return relabelled(sample, donor.boxes_as_written, origin._replace(donor=origin.donor or donor.name))


def moved_to(sample: Sample, xyxyn: np.ndarray, axes: Axes) -> Mended:
    pairs = zip(sample.boxes_as_written, xyxyn.clip(0, 1).tolist(), strict=True)
    boxes = [box._replace(xyxyn=tuple(to), outline=None, mask=None) for box, to in pairs]
    return relabelled(sample, boxes, origin_of(sample).turned(axes))


def as_mended(samples: Sequence[Sample], mends: Mapping[str, Mend]) -> list[Sample]:
    """Without those that are set aside."""
    return list(filter(None, (mends[each.file].after if each.file in mends else each for each in samples)))


def changes_for(
    fit: Fit, samples: Sequence[Sample], confirms: Callable[[Boxes], np.ndarray]
) -> tuple[Changes, np.ndarray]:
    """Also how likely each image is to be faulty. One whose boxes the correction hardly moves is not.

    What an exporter clipped cannot be worked out, so such boxes are kept only if `confirms` agrees with the result.
    """
    chance = expit(fit.log_odds)
    if frames := fit.correction.frames:
        donors = {row + frames: samples[row] for row in np.flatnonzero(chance >= thresholds.SURE).tolist()}
        return {
            row: with_labels_of(samples[row], donors[row]) if row in donors and chance[row] >= 0.5 else None
            for row in np.flatnonzero(chance > 1 - thresholds.SURE).tolist()
        }, chance

    boxes = Boxes.listed(samples, [sample.boxes_as_written for sample in samples], ())
    moved = fit.correction.applied(boxes)
    doubtful: np.ndarray = np.any(moved.xyxyn.clip(0, 1)[:, 2:] <= moved.xyxyn.clip(0, 1)[:, :2], axis=1)
    cut = (
        boxes.at_edge.any(axis=1)
        & ~doubtful
        & (chance[boxes.image] >= thresholds.SURE)
        & (fit.correction.kind not in _KEEP_EDGES)
    )
    doubtful[cut] = ~confirms(moved[cut])
    if (lost := fit.correction.lost_sides(boxes)) is not None:
        doubtful |= lost.any(axis=1)
    is_object = np.array([not box.crowd for sample in samples for box in sample.boxes_as_written], bool)
    doubtful &= is_object
    differs = is_object & (moved.xyxyn != boxes.xyxyn).any(axis=1)
    moves = is_object & (paired_iou(moved.xyxyn, boxes.xyxyn) < thresholds.UNMOVED_IOU)
    starts = np.searchsorted(boxes.image, np.arange(len(samples) + 1))
    changes: Changes = {}
    for row in np.flatnonzero(chance > 1 - thresholds.SURE).tolist():
        own, sample = slice(*starts[row : row + 2]), samples[row]
        if chance[row] >= thresholds.SURE and not doubtful[own].any():
            if differs[own].any() and fit.correction.strength(boxes[own]).any():
                changes[row] = moved_to(sample, moved.xyxyn[own], fit.correction.axes)
        elif moves[own].any():
            changes[row] = None
    return changes, chance * (np.bincount(boxes.image, moves, len(samples)) > 0)
