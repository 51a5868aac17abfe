"""The releases that every family gets. The list was fixed before any result was seen: add to it, never prune it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from benchmarks.releases import faults
from gapguard import api
from gapguard.data.dataset import Dataset, Sample
from gapguard.data.write import YoloWriter
from gapguard.errors import UsageError
from gapguard.files import new_folder
from gapguard.gate.release import Release
from gapguard.params import Method, Params

BASELINE = "baseline"
MOST_ACCEPTED = 90  # a third of the VW images; twice as many make an addition

_FEWEST_IMAGES = 36


@dataclass(frozen=True)
class Recipe:
    """By default, a clean addition of VW images that the baseline lacks."""

    source: Literal["fresh", "accepted"] | Method | Path = "fresh"
    fault: faults.Fault | None = None
    faulty_share: float = 1.0
    share: float = 1.0  # of the source's images
    copies: int = 1
    replaces: bool = False
    stock: bool = False  # whether the stock trainer gives a second truth


RECIPES = {
    "more of the same": Recipe(stock=True),
    "rw-on-vw": Recipe("rw-on-vw"),
    "vw-on-rw": Recipe("vw-on-rw", stock=True),
    "dark": Recipe(fault=faults.dark, stock=True),
    "blurred": Recipe(fault=faults.blurred),
    "a quarter grainy": Recipe(fault=faults.grainy, faulty_share=0.25),
    "duplicated": Recipe(share=1 / 30, copies=30),
    "objects unrendered": Recipe(fault=faults.unrendered, stock=True),
    "a quarter upside down": Recipe(fault=faults.upside_down, faulty_share=0.25),
    "boxes shifted": Recipe(fault=faults.shifted, stock=True),
    "boxes loose": Recipe(fault=faults.loose, stock=True),
    "boxes missing": Recipe(fault=faults.unlabelled, stock=True),
    "a quarter shifted": Recipe(fault=faults.shifted, faulty_share=0.25),
    "tiny and shifted": Recipe(fault=faults.shifted, share=1 / 18),
    "replaced by others": Recipe(share=0.5, replaces=True),
    "replaced by half": Recipe("accepted", share=0.5, replaces=True),
    "replaced, blurred": Recipe("accepted", faults.blurred, replaces=True),
    "replaced, boxes shifted": Recipe("accepted", faults.shifted, replaces=True, stock=True),
}


class Family:
    """An RW and a VW dataset, and the releases made from them. Each of `others` is one more addition, as it is."""

    def __init__(self, real: Path, synthetic: Path, others: list[Path], folder: Path, params: Params) -> None:
        self.params, self._folder = params, folder
        self.real = api.load_dataset(real, params, real=True)
        self.synthetic = api.load_dataset(synthetic, params)
        self.recipes = RECIPES | {f"other: {other.name}": Recipe(other) for other in others}
        images = _shuffled(self.synthetic)
        if len(images) < _FEWEST_IMAGES:
            raise UsageError(f"{synthetic} has {len(images)} training images. Give at least {_FEWEST_IMAGES}.")
        accepted = min(MOST_ACCEPTED, len(images) // 3)
        self._pools = {"accepted": images[:accepted], "fresh": images[accepted : 3 * accepted]}
        self._accepted = self._dataset(BASELINE, Recipe("accepted"))

    def release(self, name: str) -> Release:
        if name == BASELINE:
            return Release([self._accepted], [self._accepted])
        dataset = self._dataset(name, self.recipes[name])
        return Release([self._accepted], [dataset] if self.recipes[name].replaces else [self._accepted, dataset])

    def _dataset(self, name: str, recipe: Recipe) -> Dataset:
        out = self._folder / "-".join(name.replace(",", "").replace(":", "").split())
        if not out.exists():
            count = len(self._pools["fresh"])
            if isinstance(recipe.source, Path):
                self._write(out, _shuffled(api.load_dataset(recipe.source, self.params))[:count], recipe)
            elif recipe.source in self._pools:
                self._write(out, self._pools[recipe.source], recipe)
            else:
                fresh = self.synthetic.with_samples(self._pools["fresh"])
                api.augment(recipe.source, self.real, fresh, self.params, count=count, out=out)
        return api.load_dataset(out, self.params)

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
