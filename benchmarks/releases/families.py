"""The published families, as folders: real data, the renders that releases are made from, and other renders."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import cars
from gapguard.data.dataset import SPLITS
from gapguard.data.write import YoloWriter
from gapguard.demo.datasets import VARIED, renders, write_scenes
from gapguard.demo.scenes import Scene, real_scene, scenes, synthetic_scene
from gapguard.files import new_folder
from gapguard.params import DemoParams

DEVELOPMENT, UNSEEN = ("cars", "ships", "demo", "duckietown"), ("roadsigns", "lego")
GROUPED = "data.group_by='^(.+?)__'"
NAMED_BY_GROUP = ("duckietown", *UNSEEN)  # their real data files are named GROUP__frame

_PUBLIC = {
    "cars": ("town3", "town2", "town5"),
    "duckietown": ("ysli-new", "ysli-old", "alvaro", "ebner"),
    "roadsigns": ("linkou", "linkou-zoom", "hafner-zoom"),
    "lego": ("random", "plain", "blender", "pasted"),
}
_SHIP_CLASSES = {"container": "cargo", "tanker": "cargo", "ferry": "other", "tug": "other", "sailboat": "other"}


def folders_of(family: str, scratch: Path) -> list[Path]:
    root = cars().with_name(family) if family != "demo" else scratch
    if family in _PUBLIC:
        return [root / "real", *(root / "synthetic" / name for name in _PUBLIC[family])]
    if family == "demo":
        return demo_folders(scratch)
    drawn = {
        "plain": renders(DemoParams(), seed=0, stream=3, count=270),
        "varied": renders(VARIED, seed=0, stream=4, count=180),
        "lifelike": scenes(real_scene, 180, 0, 5),
    }
    for name, each in drawn.items():
        if not (scratch / name).exists():
            write_scenes(scratch / name, name, each)
    return [root / "real", *(scratch / name for name in drawn)]


def demo_folders(scratch: Path, times: int = 1) -> list[Path]:
    """With two classes, which cars and ships lack, and so many `times` the synthetic images."""
    splits, classes = ["train"] * 45 + ["val"] * 120 + ["test"] * 150, ("cargo", "other")
    lifelike, rendered = partial(real_scene, names=_SHIP_CLASSES), partial(synthetic_scene, names=_SHIP_CLASSES)
    return [
        written(scratch / "two-harbours", scenes(lifelike, len(splits), 1, 0), classes, splits),
        written(scratch / "two-varied", scenes(partial(rendered, controls=VARIED), 300 * times, 1, 1), classes),
        written(scratch / "two-plain", scenes(partial(rendered, controls=DemoParams()), 300 * times, 1, 2), classes),
        written(scratch / "two-lifelike", scenes(lifelike, 180 * times, 1, 3), classes),
    ]


def written(out: Path, drawn: Iterable[Scene], classes: Sequence[str], splits: Sequence[str] = ()) -> Path:
    if not out.exists():
        with new_folder(out) as folder:
            writer = YoloWriter(folder, classes, SPLITS if splits else ())
            for index, scene in enumerate(drawn):
                writer.add(f"{index:04d}", *scene, splits[index] if splits else None)
    return out
