"""What the DVC stage scripts call. The work lives here, so that upgrading gapguard upgrades every project."""

import sys
from collections.abc import Callable

from gapguard.params import PARAMS_FILE, load_params
from gapguard.pipeline.augmentation import augment, report, study, vae
from gapguard.pipeline.core import advise, demo, measure, recipe, train, validate
from gapguard.pipeline.tracking import track
from gapguard.process import take_over
from gapguard.report.failure import ending_cleanly

__all__ = [
    "advise",
    "augment",
    "demo",
    "measure",
    "recipe",
    "report",
    "run",
    "study",
    "track",
    "train",
    "vae",
    "validate",
]


def run(stage: Callable[..., None]) -> None:
    """Call a stage with params.yaml and the script's arguments, and end as the commands do."""
    take_over()
    with ending_cleanly():
        stage(load_params(PARAMS_FILE), *sys.argv[1:])
