"""`recipe`: search on the light engine, confirm on train.engine, and say what the synthetic data is worth and lacks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gapguard.data.dataset import Dataset, Sample, by_source, has_objects, training_samples
from gapguard.data.duplicates import group_images
from gapguard.data.findings import name_some
from gapguard.data.tables import find_leaks
from gapguard.errors import BadDataError, UsageError
from gapguard.progress import log
from gapguard.results import digest
from gapguard.scoring.comparison import SOFTNESS, Change, compare
from gapguard.scoring.matching import CONFIDENCE, Matches
from gapguard.search.halving import FIRST_SEED, SYNTHETIC_ALONE, Contest, Screened, candidates, halve, screen
from gapguard.search.recipe_result import Confirmed, Gain, RecipeResult, SourceEffect, Tried, Worth
from gapguard.search.recipe_summary import summary_beside_real, summary_without_labels, summary_without_real
from gapguard.search.render_next import render_next
from gapguard.search.worth import untold, worth_of
from gapguard.training.evaluation import require_shared_classes
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture, short_names
from gapguard.training.team import Team, with_classes
from gapguard.workspace import Workspace

_TAIL = 0.025


def find_recipe(real: Dataset, synthetic: Sequence[Dataset], workspace: Workspace) -> RecipeResult:
    params, sources = workspace.params, _sources(real, synthetic, workspace)
    team = Team.of(with_classes(real, training_samples(synthetic)), params.train, training_samples(synthetic))
    if team.kind != "unlabelled" and not team.val:
        raise UsageError(f"A recipe needs a labelled val split in {real.name}, since it never uses test. Add one.")
    contest = Contest(team, sources, workspace)
    screened = screen(contest)
    result = partial(
        RecipeResult,
        engine=params.train.engine,
        seeds=params.recipe.seeds,
        model=workspace.backbone.identity,
        data={"real": real.digest, "synthetic": digest([each.digest for each in synthetic])},
    )
    if team.kind == "unlabelled":
        return _by_learnability(result, contest, screened)
    # The command engine is one run of one mix, so it could not follow a recipe in two phases.
    contenders = candidates(screened, params.train.engine != "command", with_real=bool(team.train))
    search = [Tried(*each) for each in halve(contenders, contest.scores)]
    winner, without = search[0].recipe if search else None, Mixture(weights=dict.fromkeys(sources, 0.0))

    # The search's own seeds flatter its winner.
    seeds, groups = range(2 * FIRST_SEED, 2 * FIRST_SEED + params.recipe.seeds), _groups(contest.val, workspace)
    worth = untold("no source can be learnt" if team.train else "no real images are trained on")
    if winner and team.train:
        worth = worth_of(contest, contest.matches([winner], seeds)[0], seeds, groups)
    effects = _effects(contest, winner or replace(without, real_share=0.5), screened, seeds, groups)

    log.info(f"Confirming on the {params.train.engine} engine")
    mixtures = [without if team.train else SYNTHETIC_ALONE, *filter(None, [winner])]
    (reference, misses), *others = _confirm(real, contest, mixtures, workspace)
    best, challenger = reference, others[0][0] if others else None
    if challenger and challenger.gain and challenger.gain.delta > 0:
        best, misses = others[0]
    elif team.train:
        worth = _worthless(worth)
    learnable = [sample for name in screened.ranked for sample in sources[name]]
    return result(
        (summary_beside_real if team.train else summary_without_real)(reference, challenger),
        reference if team.train else None,
        best,
        challenger,
        best.gain,
        worth,
        sources=[replace(each, weight=best.recipe.weight_of(each.name)) for each in effects],
        render_next=render_next(team, misses, learnable, workspace.backbone),
        search=search,
        all_alike=None if team.train else reference,
    )


def _by_learnability(result: Callable[..., RecipeResult], contest: Contest, screened: Screened) -> RecipeResult:
    """Without labelled real data, all that can be told of a source is whether its own labels can be learnt."""
    mixture = replace(SYNTHETIC_ALONE, weights=dict.fromkeys(screened.unlearnable, 0.0))
    sources = [
        SourceEffect(name, len(samples), mixture.weight_of(name), None, None, name in screened.ranked)
        for name, samples in contest.sources.items()
    ]
    best, worth = Confirmed(mixture, None, None, None, None), untold("the real data has no labels")
    return result(summary_without_labels(screened.unlearnable), None, best, None, None, worth, sources, [], [])


def _sources(real: Dataset, synthetic: Sequence[Dataset], workspace: Workspace) -> dict[str, list[Sample]]:
    """By their names in train.weights."""
    if not has_objects(training_samples(synthetic)):
        raise UsageError(
            "A recipe needs labelled synthetic training images. Name a folder that has some with --synthetic."
        )
    require_fair_sources(real, synthetic, workspace)
    found = by_source(training_samples(synthetic))
    return {name: found[source] for source, name in short_names(found).items()}


def require_fair_sources(real: Dataset, synthetic: Sequence[Dataset], workspace: Workspace) -> None:
    require_shared_classes(real, synthetic)
    if leaks := find_leaks(synthetic, real, workspace.params.contract.duplicate_tolerance, workspace.cache):
        raise BadDataError(
            f"Copies of held-out real images would win any search: {name_some(each.file for each in leaks)}. "
            "Move them out of the training data."
        )


def _groups(images: Sequence[Sample], workspace: Workspace) -> np.ndarray:
    return group_images(images, workspace.params.data.group_by, workspace.params.contract.duplicate_tolerance)


def _change(before: Sequence[Matches], after: Sequence[Matches], groups: np.ndarray, softness: float = 0.0) -> Change:
    return compare([each.counts(softness) for each in before], [each.counts(softness) for each in after], groups)


def _effects(
    contest: Contest, winner: Mixture, screened: Screened, seeds: Sequence[int], groups: np.ndarray
) -> list[SourceEffect]:
    """A source that the winner leaves out is put in, so that each is seen with and without."""
    sides = [
        replace(winner, weights={**winner.weights, name: weight})
        for name in contest.sources
        for weight in (0.0, winner.weight_of(name) or 1.0)
    ]
    found, effects = contest.matches(sides, seeds), []
    for (name, samples), without, within in zip(contest.sources.items(), found[::2], found[1::2], strict=True):
        change, learnable = _change(without, within, groups, SOFTNESS), name not in screened.unlearnable
        effects.append(SourceEffect(name, len(samples), 0.0, change.delta, change.interval(_TAIL), learnable))
    return effects


def _confirm(
    real: Dataset, contest: Contest, mixtures: Sequence[Mixture], workspace: Workspace
) -> list[tuple[Confirmed, np.ndarray]]:
    """Each against the first, just as `train` would train it, and how often it misses each real validation object."""
    splits = [contest.val, *([real.split("test")] if has_objects(real.split("test")) else [])]
    experiment, groups = Experiment(workspace, real, as_deployed=True), [_groups(each, workspace) for each in splits]
    found = experiment.matches(list(map(contest.recipe, mixtures)), range(workspace.params.recipe.seeds), *splits)
    results = []
    for mixture, by_split in zip(mixtures, found, strict=True):
        val, *test = map(_change, found[0], by_split, groups)
        gain, *test_gain = (Gain(each.delta, each.interval(_TAIL)) for each in (val, *test))
        confirmed = Confirmed(
            mixture, val.f1_after, test[0].f1_after if test else None, gain, next(iter(test_gain), None)
        )
        results.append((confirmed, np.mean([each.found_at < CONFIDENCE for each in by_split[0]], axis=0)))
    return results


def _worthless(worth: Worth) -> Worth:
    interval = worth.interval and (0, worth.interval[1])
    return replace(
        worth, real_images=0, interval=interval, reason="No worth in real images was found in the synthetic data."
    )
