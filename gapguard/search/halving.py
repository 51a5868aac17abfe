"""The search among recipes: each source alone, and then successive halving with seeds as the budget."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

from gapguard.data.dataset import Sample, in_content_order
from gapguard.params import TrainParams
from gapguard.scoring.comparison import SOFTNESS
from gapguard.scoring.matching import Matches, f1_of
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture
from gapguard.training.portions import sampled
from gapguard.training.recipe import Recipe
from gapguard.training.team import Team
from gapguard.workspace import Workspace

Candidate = TypeVar("Candidate")

FIRST_SEED = 1000  # far from those that confirm the winner
SYNTHETIC_ALONE = Mixture(0.0)

_ROUNDS = (1, 2, 4)  # seeds. Fewer steps would be no smaller sample: they favour real data
_SCHEDULES = (*(Mixture(share) for share in (0.5, 0.75, 0.25, 0.9, None)), Mixture(None, 0.5), Mixture(0.5, 0.25))
_SCHEDULES_FOR_WEIGHTS = 2
_SYNTHETIC_VIEWS = 2
_MOST_HELD_OUT, _MIN_HELD_OUT_OBJECTS = 60, 5
_LEARNT = 0.2  # an F1 on a source's own images. It parts sound from scrambled sources on the four public families


def smoothed_f1(matches: Matches) -> float:
    return float(f1_of(matches.counts(SOFTNESS).sum(axis=(0, 1))))


class Contest:
    """Short trainings on the light engine, scored on held-out real data. They are cached, so a search resumes."""

    def __init__(self, team: Team, sources: Mapping[str, Sequence[Sample]], workspace: Workspace) -> None:
        params = workspace.params
        self.real, self.val, self.sources = in_content_order(team.train), team.val, sources
        self._sample = params.model.sample
        light = TrainParams(engine="light", steps=params.recipe.steps, views=params.train.views, seed=params.train.seed)
        shapes = () if team.real.samples else [sample for samples in sources.values() for sample in samples]
        self.experiment = Experiment(workspace, team.real, light, added_views=_SYNTHETIC_VIEWS, shaped_like=shapes)

    def recipe(self, mixture: Mixture) -> Recipe:
        added = [sample for samples in self.sources.values() for sample in samples]
        return mixture.recipe(mixture.describe(self.sources), self.real, added)

    def seen(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        """Of large synthetic data, a sample, however little of it a recipe takes."""
        return sampled([*recipes, self.recipe(Mixture())], self._sample)[:-1]

    def matches(self, mixtures: Sequence[Mixture], seeds: Sequence[int]) -> list[list[Matches]]:
        return [on_val for [on_val] in self.experiment.matches(self.seen(map(self.recipe, mixtures)), seeds, self.val)]

    def scores(self, mixtures: Sequence[Mixture], seeds: int) -> list[list[float]]:
        return [list(map(smoothed_f1, each)) for each in self.matches(mixtures, range(FIRST_SEED, FIRST_SEED + seeds))]


@dataclass(frozen=True)
class Screened:
    ranked: list[str]  # the best first
    unlearnable: list[str]


def screen(contest: Contest) -> Screened:
    """Labels that are noise may cost nothing on real images, so each source must also be learnt on its own."""
    on_val, on_itself = {}, {}
    for name, samples in contest.sources.items():
        ordered = in_content_order(samples)
        count = min(len(ordered) // 4, _MOST_HELD_OUT)
        recipe = Mixture(0.5).recipe(f"{name} as the only source", contest.real, ordered[count:])
        own = ordered[:count] if sum(len(each.objects) for each in ordered[:count]) >= _MIN_HELD_OUT_OBJECTS else []
        [found] = contest.experiment.matches(
            contest.seen([recipe]), (FIRST_SEED, FIRST_SEED + 1), *filter(None, (contest.val, own))
        )
        on_val[name] = fmean(map(smoothed_f1, found[0])) if contest.val else 0.0
        if own:
            on_itself[name] = max(map(smoothed_f1, found[-1]))
    # What the task allows shows on real data if that was trained on, and else in the best source.
    attainable = on_val if contest.real else dict.fromkeys(on_itself, max(on_itself.values(), default=0))
    unlearnable = [name for name, f1 in on_itself.items() if f1 < min(_LEARNT, attainable[name] / 2)]
    return Screened(sorted((name for name in on_val if name not in unlearnable), key=lambda n: -on_val[n]), unlearnable)


def candidates(screened: Screened, with_phases: bool, with_real: bool = True) -> list[Mixture]:
    """Every schedule with the sources alike, and the likeliest ones with the sources weighted by their rank."""
    if not screened.ranked:
        return []
    (best, *rest), dropped = screened.ranked, dict.fromkeys(screened.unlearnable, 0.0)
    weightings = [{best: 2.0, rest[-1]: 0.5}, {rest[-1]: 0.0}] if rest else []
    weightings += [dict.fromkeys(rest, 0.0)] if len(rest) > 1 else []
    schedules = _SCHEDULES if with_real else [SYNTHETIC_ALONE]
    alike = [replace(each, weights=dropped) for each in schedules if with_phases or not each.real_finish]
    return alike + [
        replace(each, weights=weights | dropped) for each in alike[:_SCHEDULES_FOR_WEIGHTS] for weights in weightings
    ]


def halve(
    candidates: Sequence[Candidate],
    scores: Callable[[Sequence[Candidate], int], list[list[float]]],
    going_on: tuple[int, int | None] = (1, None),
) -> list[tuple[Candidate, list[float]]]:
    """Each with its `scores` for so many seeds as it got: the winner first, and the others by how far they came."""
    standing: list[tuple[Candidate, list[float]]] = []
    least, most = going_on
    for seeds in _ROUNDS:
        tried = zip(candidates, scores(candidates, seeds), strict=True)
        standing[: len(candidates)] = sorted(tried, key=lambda each: -fmean(each[1]))
        candidates = [each for each, _ in standing[: min(max(len(candidates) // 2, least), len(candidates))][:most]]
    return standing
