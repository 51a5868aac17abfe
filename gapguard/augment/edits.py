"""For each factor, the edit of a render that does what changing it in the renderer would.

Each frame takes one photograph as its model, so the edited renders vary as the photographs do.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from gapguard.augment import framing, optics
from gapguard.augment.compositing import MIN_SIDE_PX, cut_out, free_place, on_background, painted_out, paste
from gapguard.augment.sources import Augmented, Domain
from gapguard.data.dataset import Box, Sample, corners
from gapguard.data.images import fit, fitted_size, resize
from gapguard.gap.factors import Survey, Trait, overlapped
from gapguard.gap.result import Factor
from gapguard.measures import camera
from gapguard.measures.boxes import centres, intersections
from gapguard.results import seed_from

_EDITED_SHARE = 0.5  # of the frames get another background, and of the objects give way to a photographed one
_CROP = (0.7, 0.95)  # of a photograph's sides, so that no background is a copy of it
_MOST_PASTED, _MOST_HIDDEN = 8, 0.1
_FRAMES_HELD = 48


class Editor:
    def __init__(self, photographs: Survey, renders: Survey) -> None:
        self.photographs, self.renders, self.side = photographs, renders, renders.ruler.seen
        self.pixels = lru_cache(_FRAMES_HELD)(lambda sample, longest: fit(sample.pixels(), longest))
        self.scenery = lru_cache(_FRAMES_HELD)(
            lambda sample, longest: painted_out(fit(sample.pixels(), longest), corners(sample.boxes))
        )

    def edited(self, frame: Sample, factors: Collection[str], seed: int, longest: int | None = None) -> Augmented:
        """An edit makes the same choices alone and beside others. With `longest`, a larger frame is scaled down."""
        own = max(frame.facts.width, frame.facts.height)
        size = fitted_size(frame.facts.width, frame.facts.height, min(longest or own, own))
        scene = Augmented(frame.pixels(), frame.objects, [("synthetic", frame)])
        model = self.model_of(frame, seed)
        for factor, edit in EDITS.items():
            if factor in factors:
                scene = edit(scene, _Job(self, model, size, np.random.default_rng(seed_from(frame.md5, seed, factor))))
            if scene.pixels.shape[1::-1] != size:  # only after the zoom, which needs every pixel
                scene = replace(scene, pixels=resize(scene.pixels, *size))
        return scene

    def model_of(self, frame: Sample, seed: int) -> int:
        return seed_from(frame.md5, seed) % len(self.photographs.samples)

    def scarcity(self, frame: Sample) -> float:
        """How many times as common its rarest class is in the photographs as in the renders."""
        real, rendered = self._shares
        return max((real[box.label] / rendered[box.label] for box in frame.objects if rendered[box.label]), default=1.0)

    @cached_property
    def _shares(self) -> list[Counter[str]]:
        real, rendered = (Counter(each.labels) for each in (self.photographs, self.renders))
        return [
            Counter({label: count * rendered.total() for label, count in real.items()}),
            Counter({label: count * real.total() for label, count in rendered.items()}),
        ]

    @cached_property
    def objects(self) -> dict[Domain, list[tuple[Sample, Box]]]:
        surveys: dict[Domain, Survey] = {"real": self.photographs, "synthetic": self.renders}
        return {
            domain: [(sample, box) for sample in survey.samples for box in sample.objects]
            for domain, survey in surveys.items()
        }


@dataclass(frozen=True)
class _Job:
    """One edit of one frame."""

    editor: Editor
    model: int  # among the photographs
    size: tuple[int, int]
    random: np.random.Generator

    @property
    def photograph(self) -> Sample:
        return self.editor.photographs.samples[self.model]

    @property
    def wanted(self) -> optics.Numbers:
        return {name: self.editor.photographs.values[name][self.model] for name in camera.NUMBERS}

    def one_of(self, boxes: Sequence[Box]) -> Box:
        return boxes[int(self.random.integers(len(boxes)))]

    def real(self, trait: str, label: str) -> float:
        """That of a photographed object, of this class if there is one."""
        photographs = self.editor.photographs
        return float(self.random.choice(photographs.of(Trait(trait, label if label in photographs.labels else None))))

    def lit_like(self, scene: Augmented, pixels: np.ndarray) -> np.ndarray:
        """A photograph with the render's exposure and blur, or its gain would be that of those factors."""
        seen = fit(scene.pixels, self.editor.side)
        wanted = {"exposure": camera.exposure(seen), "blur": camera.blur(seen)}
        return optics.focused(optics.exposed(pixels, wanted), wanted, self.editor.side, may_sharpen=False)


Edit = Callable[[Augmented, _Job], Augmented]


def _sides(scene: Augmented, box: Box) -> np.ndarray:
    return np.subtract(box.xyxyn[2:], box.xyxyn[:2]) * scene.pixels.shape[1::-1]


def _size(scene: Augmented, job: _Job) -> Augmented:
    box, scale = job.one_of(scene.boxes), job.editor.renders.ruler.rendered / max(scene.pixels.shape[:2])
    own = np.sqrt(_sides(scene, box).prod()) * scale
    return framing.zoomed(scene, box, job.real("size", box.label) / own, job.size)


def _shape(scene: Augmented, job: _Job) -> Augmented:
    width, height = _sides(scene, box := job.one_of(scene.boxes))
    return framing.stretched(scene, box, job.real("aspect", box.label) * height / width)


def _position(scene: Augmented, job: _Job) -> Augmented:
    real = job.one_of([box for _, box in job.editor.objects["real"]])
    return framing.aimed(scene, job.one_of(scene.boxes), centres(corners([real]))[0])


