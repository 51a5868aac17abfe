"""The releases that every family gets. The list was fixed before any of its results was seen."""

from dataclasses import dataclass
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
from gapguard.gate.trial import too_small_to_see
from gapguard.params import Method, Params
from gapguard.report.trial_text import describe_doubt
from gapguard.results import digest
from gapguard.training.evaluation import require_shared_classes

BASELINE = "baseline"
MOST_ACCEPTED = 90  # a third of the VW images; twice as many make an addition

_FEWEST_IMAGES = 36


@dataclass(frozen=True)
class Recipe:
    """By default, a clean addition of VW images that the baseline lacks."""

    source: Literal["fresh", "accepted"] | Method | Dataset = "fresh"
    fault: faults.Fault | None = None
    faulty_share: float = 1.0
    share: float = 1.0  # of the source's images
    copies: int = 1
    replaces: bool = False
    broken: bool = False  # whether its labels are wrong by construction


RECIPES = {
    "more of the same": Recipe(),
    "vw-on-rw": Recipe("vw-on-rw"),
    "dark": Recipe(fault=faults.dark),
    "blurred": Recipe(fault=faults.blurred),
    "duplicated": Recipe(share=1 / 30, copies=30),
    "replaced by half": Recipe("accepted", share=0.5, replaces=True),
    "replaced, blurred": Recipe("accepted", faults.blurred, replaces=True),
    "objects unrendered": Recipe(fault=faults.unrendered, broken=True),
    "boxes shifted": Recipe(fault=faults.shifted, broken=True),
    "boxes loose": Recipe(fault=faults.loose, broken=True),
    "boxes missing": Recipe(fault=faults.unlabelled, broken=True),
    "a quarter shifted": Recipe(fault=faults.shifted, faulty_share=0.25, broken=True),
}
FINE_TUNED = (
    *("more of the same", "vw-on-rw", "dark", "replaced, blurred"),
    *("objects unrendered", "boxes shifted", "boxes loose", "boxes missing"),
)


class Family:
    """An RW and a VW dataset, and the releases made from them. Each of `others` is one more addition, as it is."""

    def __init__(self, real: Path, synthetic: Path, others: list[Path], scratch: Path, params: Params) -> None:
        self.params = params
        self.real = api.load_dataset(real, params, real=True)
        self.synthetic, *as_they_are = (api.load_dataset(source, params) for source in (synthetic, *others))
        self.inputs = self.real, self.synthetic, *as_they_are
        self.recipes = RECIPES | {f"other: {each.root.name}": Recipe(each) for each in as_they_are}
        if len(self.real.classes) > 1:
            self.recipes["classes swapped"] = Recipe(fault=faults.renamed(self.real.classes), broken=True)
        self._require_fit()
        self._folder = scratch / digest([each.digest for each in self.inputs], params.augment)
        images = _shuffled(self.synthetic)
        accepted = min(MOST_ACCEPTED, len(images) // 3)
        self._pools = {"accepted": images[:accepted], "fresh": images[accepted : 3 * accepted]}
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
            count = len(self._pools["fresh"])
            if isinstance(recipe.source, Dataset):
                self._write(out, _shuffled(recipe.source)[:count], recipe)
            elif recipe.source in self._pools:
                self._write(out, self._pools[recipe.source], recipe)
            else:
                fresh = self.synthetic.with_samples(self._pools["fresh"])
                api.augment(recipe.source, self.real, fresh, self.params, count=count, out=out)
        return api.load_dataset(out)  # by the defaults, since the user's format and class names are applied already

    def _write(self, out: Path, images: list[Sample], recipe: Recipe) -> None:
        images = images[: round(len(images) * recipe.share)] * recipe.copies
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
