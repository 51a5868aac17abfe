"""The releases that every family gets. The list was fixed before any verdict on it was seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from benchmarks.releases import faults
from gapguard import api
from gapguard.data.dataset import SPLITS, Dataset, Sample, has_objects
from gapguard.data.load import require_readable
from gapguard.data.release import Release
from gapguard.data.write import YoloWriter
from gapguard.errors import UsageError
from gapguard.files import new_folder
from gapguard.gate.arena import too_small_to_see
from gapguard.params import Params
from gapguard.report.trial_text import describe_doubt
from gapguard.results import digest
from gapguard.training.evaluation import require_shared_classes

BASELINE = "baseline"
MOST_ACCEPTED = 120  # half of the synthetic images; the other half is fresh

_FEWEST_IMAGES = 36
_FEW_SCENES = 8


def _few_scenes(times: int, images: list[Sample]) -> list[Sample]:
    return images[:_FEW_SCENES] * (times * len(images) // _FEW_SCENES)


def _one_viewpoint(images: list[Sample]) -> list[Sample]:
    """The third of the frames whose widest box is the narrowest, for its height."""

    def widest(sample: Sample) -> float:
        return max(((x2 - x1) / (y2 - y1) for x1, y1, x2, y2 in (box.xyxyn for box in sample.objects)), default=np.inf)

    return sorted(images, key=widest)[: len(images) // 3]


@dataclass(frozen=True)
class Recipe:
    """By default, a clean addition of synthetic images that the baseline lacks."""

    source: Literal["fresh", "accepted", "all"] | Dataset = "fresh"
    fault: faults.Fault | None = None
    faulty_share: float = 1.0
    pick: Callable[[list[Sample]], list[Sample]] = list
    replaces: bool = False
    broken: bool = False  # whether its labels are wrong by construction


_Rendered = partial(Recipe, "accepted", replaces=True)  # the accepted scenes, rendered again

RECIPES = {
    "more of the same": Recipe(),
    "more, through a camera": Recipe(fault=faults.through_a_camera),
    "swamped by eight scenes": Recipe(pick=partial(_few_scenes, 4)),
    "swamped, without backgrounds": Recipe("all", faults.without_background),
    "other scenes": Recipe(replaces=True),
    "textures lost": _Rendered(faults.untextured),
    "backgrounds lost": _Rendered(faults.without_background),
    "too far": _Rendered(faults.too_far),
    "too near": _Rendered(faults.too_near),
    "blurred": _Rendered(faults.blurred),
    "eight scenes": _Rendered(pick=partial(_few_scenes, 1)),
    "one viewpoint": _Rendered(pick=_one_viewpoint),
    "objects unrendered": Recipe(fault=faults.unrendered, broken=True),
    "boxes shifted": Recipe(fault=faults.shifted, broken=True),
    "boxes loose": Recipe(fault=faults.loose, broken=True),
    "boxes missing": Recipe(fault=faults.unlabelled, broken=True),
    "a quarter shifted": Recipe(fault=faults.shifted, faulty_share=0.25, broken=True),
}
FINE_TUNED = (
    *("more of the same", "more, through a camera", "textures lost", "backgrounds lost"),
    *("too far", "too near", "blurred", "eight scenes"),
)


class Family:
    """A real and a synthetic dataset, and releases made from them. Each of `others` replaces the synthetic one."""

    def __init__(
        self, real: Path, synthetic: Path, others: list[Path], scratch: Path, params: Params, most: int = MOST_ACCEPTED
    ) -> None:
        self.params = params
        self.real = api.load_dataset(real, params, real=True)
        self.synthetic, *as_they_are = (api.load_dataset(source, params) for source in (synthetic, *others))
        self.inputs = self.real, self.synthetic, *as_they_are
        self.recipes = RECIPES | {f"other: {each.root.name}": Recipe(each, replaces=True) for each in as_they_are}
        if len(self.real.classes) > 1:
            self.recipes["a class gone"] = _Rendered(partial(faults.without_class, min(self.real.classes)))
            self.recipes["classes swapped"] = Recipe(fault=faults.renamed(self.real.classes), broken=True)
        self._require_fit()
        self._folder = scratch / digest([each.digest for each in self.inputs], list(self.recipes))
        images = _shuffled(self.synthetic)
        accepted = min(most, len(images) // 2)
        images = images[: 2 * accepted]
        self._pools = {"accepted": images[:accepted], "fresh": images[accepted:], "all": images}
        self._accepted = self._dataset(BASELINE, Recipe("accepted"))

    def release(self, name: str) -> Release:
        if name == BASELINE:
            return Release([self._accepted], [self._accepted])
        dataset = self._dataset(name, self.recipes[name])
        return Release([self._accepted], [dataset] if self.recipes[name].replaces else [self._accepted, dataset])

    def _require_fit(self) -> None:
        require_readable(self.inputs)
        require_shared_classes(self.real, self.inputs[1:])
        if not all(has_objects(self.real.split(split)) for split in SPLITS):
            raise UsageError(f"{self.real.name} needs labelled train, val and test splits. Add the missing one.")
        if blindness := too_small_to_see(self.real.split("val"), self.params.model.imgsz):
            raise UsageError(describe_doubt(blindness))
        if (count := len(self.synthetic.split("train"))) < _FEWEST_IMAGES:
            raise UsageError(f"{self.synthetic.name} has {count} training images. Give at least {_FEWEST_IMAGES}.")
        if len({each.root.name for each in self.inputs[2:]}) < len(self.inputs[2:]):
            raise UsageError("Two folders given with --other have the same name. Rename one.")

    def _dataset(self, name: str, recipe: Recipe) -> Dataset:
        out = self._folder / "-".join(name.replace(",", "").replace(":", "").split())
        if not out.exists():
            source, count = recipe.source, len(self._pools["fresh"])
            self._write(out, _shuffled(source)[:count] if isinstance(source, Dataset) else self._pools[source], recipe)
        return api.load_dataset(out)  # by the defaults, since the user's format and class names are applied already

    def _write(self, out: Path, images: list[Sample], recipe: Recipe) -> None:
        images = recipe.pick(images)
        random = np.random.default_rng(0)
        with new_folder(out) as folder:
            writer = YoloWriter(folder, self.real.classes)
            for index, sample in enumerate(images):
                scene = sample.pixels(), [box for box in sample.objects if box.label in self.real.classes]
                if recipe.fault and index < len(images) * recipe.faulty_share:
                    scene = recipe.fault(*scene, random)
                writer.add(f"{out.name}_{index:03d}", *scene)


def _shuffled(dataset: Dataset) -> list[Sample]:
    images = sorted(dataset.split("train"), key=lambda sample: sample.name)
    return [images[index] for index in np.random.default_rng(0).permutation(len(images))]
