"""`advise`: find how renders differ from photographs, try each difference, and confirm the best combination."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from gapguard.augment.edited import ADDITIONS, EditedRenders
from gapguard.augment.edits import Editor
from gapguard.data.dataset import Dataset, Sample, has_objects, in_content_order, training_samples
from gapguard.data.duplicates import group_images
from gapguard.data.sampling import drawn
from gapguard.errors import UsageError
from gapguard.gap.factors import Difference, Ruler, Survey, clearest
from gapguard.gap.result import GIVEN_BY_TRAINERS
from gapguard.gate.arena import Arena
from gapguard.scoring.comparison import Change, compare
from gapguard.search.bench import AS_RENDERED, SEEDS_A_PORTION, Bench, Changes
from gapguard.search.best_recipe import require_fair_sources
from gapguard.search.halving import halve
from gapguard.search.ranking import shared_intervals
from gapguard.search.recipe_result import Shortfall
from gapguard.search.render_next import render_next
from gapguard.training.mixture import Mixture
from gapguard.training.team import Team
from gapguard.workspace import Workspace

_FRAMES, _FRAMES_WITH_WINDOWS = 100, 40
_LENGTH = 2 / 3  # of the gate's trial
_MOST_FITTED, _MOST_SCORED, _MOST_SCORED_BY_TILES = 100, 200, 40
_FITTED_EVERY = 3  # without two splits, one scene in so many is fitted to
_SEEDS, _COMBINATION_SEEDS = 4, 2
# From one round to the next: at least, and at most. Scoring by tiles makes each seed dearer.
_GOING_ON, _GOING_ON_WITH_WINDOWS = (3, 6), (2, 4)
_HELPFUL = 0.015
# Together, these gain most on cars, ships and duckietown, whatever each does alone. Backgrounds cost duckietown some.
_USUAL = ("size", "exposure", "colour", "sharpness", "noise", "backgrounds")
_WITH_REAL_OBJECTS = ("objects", *(method for method in ADDITIONS if method != "noise-on-vw"))
_WITH_PHOTOGRAPHS = ("backgrounds", "objects", *ADDITIONS)


@dataclass(frozen=True)
class Effect:
    """Of some changes, against the renders as they are."""

    changes: Changes
    f1: tuple[float, float]  # before and after
    map50: tuple[float, float]
    interval: tuple[float, float]
    seeds: int

    @property
    def delta(self) -> float:
        return self.f1[1] - self.f1[0]

    @property
    def is_sure(self) -> bool:
        return self.interval[0] > 0 and self.map50[1] > self.map50[0] and self.changes != GIVEN_BY_TRAINERS


@dataclass(frozen=True)
class Findings:
    differences: list[Difference]  # the clearest of each factor
    effects: list[Effect]  # of each change alone, the best first
    combined: Effect
    untried: list[str]  # methods that would train on what the recipe keeps out
    unexportable: list[str]
    render_next: list[Shortfall]
    real_share: float
    scored: int
    side: int  # the longer one, at which the pixels' numbers were measured
    renders: EditedRenders

    @property
    def exported(self) -> Changes:
        return self.combined.changes if self.combined.is_sure else AS_RENDERED


def weighted_frames(synthetic: Sequence[Dataset], workspace: Workspace) -> list[Sample]:
    mixture = Mixture.of(workspace.params.train)
    frames = [each for each in training_samples(synthetic) if mixture.weight_of(each.source)]
    if not has_objects(frames):
        raise UsageError(
            "Advice needs labelled synthetic training images with a weight. Name a folder of some with --synthetic."
        )
    return in_content_order(frames)


def find_advice(real: Dataset, synthetic: Sequence[Dataset], scratch: Path, workspace: Workspace) -> Findings:
    params, frames = workspace.params, weighted_frames(synthetic, workspace)
    team, fitted = _fitted_and_scored(real, workspace)
    require_fair_sources(real, synthetic, workspace)
    portions = _portions(frames, _FRAMES_WITH_WINDOWS if workspace.cutter else _FRAMES)
    ruler = Ruler.of(frames, params.model.imgsz)
    editor = Editor(*(Survey(each, ruler, workspace.backbone) for each in (fitted, portions[0])))
    differences = clearest(
        [*editor.renders.differences(editor.photographs), *editor.renders.likeness(editor.photographs)]
    )

    untried = [each for each in ADDITIONS if each in _WITH_REAL_OBJECTS and not team.train]
    candidates = [each.factor for each in differences if each.clearness > 1] + [
        m for m in ADDITIONS if m not in untried
    ]
    # What scores a later check must stay out of the export.
    kept_out = _WITH_PHOTOGRAPHS if fitted[0].split == "val" else () if team.train else _WITH_REAL_OBJECTS
    arena = Arena(team, (), workspace, params.gate.engine or "light", _LENGTH)
    renders = EditedRenders(editor, real, workspace)
    share = arena.own.share_of_real(team.train, frames)

    search = Bench(arena, share, renders, portions, ruler.seen, scratch, workspace.cache)
    fresh = replace(search, first_seed=_SEEDS)
    search.merits([AS_RENDERED], _SEEDS)
    going_on = _GOING_ON_WITH_WINDOWS if workspace.cutter else _GOING_ON
    ranked = [each for each, _ in halve([(each,) for each in candidates], search.merits, going_on)]
    best = _best_combination(search, [each for each in ranked if each[0] not in (*kept_out, *GIVEN_BY_TRAINERS)])
    fresh.merits(list({AS_RENDERED: None, best: None}), _SEEDS)

    noise, groups = _seed_noise(search, fresh), arena.groups
    effects = _effects(search, ranked, noise, groups, len(ranked))
    [combined] = _effects(fresh, [best], noise, groups, len(search.trained) - 1)
    missed = np.mean([each.missed for each in search.trained[AS_RENDERED]], axis=0)
    return Findings(
        differences,
        sorted(effects, key=lambda each: (not each.is_sure, -each.delta)),
        combined,
        untried,
        [each for each in candidates if each in kept_out],
        render_next(team, missed, editor.renders.samples, workspace.backbone),
        share,
        len(team.val),
        ruler.seen,
        renders,
    )


def _portions(frames: Sequence[Sample], size: int) -> list[list[Sample]]:
    """For the search's seeds, and then the fresh ones. Each has other frames, as long as there are any."""
    count, size = 2 * _SEEDS // SEEDS_A_PORTION, min(size, len(frames))
    order = cycle(drawn(frames, count * size))
    return [list(islice(order, size)) for _ in range(count)]


