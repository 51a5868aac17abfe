"""Where changes to the renders are tried: the gate's trial, on a sample of them that is edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapguard.augment.edited import EditedRenders
from gapguard.cache import Cache
from gapguard.data.dataset import Sample
from gapguard.data.load import load_folder
from gapguard.gate.arena import Arena
from gapguard.params import DataParams
from gapguard.results import digest
from gapguard.scoring.comparison import SOFTNESS
from gapguard.scoring.matching import CONFIDENCE, Matches, f1_of, score
from gapguard.training.recipe import Recipe

Changes = tuple[str, ...]
AS_RENDERED: Changes = ()
SEEDS_A_PORTION = 2  # which frames are seen moves F1 as much as the seed does, but other frames cost more


class Trained(NamedTuple):
    """One seed's detections on the photographs."""

    counts: np.ndarray  # smoothed
    f1: float
    map50: float
    missed: np.ndarray  # for each object

    @classmethod
    def of(cls, matches: Matches) -> "Trained":
        counts = matches.counts(SOFTNESS)
        return cls(counts, float(f1_of(counts.sum(axis=(0, 1)))), score(matches).map50, matches.found_at < CONFIDENCE)

    @property
    def merit(self) -> float:
        """F1 at one confidence also rises when a detector is only bolder, and mAP50 does not."""
        return (self.f1 + self.map50) / 2


@dataclass
class Bench:
    """The same seed gives the same bytes, so sets that are made again find their trainings in the cache."""

    arena: Arena
    real_share: float
    renders: EditedRenders
    portions: Sequence[Sequence[Sample]]  # of the frames, one for every two seeds
    side: int
    scratch: Path
    cache: Cache
    first_seed: int = 0
    trained: dict[Changes, list[Trained]] = field(default_factory=dict, init=False)
    _sets: dict[Path, list[Sample]] = field(default_factory=dict, init=False)

    def merits(self, sets: Sequence[Changes], seeds: int) -> list[list[float]]:
        """Trains each set until it has so many seeds."""
        for start in range(0, seeds, SEEDS_A_PORTION):
            end = min(start + SEEDS_A_PORTION, seeds)
            if new := [each for each in sets if len(self.trained.setdefault(each, [])) < end]:
                had = min(len(self.trained[each]) for each in new)
                recipes = [self._recipe(each, (self.first_seed + start) // SEEDS_A_PORTION) for each in new]
                for each, found in zip(new, self.arena.matches(recipes, end - had, self.first_seed + had), strict=True):
                    self.trained[each][had:] = map(Trained.of, found)
        return [[each.merit for each in self.trained[changes]] for changes in sets]

    def _recipe(self, changes: Changes, portion: int) -> Recipe:
        """Every set draws its version of a frame at the same steps and in the same views, which pairs them closely."""
        folder = self.scratch / digest(changes, portion)
        if folder not in self._sets:
            frames = self.renders.write(self.portions[portion], changes, folder, portion, self.side)
            self._sets[folder] = [
                replace(each, twin=frames[each.path.stem].md5) if each.path.stem in frames else each
                for each in load_folder(folder, DataParams(), self.cache).samples
            ]
        title = f"the renders with {', '.join(changes)}" if changes else "the renders as they are"
        return self.arena.recipe(title, self._sets[folder], self.real_share)

    def paired(self, changes: Changes, name: str) -> np.ndarray:
        """That score as rendered and with the changes, for each seed that those have."""
        after = self.trained[changes]
        return np.array(
            [[getattr(each, name) for each in side[: len(after)]] for side in (self.trained[AS_RENDERED], after)]
        )

    def gain(self, changes: Changes) -> float:
        return float(np.diff(self.paired(changes, "merit"), axis=0).mean())
