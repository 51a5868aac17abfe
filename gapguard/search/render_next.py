"""What to render next: groups of real objects that the detector misses, and of which there are too few renders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq

from gapguard.data.dataset import Box, Sample, box_sides, corners, in_content_order
from gapguard.features.backbone import Backbone
from gapguard.features.looks import looks_of
from gapguard.search.recipe_result import Shortfall
from gapguard.training.team import Team

_SHAPE_WEIGHT = 0.8  # of the log of a box's aspect, beside features of unit length. It parts the demo's ship types best
_MOST_IMAGES = 600
_OBJECTS_A_LOOK, _MOST_LOOKS = 30, 8
_MIN_OBJECTS, _MIN_MISSES, _MOST_LISTED = 5, 1.5, 5
_COVERED = 0.75  # of a group's share in the real val split
_VAL, _TRAIN, _VW = range(3)


@dataclass(frozen=True)
class _Objects:
    """Those of the real val split, of the real train split and of synthetic data, in that order."""

    each: list[tuple[Sample, Box]]
    side: np.ndarray  # which of the three
    labels: np.ndarray
    size: np.ndarray  # in pixels at model.imgsz
    brightness: np.ndarray
    look: np.ndarray

    def share(self, members: np.ndarray, side: int) -> float:
        return float(members[self.side == side].sum() / max((self.side == side).sum(), 1))

    def coverage(self, members: np.ndarray, side: int) -> float:
        return min(self.share(members, side) / self.share(members, _VAL), 1.0)


class _Group(NamedTuple):
    label: str
    by: Literal["class", "size", "brightness", "look"]
    description: str
    members: np.ndarray  # a mask of the objects


def render_next(team: Team, missed: np.ndarray, synthetic: Sequence[Sample], backbone: Backbone) -> list[Shortfall]:
    """`missed` has, for each real validation object in turn, the share of seeds that missed it."""
    some = (in_content_order(each)[:_MOST_IMAGES] for each in (team.train, synthetic))
    objects = _describe([team.val, *some], backbone)
    missed = np.pad(missed, (0, len(objects.each) - len(missed)))
    groups = [
        each
        for label in np.unique(objects.labels[objects.side == _VAL]).tolist()
        for each in _groups(label, objects)
        if each.members[objects.side == _VAL].sum() >= _MIN_OBJECTS and objects.coverage(each.members, _VW) < _COVERED
    ]
    # What the real train split has plenty of, and is missed all the same, is more likely hard than rare.
    lacks = [1 - (objects.coverage(each.members, _VW) + objects.coverage(each.members, _TRAIN)) / 2 for each in groups]
    unexplained, listed = missed.copy(), list[Shortfall]()
    while groups and len(listed) < _MOST_LISTED:
        gains = [unexplained[each.members].sum() * lack for each, lack in zip(groups, lacks, strict=True)]
        if max(gains) < _MIN_MISSES:
            break
        group = groups[np.argmax(gains)]
        unexplained[group.members] = 0  # so that the list does not say the same thing twice
        listed.append(_shortfall(group, objects, missed))
    return listed


def _shortfall(group: _Group, objects: _Objects, missed: np.ndarray) -> Shortfall:
    rows = _typical_first(objects.look, group.members & (objects.side == _VAL))
    rows = rows[np.argsort(missed[rows] < 0.5, kind="stable")]
    return Shortfall(
        group.description,
        group.label,
        group.by,
        objects=len(rows),
        missed=float(missed[rows].sum()),
        real_share=objects.share(group.members, _VAL),
        synthetic_share=objects.share(group.members, _VW),
        files=list(dict.fromkeys(objects.each[row][0].file for row in rows if missed[row])),
        members=[objects.each[row] for row in rows],
    )


def _typical_first(looks: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.flatnonzero(members)[np.argsort(((looks[members] - looks[members].mean(axis=0)) ** 2).sum(axis=1))]


def _groups(label: str, objects: _Objects) -> Iterator[_Group]:
    alike, size, brightness = objects.labels == label, objects.size, objects.brightness
    yield _Group(label, "class", f"any '{label}'", alike)
    if objects.coverage(alike, _VW) < 1 - _COVERED:  # its parts would only repeat that
        return
    in_val = alike & (objects.side == _VAL)
    (small, large), (dark, bright) = (np.quantile(each[in_val], [0.25, 0.75]) for each in (size, brightness))
    yield _Group(label, "size", f"small '{label}', under {small:.0f} px at model.imgsz", alike & (size < small))
    yield _Group(label, "size", f"large '{label}', over {large:.0f} px at model.imgsz", alike & (size > large))
    yield _Group(label, "brightness", f"dark '{label}', under grey level {dark:.0f}", alike & (brightness < dark))
    yield _Group(label, "brightness", f"bright '{label}', over grey level {bright:.0f}", alike & (brightness > bright))

    if (count := min(int(in_val.sum()) // _OBJECTS_A_LOOK, _MOST_LOOKS)) < 2:
        return
    looks, clusters = objects.look[in_val], fcluster(linkage(objects.look[in_val], "ward"), count, "maxclust")
    nearest, _ = vq(objects.look, np.array([looks[clusters == each].mean(axis=0) for each in np.unique(clusters)]))
    for number in np.unique(nearest[in_val]):
        typical, _ = objects.each[_typical_first(objects.look, in_val & (nearest == number))[0]]
        yield _Group(label, "look", f"'{label}' that looks as in {typical.name}", alike & (nearest == number))


def _describe(sides: Sequence[Sequence[Sample]], backbone: Backbone) -> _Objects:
    every = [sample for samples in sides for sample in samples]
    each = [(sample, box) for sample in every for box in sample.objects]
    side = np.repeat(range(len(sides)), [sum(len(sample.objects) for sample in samples) for samples in sides])
    look, brightness = looks_of([(sample, corners(sample.objects)) for sample in every], backbone)
    look, (width, height) = look.copy(), box_sides(every).T * backbone.identity.imgsz
    # Each domain about its own mean, or being rendered would be the only look that there is.
    for domain in filter(np.any, (side == _VW, side != _VW)):
        look[domain] -= look[domain].mean(axis=0)
    look /= np.linalg.norm(look, axis=1, keepdims=True).clip(min=1e-9)
    look = np.column_stack([look, _SHAPE_WEIGHT * np.log(width / height)])
    return _Objects(each, side, np.array([box.label for _, box in each]), np.sqrt(width * height), brightness, look)
