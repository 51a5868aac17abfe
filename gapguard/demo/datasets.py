"""The demo's datasets, in the paper's proportions: 45 real and 180 synthetic training images."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from gapguard.data.dataset import SPLITS, Box
from gapguard.data.write import YoloWriter
from gapguard.demo.scenes import CLASS, Scene, real_scene, scenes, synthetic_scene
from gapguard.files import new_folder
from gapguard.params import DemoParams

_REAL_COUNTS = (45, 120, 150)
_SYNTHETIC_COUNT = 180

VARIED = DemoParams(
    ship_types=("container", "tanker", "ferry", "tug", "sailboat"),
    scale=(0.12, 0.5),
    light=(0.45, 1.0),
    sea_state=(0.2, 1.0),
)


def write_demo(out: Path) -> None:
    params = DemoParams()
    with new_folder(out) as folder:
        write_real(folder / "real", params.seed)
        write_synthetic(folder / "synthetic" / "plain", params)
        write_releases(folder / "releases", params.seed)


def write_real(out: Path, seed: int) -> None:
    with new_folder(out) as folder:
        writer = YoloWriter(folder, [CLASS], SPLITS)
        for stream, (split, count) in enumerate(zip(SPLITS, _REAL_COUNTS, strict=True)):
            for index, scene in enumerate(scenes(real_scene, count, seed, stream)):
                writer.add(f"harbour_{split}_{index:03d}", *scene, split)


def write_synthetic(out: Path, params: DemoParams) -> None:
    write_scenes(out, "render", renders(params, params.seed, stream=3))


def write_releases(out: Path, seed: int) -> None:
    """`helpful` adds the missing ships and weather. `harmful` looks just like real data, but its exporter is broken."""
    write_scenes(out / "helpful", "varied", renders(VARIED, seed, stream=4))
    lifelike = scenes(real_scene, _SYNTHETIC_COUNT, seed, 5)
    shifted = ((pixels, list(map(_corner_as_centre, boxes))) for pixels, boxes in lifelike)
    write_scenes(out / "harmful", "lifelike", shifted)


def renders(controls: DemoParams, seed: int, stream: int, count: int = _SYNTHETIC_COUNT) -> Iterable[Scene]:
    return scenes(partial(synthetic_scene, controls=controls), count, seed, stream)


def _corner_as_centre(box: Box) -> Box:
    left, top, right, bottom = box.xyxyn
    half_width, half_height = (right - left) / 2, (bottom - top) / 2
    shifted = max(left - half_width, 0), max(top - half_height, 0), left + half_width, top + half_height
    return box._replace(xyxyn=shifted)


def write_scenes(out: Path, prefix: str, drawn: Iterable[Scene]) -> None:
    with new_folder(out) as folder:
        writer = YoloWriter(folder, [CLASS])
        for index, scene in enumerate(drawn):
            writer.add(f"{prefix}_{index:03d}", *scene)
