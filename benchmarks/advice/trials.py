"""What the advice benchmark asks, for a team that trains on synthetic data alone. Each question gives one record."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness import params
from benchmarks.releases.families import GROUPED, NAMED_BY_GROUP, folders_of, written
from benchmarks.releases.truth import fine_tuning
from gapguard import api
from gapguard.cache import cache_home
from gapguard.demo.scenery import HEIGHT, WIDTH, plain_seascape
from gapguard.demo.scenes import CLASS, Setup, real_scene, scenes
from gapguard.params import Params, TrainParams
from gapguard.report.advice_result import Advice
from gapguard.report.advice_text import worth_making
from gapguard.results import digest, plain
from gapguard.scoring.matching import score
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

SETTINGS = ("model.imgsz=160", "model.precision=fp32", "train.engine=light", "train.real_share=0")

# By name: the factor that is wrong, and the renderer.
WRONG = {
    "tiny": ("size", Setup(scale=(0.04, 0.16))),
    "small": ("size", Setup(scale=(0.06, 0.25))),
    "large": ("size", Setup(scale=(0.45, 0.95))),
    "dark": ("exposure", Setup(light=(0.12, 0.2))),
    "dim": ("exposure", Setup(light=(0.25, 0.4))),
    "bright": ("exposure", Setup(light=(1.6, 2.2))),
    "soft": ("sharpness", Setup(blur=(1.8, 2.4))),
    "blurred": ("sharpness", Setup(blur=(2.6, 3.4))),
    "out of focus": ("sharpness", Setup(blur=(4.0, 5.0))),
    "open sea": ("backgrounds", Setup(backdrop=partial(plain_seascape, sea_state=0.2))),
    "one harbour": ("backgrounds", Setup(seascapes=1)),
    "no scenery": ("backgrounds", Setup(backdrop=lambda random, horizon: np.full((HEIGHT, WIDTH, 3), 0.5))),
    "tankers": ("objects", Setup(ship_types=["tanker"])),
    "sailboats": ("objects", Setup(ship_types=["sailboat"])),
    "cargo ships": ("objects", Setup(ship_types=["container", "tanker"])),
}
SOURCES = {
    "cars": ("town3", "town2"),
    "ships": ("plain", "varied"),
    "duckietown": ("ysli-new", "alvaro"),
    "roadsigns": ("linkou", "hafner-zoom"),
    "lego": ("plain", "random"),
}

_RENDERS, _SPLITS = 240, ["train"] * 45 + ["val"] * 120 + ["test"] * 200
_SEEDS, _SEEDS_APART = 3, 1000  # from those of the search
_STOCK_SEEDS, _STOCK_STEPS = 1, 400
_SHARPEST = 0.3

Record = dict[str, Any]


def scratch() -> Path:
    return cache_home() / "advice"


def _on_test(real: Path, synthetic: Path, own: Params, train: TrainParams | None = None, seeds: int = _SEEDS) -> Record:
    """Of whole trainings on all the images."""
    workspace = Workspace(own)
    photographs, renders = workspace.load_readable(real, synthetic)
    experiment = Experiment(workspace, photographs, train or own.train, as_deployed=True)
    recipe = Mixture(0.0).recipe(synthetic.name, (), renders.samples)
    [[found]] = experiment.matches([recipe], range(_SEEDS_APART, _SEEDS_APART + seeds), photographs.split("test"))
    return {name: round(fmean(getattr(score(each), name) for each in found), 4) for name in ("f1", "map50")}


def _harbours(seed: int) -> Path:
    return written(scratch() / f"real-{seed}", scenes(real_scene, len(_SPLITS), seed, 0), [CLASS], _SPLITS)


def _rendered(name: str, setup: Setup, seed: int, stream: int) -> Path:
    drawn = scenes(partial(real_scene, setup=setup), _RENDERS, seed, stream)
    return written(scratch() / f"{name}-{seed}-{stream}", drawn, [CLASS])


def _following(advice: Advice, setup: Setup) -> Setup:
    """By its numbers. Advice to add surroundings or models has none, and brings back those that were taken out."""
    wanted, found = np.array(advice.real_range, float), np.array(advice.synthetic_range, float)
    match advice.factor:
        case "size":
            return setup._replace(scale=tuple(np.minimum(setup.scale * wanted / found, 0.95).tolist()))
        case "exposure":
            return setup._replace(light=tuple((setup.light * wanted / found).tolist()))
        case "sharpness":
            left = np.square(setup.blur) + wanted**2 - found**2
            return setup._replace(blur=tuple(np.sqrt(left.clip(_SHARPEST**2)).tolist()))
        case "backgrounds":
            return setup._replace(seascapes=None, backdrop=None)
        case "objects":
            return setup._replace(ship_types=Setup().ship_types)
    return setup


def _summary(result: api.AdviceResult) -> Record:
    changes = [[each.factor, round(each.delta, 4), each.outcome] for each in result.changes]
    return {"changes": changes, "advised": [each.factor for each in worth_making(result)], "gain": plain(result.gain)}


def wrong(name: str, seed: int, settings: Sequence[str]) -> Record:
    own, real, setup = params(*settings), _harbours(seed), WRONG[name][1]
    result = api.advise(real, renders := _rendered(name, setup, seed, 1), own)
    first = next(iter(worth_making(result)), None)
    mended = _following(first, setup) if first else setup
    again = renders
    if mended != setup:
        again = _rendered("right" if mended == Setup() else digest(name, mended[:5]), mended, seed, 2)
    sets = {"right": _rendered("right", Setup(), seed, 1), "wrong": renders, "again": again}
    scores = {role: _on_test(real, folder, own) for role, folder in sets.items()}
    return _summary(result) | scores | {"predicted": first.delta if first else 0.0}


def right(seed: int, settings: Sequence[str]) -> Record:
    return _summary(api.advise(_harbours(seed), _rendered("right", Setup(), seed, 1), params(*settings)))


def _exported(family: str, source: str, settings: Sequence[str], stock: bool) -> Record:
    own = params(*settings, *[GROUPED] * (family in NAMED_BY_GROUP))
    real, *sources = folders_of(family, scratch())
    [renders] = (each for each in sources if each.name == source)
    with tempfile.TemporaryDirectory(dir=cache_home()) as folder:
        result = api.advise(real, renders, own, export=(out := Path(folder, "export")))
        sets = {"before": renders, "after": out if result.gain.advised else renders}
        if not stock:
            return _summary(result) | {role: _on_test(real, each, own) for role, each in sets.items()}
        with fine_tuning(own.train.model_copy(update={"steps": _STOCK_STEPS})) as train:
            return _summary(result) | {
                role: _on_test(real, each, own, train, _STOCK_SEEDS) for role, each in sets.items()
            }


def public(family: str, source: str, settings: Sequence[str]) -> Record:
    return _exported(family, source, settings, stock=False)


def stock(family: str, source: str, settings: Sequence[str]) -> Record:
    return _exported(family, source, settings, stock=True)
