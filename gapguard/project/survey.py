"""What `init` finds in the data: what it holds, a size at which its boxes can be seen, and how long work will take."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gapguard.data.contract import validate_dataset
from gapguard.data.dataset import SPLITS, Dataset, Sample, has_objects, median_side
from gapguard.data.duplicates import group_images
from gapguard.data.findings import Finding, errors
from gapguard.data.scale import MIN_BOX_PX, fitting_scale
from gapguard.features.views import BATCH, usual_canvas
from gapguard.gate.trial_result import SmallBoxes
from gapguard.report.trial_text import describe_doubt
from gapguard.results import NOT_IN_JSON
from gapguard.training.mixture import short_names
from gapguard.training.team import Kind, Team
from gapguard.workspace import Workspace

_MARGIN = 0.2  # of the trial, times the root of the real val split's scenes. Five families range from 0.12 to 0.30

# As measured for docs/benchmarks.md: seconds that never change, and seconds at that speed of the backbone.
_IMAGES_A_SECOND = 110
_READING = 0.003  # seconds for a frame of 1280 × 720
_CHECK, _SHORT_RUN, _LONG_RUN = (10, 90), (60, 120), (360, 1080)


@dataclass(frozen=True)
class Holding:
    format: str
    classes: tuple[str, ...]
    splits: dict[str, int]
    sources: dict[str, int]


@dataclass(frozen=True)
class Survey:
    team: Kind
    real: Holding | None
    synthetic: Holding
    val_scenes: int  # groups of like images
    f1_margin: float | None  # about how exactly a trial will measure a change
    imgsz: int
    window: int | None
    box_px: dict[str, float]  # the median box of real data and of synthetic data, at that size
    blindness: str | None
    errors: list[Finding]  # of the contract, on which the pipeline would stop
    can_study: bool = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Minutes:
    """Rough, for this machine and the default engines."""

    check: int
    short_run: int
    long_run: int


def box_samples(real: Dataset, synthetic: Dataset) -> dict[str, Sequence[Sample]]:
    """Those that the scale is chosen from."""
    return {"real": real.split("train") + real.split("val"), "synthetic": synthetic.split("train")}


def survey(real: Dataset, synthetic: Dataset, workspace: Workspace) -> Survey:
    params, team = workspace.params, Team.of(real, workspace.params.train)
    val = [sample for sample in team.val if sample.objects]
    scenes = len(set(group_images(val, params.data.group_by, params.contract.duplicate_tolerance))) if val else 0
    margin = _MARGIN / math.sqrt(scenes) if scenes > 1 else None
    sets = {name: each for name, each in box_samples(real, synthetic).items() if has_objects(each)}
    box_px = {name: params.model.imgsz * median_side(each) for name, each in sets.items()}
    blindness = None
    if min(box_px.values(), default=MIN_BOX_PX) < MIN_BOX_PX:
        scale = fitting_scale(*sets.values())
        blindness = describe_doubt(SmallBoxes(min(box_px.values()), *scale))
    broken = errors(validate_dataset(synthetic, real, params.contract, workspace.cache).findings)
    holdings, can_study = (_holding(real) if real.samples else None, _holding(synthetic)), bool(team.train and team.val)
    return Survey(
        team.kind,
        *holdings,
        scenes,
        margin,
        params.model.imgsz,
        params.model.window,
        box_px,
        blindness,
        broken,
        can_study,
    )


def _holding(dataset: Dataset) -> Holding:
    sizes = Counter(sample.source for sample in dataset.samples)
    splits: dict[str, int] = {split: len(dataset.split(split)) for split in SPLITS if dataset.split(split)}
    sources = {name: sizes[source] for source, name in sorted(short_names(sizes).items())}
    return Holding(dataset.format, dataset.classes, splits, sources)


def minutes(shapes: Dataset | None, has_real: bool, synthetic_images: int, workspace: Workspace) -> Minutes:
    """From a few passes of the backbone, which most of the work is in proportion to."""
    model, side = workspace.params.model, workspace.params.model.input_side
    frame = usual_canvas(shapes.samples, model.imgsz) if shapes else (side, side * 2 // 3)
    width, height = (min(each, side) for each in frame)
    blank, seconds = np.zeros((BATCH, height, width, 3), np.uint8), []
    for _ in range(3):
        started = time.perf_counter()
        workspace.backbone(blank)[-1].cpu()
        seconds.append((time.perf_counter() - started) / BATCH)
    each, sampled = min(seconds), min(synthetic_images, 2 * (model.sample or synthetic_images))
    # Each real frame that is scored by tiles costs a pass over all of it, and as much again for the heads.
    tiles = (
        2 * len(shapes.samples) * math.prod(frame) / (width * height) if shapes and workspace.cutter and has_real else 0
    )
    estimates = (
        fixed + _READING * synthetic_images + each * (scaled * _IMAGES_A_SECOND + passes * sampled + tiles)
        for passes, (fixed, scaled) in zip((1, 6, 8), (_CHECK, _SHORT_RUN, _LONG_RUN), strict=True)
    )
    return Minutes(*(max(round(total / 60), 1) for total in estimates))
