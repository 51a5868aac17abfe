"""Transfer: the F1 on real images of a head trained on synthetic data alone. It is the domain gap, in F1."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from gapguard.data.dataset import Sample, by_source
from gapguard.data.release import Release
from gapguard.gate.arena import Arena
from gapguard.gate.rounds import ROUNDS
from gapguard.gate.trial_result import Transfer
from gapguard.scoring.matching import f1_of
from gapguard.training.team import Team
from gapguard.workspace import Workspace

_SEEDS_A_SOURCE, _MOST_SOURCES = 2, 8


def judge_transfer(team: Team, release: Release, workspace: Workspace) -> Transfer:
    arena = _arena(team.without_real(), release.changed, workspace)
    can_block = arena.tried.is_mostly_synthetic(team.train, release.after)
    # On synthetic data alone it is the trial, and takes the same seeds.
    whole = _compared(arena, release, only_for_harm=bool(team.train))
    return replace(whole, f1_by_source=_f1_by_source(arena, release.after, release.changed), can_block=can_block)


def judge_agreement(team: Team, release: Release, workspace: Workspace) -> Transfer:
    """Without real labels: the same heads, each scored on the photographs by what another one finds in them."""
    arena = _arena(team.scored_by_agreement([*release.before, *release.after]), release.changed, workspace)
    return _compared(arena, release, only_for_harm=True)


def _compared(arena: Arena, release: Release, only_for_harm: bool) -> Transfer:
    last, sources, overall = arena.judge(release, 0.0, only_for_harm)
    figures = overall.f1_baseline, overall.f1_candidate, overall.delta, overall.interval, overall.outcome
    return Transfer(*figures, overall.smoothed, last.classes, sources, len(arena.val), last.seeds, bool(last.blindness))


def measure_transfer(team: Team, synthetic: Sequence[Sample], workspace: Workspace) -> tuple[float, dict[str, float]]:
    """Of all the data, and of each source. A check of that data has trained the same heads."""
    arena = _arena(team.without_real(), (), workspace)
    return _f1_of_each(arena, {"synthetic data alone": synthetic}, ROUNDS[0])["synthetic data alone"], _f1_by_source(
        arena, synthetic, ()
    )


def _arena(team: Team, changed: Sequence[Sample], workspace: Workspace) -> Arena:
    """Always on the light engine, so that the figure means the same in every release."""
    return Arena(team, changed, workspace, "light")


def _f1_by_source(arena: Arena, synthetic: Sequence[Sample], changed: Sequence[Sample]) -> dict[str, float]:
    """The changed sources come first, and then the largest. One source alone is the whole."""
    sources = {name: each for name, each in by_source(synthetic).items() if arena.tried.weight_of(name)}
    new = {sample.source for sample in changed}
    names = sorted(sources, key=lambda name: (name not in new, -len(sources[name])))[:_MOST_SOURCES]
    return _f1_of_each(arena, {name: sources[name] for name in sorted(names) if len(sources) > 1}, _SEEDS_A_SOURCE)


def _f1_of_each(arena: Arena, pools: dict[str, Sequence[Sample]], seeds: int) -> dict[str, float]:
    recipes = [arena.recipe(name, samples, 0.0) for name, samples in pools.items()]
    found = arena.matches(recipes, seeds)
    return {
        name: fmean(f1_of(each.counts().sum(axis=(0, 1))) for each in side)
        for name, side in zip(pools, found, strict=True)
    }
