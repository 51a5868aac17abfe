"""What synthetic data is worth in labelled real images, from how F1 rises with real data alone."""

from collections.abc import Sequence

import numpy as np

from gapguard.data.findings import counted
from gapguard.scoring.comparison import SOFTNESS
from gapguard.scoring.matching import Matches, f1_of
from gapguard.search.halving import Contest
from gapguard.search.recipe_result import CurvePoint, Worth
from gapguard.training.recipe import Recipe

_POWER = 0.75  # F1 is a line in images ** -_POWER. Of 0.5, 0.75 and 1, this fits cars, ships and the demo best
_REACH = 10  # times the real train split: the curve says nothing beyond
_MIN_IMAGES = 8
_RESAMPLES = 2000
_TAIL = 0.025


def worth_of(contest: Contest, mixed: Sequence[Matches], seeds: Sequence[int], groups: np.ndarray) -> Worth:
    """`mixed` has the recipe's matches for each of the seeds."""
    real = contest.real
    if len(real) < _MIN_IMAGES:
        return untold(f"a learning curve needs {_MIN_IMAGES} real training images")
    sizes = [len(real) // 4, len(real) // 2, len(real)]
    # Each seed takes the next images in turn, so that no lucky few stand for a size.
    trainings = [
        (Recipe.pooled(f"{size} real images", [real[(turn * size + i) % len(real)] for i in range(size)]), seed)
        for size in sizes
        for turn, seed in enumerate(seeds)
    ]
    found = [*contest.experiment.matches_of_each(trainings, contest.val), *mixed]
    counts = np.array([each.counts(SOFTNESS).sum(axis=1) for each in found])
    return read_off(sizes, counts.reshape(len(sizes) + 1, len(seeds), -1, 3), groups)


def untold(why: str) -> Worth:
    return Worth(None, None, f"What the synthetic data is worth cannot be told: {why}.", [], None)


def read_off(sizes: Sequence[int], counts: np.ndarray, groups: np.ndarray) -> Worth:
    """`counts` are (each size, then the recipe) × seeds × images × (hits, detections, objects)."""
    by_group = np.zeros((groups.max() + 1, *counts.shape[:2], 3))
    np.add.at(by_group, groups, counts.transpose(2, 0, 1, 3))
    by_seed = f1_of(by_group.sum(axis=0))
    f1, random = by_seed.mean(axis=1), np.random.default_rng(0)
    draws = random.multinomial(len(by_group), np.full(len(by_group), 1 / len(by_group)), _RESAMPLES)
    resampled = f1_of(np.tensordot(draws, by_group, 1)).mean(axis=2)
    resampled += random.normal(size=resampled.shape) * by_seed.std(axis=1, ddof=1) / np.sqrt(by_seed.shape[1])

    most = (_REACH - 1) * sizes[-1]
    [estimate], _ = _more_images(sizes, f1[None])
    spread, slopes = _more_images(sizes, resampled)
    low, high = np.quantile(spread, [_TAIL, 1 - _TAIL]).round().astype(int).tolist()
    curve = [CurvePoint(size, float(value)) for size, value in zip(sizes, f1, strict=False)]
    why = None
    if len(by_group) < 2:
        why = "the real val split is one scene"
    elif np.quantile(slopes, _TAIL) <= 0:
        why = "F1 does not clearly rise with the number of real images"
    elif estimate >= most:
        why = f"it gains more than {most:,} more real images would, which is as far as the real data's curve reaches"
    if why:
        return Worth(None, None, untold(why).reason, curve, float(f1[-1]))
    ends = f"{low:,} to {high:,}{' or more' if high >= most else ''}"
    reason = f"The synthetic data is worth about {counted(round(estimate), 'more labelled real image')} ({ends})."
    return Worth(round(estimate), (low, high), reason, curve, float(f1[-1]))


def _more_images(sizes: Sequence[int], f1: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many more the curve needs to gain what the recipe does; and its slope."""
    distances = np.array([*sizes, _REACH * sizes[-1]]) ** -_POWER
    slopes, gains = -np.polyfit(distances[:-1], f1[:, :-1].T, 1)[0], f1[:, -1] - f1[:, -2]
    reached = distances[-2] - gains.clip(min=0) / slopes.clip(min=1e-9)
    return reached.clip(min=distances[-1]) ** (-1 / _POWER) - sizes[-1] + 1e-9, slopes