def _fitted_and_scored(real: Dataset, workspace: Workspace) -> tuple[Team, list[Sample]]:
    """The team, whose val scores; and the other photographs, which the edits are fitted to."""
    params, (fitted, scored) = workspace.params, (real.labelled("train"), real.labelled("val"))
    team = Team.of(real, params.train)
    if not team.train and not (fitted and scored):
        images = fitted or scored
        is_fitted = group_images(images, params.data.group_by, params.contract.duplicate_tolerance) % _FITTED_EVERY == 0
        fitted, scored = (tuple(images[row] for row in np.flatnonzero(each)) for each in (is_fitted, ~is_fitted))
    if not has_objects(fitted) or not has_objects(scored):
        raise UsageError(
            f"Advice needs labelled photographs of several scenes in a val split of {real.name}, since it never uses "
            "test. About 100 will do."
        )
    most = _MOST_SCORED_BY_TILES if workspace.cutter else _MOST_SCORED
    return replace(team, val=tuple(drawn(scored, most))), drawn([each for each in fitted if each.objects], _MOST_FITTED)


def _best_combination(bench: Bench, singles: Sequence[Changes]) -> Changes:
    """Where renders are poor in several ways, a change may help only beside others: size, say, with backgrounds."""
    gains = {each[0]: bench.gain(each) for each in singles}
    further_methods = [name for name in gains if name in ADDITIONS][1:]
    helpful = [name for name in gains if gains[name] > _HELPFUL and name not in further_methods]
    both = [name for name in gains if name in helpful or name in _USUAL]
    doubtful = "backgrounds", min(both, key=gains.__getitem__, default="")
    sets = helpful[:1], helpful, both, *([name for name in both if name != each] for each in doubtful)
    tried = list(dict.fromkeys(tuple(each) for each in sets if each))
    bench.merits(tried, _COMBINATION_SEEDS)
    return max([AS_RENDERED, *tried], key=bench.gain)


def _seed_noise(*benches: Bench) -> tuple[float, int]:
    """The variance of one seed's change in F1, and its degrees of freedom. The few seeds of one set cannot tell it."""
    sets = [np.diff(bench.paired(each, "f1"), axis=0)[0] for bench in benches for each in bench.trained if each]
    degrees = sum(len(each) - 1 for each in sets)
    return float(sum(((each - each.mean()) ** 2).sum() for each in sets) / max(degrees, 1)), degrees


def _effects(
    bench: Bench, sets: Sequence[Changes], noise: tuple[float, int], groups: np.ndarray, among: int
) -> list[Effect]:
    def change(changes: Changes) -> Change:
        before, after = bench.paired(changes, "counts")
        variance = noise[0] / len(after) if changes else 0.0
        return replace(compare(before, after, groups), seed_variance=variance, seed_degrees=noise[1])

    found, effects = list(map(change, sets)), []
    for changes, each, interval in zip(sets, found, shared_intervals(found, among), strict=True):
        before, after = bench.paired(changes, "map50").mean(axis=1).tolist()
        effects.append(Effect(changes, (each.f1_before, each.f1_after), (before, after), interval, len(each.by_seed)))
    return effects
