"""The three published families, as folders: RW, VW, and two other VW sets."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import cars
from benchmarks.releases.catalogue import MOST_ACCEPTED
from gapguard.demo.datasets import VARIED, renders, write_real, write_scenes
from gapguard.demo.scenes import Scene, real_scene, scenes
from gapguard.params import DemoParams

PUBLISHED = ("cars", "ships", "demo")


def folders_of(family: str, scratch: Path) -> tuple[Path, Path, list[Path]]:
    if family == "cars":
        towns = cars() / "synthetic"
        return cars() / "real", towns / "town3", [towns / "town2", towns / "town5"]

    def rendered(name: str, drawn: Iterable[Scene]) -> Path:
        if not (scratch / name).exists():
            write_scenes(scratch / name, name, drawn)
        return scratch / name

    plain = rendered("plain", renders(DemoParams(), seed=0, stream=3, count=3 * MOST_ACCEPTED))
    others = [
        rendered("varied", renders(VARIED, seed=0, stream=4, count=2 * MOST_ACCEPTED)),
        rendered("lifelike", scenes(real_scene, 2 * MOST_ACCEPTED, 0, 5)),
    ]
    if family == "ships":
        return cars().with_name("ships") / "real", plain, others
    if not (scratch / "harbour").exists():
        write_real(scratch / "harbour", seed=0)
    return scratch / "harbour", plain, others