def _objects(scene: Augmented, job: _Job) -> Augmented:
    """Photographed objects stand in for the models that the renderer lacks. Each is as large as one that goes."""
    gone = [box for box in _free_standing(scene) if job.random.random() < _EDITED_SHARE][:_MOST_PASTED]
    edited = _without(scene, gone)
    for box in gone:
        edited = _with_another(edited, "real", box, centres(corners([box]))[0], job)
    return edited


def _number(scene: Augmented, job: _Job) -> Augmented:
    lacking = len(job.photograph.objects) - len(scene.boxes)
    if lacking < 0:
        return _without(scene, _free_standing(scene)[:-lacking])
    for _ in range(min(lacking, _MOST_PASTED)):
        scene = _with_another(scene, "synthetic", job.one_of(scene.boxes), None, job)
    return scene


def _overlap(scene: Augmented, job: _Job) -> Augmented:
    own, is_wanted = overlapped(corners(scene.boxes)), overlapped(corners(job.photograph.objects)).any()
    if is_wanted == own.any():
        return scene
    if not is_wanted:
        return _without(scene, [box for box, is_hidden in zip(scene.boxes, own, strict=True) if is_hidden])
    low, high = np.reshape((box := job.one_of(scene.boxes)).xyxyn, (2, 2))
    beside = (low + high) / 2 + (high - low) * job.random.uniform((0.5, 0), (0.8, 0.3)) * job.random.choice([-1, 1], 2)
    return _with_another(scene, "synthetic", box, beside, job)


def _backgrounds(scene: Augmented, job: _Job) -> Augmented:
    if job.random.random() >= _EDITED_SHARE:
        return scene
    scenery = job.editor.scenery(job.photograph, max(job.size))[:, :: job.random.choice([-1, 1])]
    room = np.array(scenery.shape[1::-1])
    width, height = (np.array(job.size) * (room / job.size).min() * job.random.uniform(*_CROP)).astype(int).clip(1)
    left, top = job.random.integers(room - (width, height) + 1)
    background = job.lit_like(scene, resize(scenery[top : top + height, left : left + width], *job.size))
    pixels = on_background(scene.pixels, scene.boxes, background)
    return replace(scene, pixels=pixels, sources=[*scene.sources, ("real", job.photograph)])


def _free_standing(scene: Augmented) -> list[Box]:
    """Those that can be painted out without harm to another."""
    return [box for box, others in zip(scene.boxes, _touching(scene.boxes), strict=True) if others == 1]


def _touching(boxes: Sequence[Box]) -> np.ndarray:
    return (intersections(corners(boxes), corners(boxes)) > 0).sum(axis=1)


def _without(scene: Augmented, gone: Sequence[Box]) -> Augmented:
    kept = [box for box in scene.boxes if not any(box is each for each in gone)]
    return replace(
        scene, pixels=on_background(scene.pixels, kept, painted_out(scene.pixels, corners(gone))), boxes=kept
    )


def _with_another(scene: Augmented, domain: Domain, like: Box, centre: np.ndarray | None, job: _Job) -> Augmented:
    """An object of that domain, as large as the box `like`: at the centre, or else in a free place."""
    objects = job.editor.objects[domain]
    donor, box = objects[job.random.integers(len(objects))]
    patch, mask = cut_out(job.lit_like(scene, job.editor.pixels(donor, max(job.size))), box)
    if min(patch.shape[:2]) < MIN_SIDE_PX:
        return scene
    room, sides = np.array(job.size), np.array(patch.shape[1::-1], float)
    sides *= min(np.sqrt(_sides(scene, like).prod() / sides.prod()), (room / sides).min())
    if centre is None:
        place = free_place(sides, room, corners(scene.boxes) * np.tile(room, 2), _MOST_HIDDEN, job.random)
    else:
        start = (centre * room - sides / 2).clip(0, room - sides)
        place = np.hstack([start, start + sides]).astype(int)
    if place is None or (place[2:] - place[:2]).min() < 1:
        return scene
    paste(pixels := scene.pixels.copy(), patch, mask, place)
    added = Box(box.label, tuple((place / np.tile(room, 2)).tolist()), box.weight)
    return Augmented(pixels, [*scene.boxes, added], [*scene.sources, (domain, donor)])


def _if_it_has_objects(edit: Edit) -> Edit:
    return lambda scene, job: edit(scene, job) if scene.boxes else scene


def _of_pixels(edit: Callable[[np.ndarray, _Job], np.ndarray]) -> Edit:
    return lambda scene, job: replace(scene, pixels=edit(scene.pixels, job))


# In the order in which they are made. `classes` has none, since it only repeats frames.
EDITS: dict[Factor, Edit] = {
    "size": _if_it_has_objects(_size),
    "shape": _if_it_has_objects(_shape),
    "position": _if_it_has_objects(_position),
    "objects": _objects,
    "overlap": _if_it_has_objects(_overlap),
    "number": _if_it_has_objects(_number),
    "exposure": _of_pixels(lambda pixels, job: optics.exposed(pixels, job.wanted)),
    "contrast": _of_pixels(lambda pixels, job: optics.with_contrast(pixels, job.wanted, job.editor.side)),
    "colour": _of_pixels(lambda pixels, job: optics.coloured(pixels, job.wanted)),
    "sharpness": _of_pixels(lambda pixels, job: optics.focused(pixels, job.wanted, job.editor.side)),
    "noise": _of_pixels(lambda pixels, job: optics.with_noise(pixels, job.wanted, job.editor.side, job.random)),
    "backgrounds": _backgrounds,
}
