from itertools import combinations

import numpy as np
import pytest

from gapguard.features.latents import Embedding
from gapguard.gap.trend import bce_trend
from gapguard.measures.bce import BceSums
from gapguard.measures.catalogue import PAIRWISE

NONE = np.empty((0, 8))


def draw(random, count, centre=0.0, spread=1.0):
    return random.normal(centre, spread, (count, 8))


def trend_of(*roles, groups=None):
    ends = np.cumsum([len(role) for role in roles])
    groups = np.arange(ends[-1]) if groups is None else groups
    return bce_trend([Embedding(role, BceSums.of_latents(role)) for role in roles], np.split(groups, ends[:-1]), 0)


def mean_bce(*parts):
    return PAIRWISE["latent"]["bce"](np.concatenate(parts)).mean


def test_each_point_is_the_mean_over_every_way_to_apply_that_share():
    random = np.random.default_rng(0)
    real, kept, removed, added = draw(random, 3, 1), draw(random, 2), draw(random, 4), draw(random, 4, -1)
    trend = trend_of(real, kept, removed, added)
    for applied, point in enumerate(trend.trend):
        ways = [
            mean_bce(real, kept, removed[list(staying)], added[list(coming)])
            for staying in combinations(range(4), 4 - applied)
            for coming in combinations(range(4), applied)
        ]
        assert (point.share, point.bce) == (applied / 4, pytest.approx(np.mean(ways), abs=1e-12))
    assert trend.delta == pytest.approx(mean_bce(real, kept, added) - mean_bce(real, kept, removed))


@pytest.mark.parametrize(("spread", "flagged", "worse"), [(0.2, True, True), (1.0, True, False), (3.0, False, False)])
def test_a_narrow_release_is_told_from_mere_growth(spread, flagged, worse):
    random = np.random.default_rng(1)
    real, accepted = draw(random, 40, 2), draw(random, 150)
    trend = trend_of(real, accepted, NONE, accepted * spread)
    assert (trend.flagged, trend.worse_than_growth) == (flagged, worse)
    assert trend.interval[0] < trend.delta < trend.interval[1]


@pytest.mark.parametrize("frames_a_scene", [1, 4])
def test_the_excess_interval_covers_zero_at_its_rate_on_accepted_data(frames_a_scene):
    covered = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        synthetic = draw(random, 160).repeat(frames_a_scene, axis=0) + draw(random, 160 * frames_a_scene, 0, 0.05)
        groups = np.concatenate([np.arange(30), 30 + np.arange(160).repeat(frames_a_scene)])
        kept, added = np.split(synthetic, [100 * frames_a_scene])
        low, high = trend_of(draw(random, 30, 1), kept, NONE, added, groups=groups).excess_interval
        covered.append(low <= 0 <= high)
    assert 0.90 <= np.mean(covered) <= 0.99


def test_a_replaced_image_is_resampled_with_its_replacement():
    random = np.random.default_rng(0)
    real, old = draw(random, 20, 1), draw(random, 50)
    paired = trend_of(real, NONE, old, old, groups=np.concatenate([np.arange(70), np.arange(20, 70)]))
    assert (paired.interval, paired.flagged) == ((0, 0), False)
    assert trend_of(real, NONE, old, old).interval[1] > 1e-3


def test_no_image_meets_its_own_copy():
    """Two images have one pair, whatever their weights; meeting themselves would move the mean."""
    real, added = np.array([[3.0] * 8, [-3.0] * 8]), np.zeros((1, 8))
    trend = trend_of(real, NONE, NONE, added)
    assert trend.interval == pytest.approx((trend.delta, trend.delta))
    assert trend.excess_delta is None
