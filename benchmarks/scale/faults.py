"""Copies of a set of frames with one fault, in all of them or in a few. They share its image files."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from gapguard.files import new_folder

# From the centres and sizes as they should be, to the faulty ones.
FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "shifted": lambda xywh: xywh + xywh[:, [2, 3, 2, 3]] * (0.4, 0.2, 0, 0),
    "loose": lambda xywh: xywh * (1, 1, 1.5, 1.5),
    "y_flipped": lambda xywh: xywh * (1, -1, 1, 1) + (0, 1, 0, 0),
}


def faulty_rows(count: int, share: float, in_a_stretch: bool, seed: int) -> set[int]:
    random, faulty = np.random.default_rng(seed), round(share * count)
    if in_a_stretch:
        return set(range(start := random.integers(count - faulty + 1), start + faulty))
    return set(random.choice(count, faulty, replace=False).tolist())


def write_faulty(out: Path, sound: Path, kind: str, rows: Collection[int]) -> Path:
    with new_folder(out) as folder:
        os.link(sound / "data.yaml", folder / "data.yaml")
        (folder / "images").symlink_to((sound / "images").resolve())
        (folder / "labels").mkdir()
        for row, labels in enumerate(sorted((sound / "labels").iterdir())):
            if row in rows and labels.stat().st_size:
                values = np.loadtxt(labels, ndmin=2)
                values[:, 1:] = FAULTS[kind](values[:, 1:])
                np.savetxt(folder / "labels" / labels.name, values, "%d" + " %.6f" * 4)
            else:
                os.link(labels, folder / "labels" / labels.name)
    return out
