"""The questions that the recipe benchmark asks. Each gives one record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness import params
from benchmarks.releases.families import GROUPED, UNSEEN, folders_of, written
from gapguard import api
from gapguard.cache import cache_home
from gapguard.data.dataset import Dataset, Sample, in_content_order, training_samples
from gapguard.demo.datasets import VARIED
from gapguard.demo.scenes import CLASS, Scene, real_scene, synthetic_scene
from gapguard.demo.ships import KINDS
from gapguard.params import Params
from gapguard.scoring.matching import score
from gapguard.search.halving import Contest, candidates, screen
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

FAMILIES = ("cars", "ships", "duckietown", "roadsigns")
SETTINGS = ("model.imgsz=128", "model.precision=fp32", "train.engine=light")

_RENDERS, _MORE_RENDERS = 180, 90

Record = dict[str, Any]


def _scratch() -> Path:
    return cache_home() / "recipes"


def _family(name: str, settings: Sequence[str]) -> tuple[Params, Dataset, list[Dataset]]:
    own = params(*settings, *[GROUPED] * (name in UNSEEN))
    real, *synthetic = Workspace(own).load_readable(*folders_of(name, _scratch()))
    return own, real, synthetic


def _fewer(real: Dataset, images: int | None) -> tuple[Dataset, list[Sample]]:
    """Real data with that many training images, and the rest of them."""
    rest = in_content_order(real.split("train"))[images:] if images else []
    return real.with_samples(sample for sample in real.samples if sample not in rest), rest


def _test_f1(real: Dataset, added: Sequence[Sample], mixture: Mixture, own: Params) -> float:
    """With the engine and the seeds that confirm a recipe."""
    experiment, recipe = (
        Experiment(Workspace(own), real, as_deployed=True),
        mixture.recipe("a peer", real.split("train"), added),
    )
    [[found]] = experiment.matches([recipe], range(own.recipe.seeds), real.split("test"))
    return fmean(score(each).f1 for each in found)


def mix(family: str, images: int | None, settings: Sequence[str]) -> Record:
    own, real, synthetic = _family(family, settings)
    real, _ = _fewer(real, images)
    result = api.recipe(real, synthetic, own)
    return {
        "real_images": len(real.split("train")),
        "real_only": result.real_only.test_f1,
        "pooled": _test_f1(real, training_samples(synthetic), Mixture(), own),
        "best": result.best,
        "sources": [each.name for each in result.sources],
        "worth": [result.worth.real_images, result.worth.interval],
    }


def default(family: str, images: int | None, settings: Sequence[str]) -> Record:
    own, real, synthetic = _family(family, settings)
    real, mixture = _fewer(real, images)[0], Mixture.of(own.train)
    return {
        "real_images": len(real.split("train")),
        "real_only": _test_f1(real, [], mixture, own),
        "default": _test_f1(real, training_samples(synthetic), mixture, own),
    }


def scrambled(family: str, images: int | None, settings: Sequence[str]) -> Record:
    """Each image of the first source gets another's boxes. What screening drops, no candidate can bring back."""
    own, real, [first, *others] = _family(family, settings)
    order = np.random.default_rng(0).permutation(len(first))
    broken = [replace(each, boxes=first.samples[row].boxes) for each, row in zip(first.samples, order, strict=True)]
    sources = {first.name: broken, **{each.name: each.samples for each in others}}
    screened = screen(Contest(Team.of(_fewer(real, images)[0], own.train), sources, Workspace(own)))
    return {
        "weighted": any(each.weight_of(first.name) for each in candidates(screened, with_phases=True)),
        "sound": len(others),
        "sound_dropped": len(set(screened.unlearnable) - {first.name}),
    }


def held_back(family: str, images: int | None, settings: Sequence[str]) -> Record:
    """The rest of the real train split as the one source. Without a number of `images`, half of it."""
    own, real, _ = _family(family, settings)
    real, rest = _fewer(real, images or len(real.split("train")) // 2)
    worth = api.recipe(real, real.with_samples(replace(each, source="held-back") for each in rest), own).worth
    return {
        "real_images": len(real.split("train")),
        "held_back": len(rest),
        "worth": [worth.real_images, worth.interval],
    }


def _harbours(draw: Callable[..., Scene], *seed: int) -> Any:
    """Without end, with each ship's type as its class."""
    return (draw(np.random.default_rng([*seed, index]), names={kind: kind for kind in KINDS}) for index in count())


def left_out(kind: str, seed: int, settings: Sequence[str]) -> Record:
    """The demo, with no render of such a ship and one real training image. gapguard sees only the class 'ship'."""
    own, folder = params(*settings), _scratch() / f"{kind}-{seed}"

    def has_it(scene: Scene) -> bool:
        return any(box.label == kind for box in scene[1])

    def load(name: str, scenes: Sequence[Scene], splits: Sequence[str] = ()) -> Dataset:
        ships = ((pixels, [box._replace(label=CLASS) for box in boxes]) for pixels, boxes in scenes)
        return api.load_dataset(written(folder / name, ships, [CLASS], splits), own)

    def renders(name: str, kinds: Sequence[str], number: int, stream: int) -> Dataset:
        draw = partial(synthetic_scene, controls=VARIED.model_copy(update={"ship_types": tuple(kinds)}))
        return load(name, list(islice(_harbours(draw, seed, stream), number)))

    train = [next(filter(has_it, _harbours(real_scene, seed, 0)))]
    train += islice((each for each in _harbours(real_scene, seed, 0) if not has_it(each)), 44)
    scenes = [*train, *islice(_harbours(real_scene, seed, 1), 270)]
    real = load("real", scenes, ["train"] * 45 + ["val"] * 120 + ["test"] * 150)
    others = [each for each in KINDS if each != kind]
    synthetic = renders("renders", others, _RENDERS, 2)
    result = api.recipe(real, synthetic, own)

    def type_of(sample: Sample, box: api.Box) -> str:
        return scenes[int(Path(sample.name).stem)][1][sample.boxes.index(box)].label

    mixture = (result.challenger or result.best).recipe
    additions = {
        "wanted": renders("wanted", [kind], _MORE_RENDERS, 3),
        "other": renders("other", others, _MORE_RENDERS, 3),
    }
    return {
        "listed": [
            {"by": each.by, "share": fmean(type_of(*member) == kind for member in each.members)}
            for each in result.render_next
        ],
        "before": (result.challenger or result.best).test_f1,
        **{name: _test_f1(real, synthetic.samples + each.samples, mixture, own) for name, each in additions.items()},
    }
