from itertools import combinations, product

import numpy as np
import pytest
import torch
import toy
from conftest import quick
from scipy import stats
from scipy.spatial.distance import cdist, cosine, jensenshannon, mahalanobis
from scipy.special import expit
from skimage.color import rgb2gray
from skimage.metrics import structural_similarity
from sklearn.covariance import LedoitWolf

from gapguard import api
from gapguard.errors import UsageError
from gapguard.measures import bce, boxes
from gapguard.measures.catalogue import BETWEEN_SETS, PAIRWISE
from gapguard.measures.kid import kernel_distance
from gapguard.measures.predictions import detector_shift, inception_score


def latents(count, seed, width=12):
    return np.random.default_rng(seed).normal(0.3, 2, (count, width))


def images(count, seed):
    pixels = np.stack([pixels for pixels, _ in toy.scenes(count, seed, grain=3 * (seed % 2)).values()]) / 255
    pixels[0, :20], pixels[1, :20] = 0, 1
    return pixels


def torch_bce(x, y):
    x, y = (torch.tensor(each).clamp(1e-6, 1 - 1e-6) for each in (x, y))
    return (torch.nn.functional.binary_cross_entropy(x, y) + torch.nn.functional.binary_cross_entropy(y, x)).item() / 2


def skimage_ssim(x, y):
    return structural_similarity(
        rgb2gray(x), rgb2gray(y), gaussian_weights=True, use_sample_covariance=False, data_range=1
    )


REFERENCES = {
    ("image", "mse"): (lambda x, y: np.mean((x - y) ** 2), 1e-9),
    ("image", "ssim"): (skimage_ssim, 1e-5),
    ("image", "bce"): (torch_bce, 1e-9),
    ("image", "jsd"): (lambda x, y: jensenshannon(x.ravel(), y.ravel()) ** 2, 1e-9),
    ("image", "cosine"): (lambda x, y: 1 - cosine(x.ravel(), y.ravel()), 1e-9),
    ("latent", "mse"): (lambda x, y: np.mean((x - y) ** 2), 1e-9),
    ("latent", "bce"): (lambda x, y: torch_bce(expit(x), expit(y)), 1e-9),
    ("latent", "jsd"): (
        lambda x, y: jensenshannon(*(expit(z).clip(1e-6, 1 - 1e-6) for z in (x, y))) ** 2,
        1e-9,
    ),
    ("latent", "cosine"): (lambda x, y: 1 - cosine(x, y), 1e-9),
}


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize(("space", "name"), REFERENCES)
def test_pairwise_measures_match_a_loop_over_an_independent_reference(space, name, across):
    make = images if space == "image" else latents
    rows, others = make(26, 0), make(3, 1) if across else None
    if space == "latent":
        rows[0, :2] = 40, -40  # beyond the clamp
    reference, tolerance = REFERENCES[space, name]
    values = np.array([reference(x, y) for x, y in (product(rows, others) if across else combinations(rows, 2))])
    found = PAIRWISE[space][name](rows, others)
    assert (found.mean, found.std) == pytest.approx((values.mean(), values.std()), abs=tolerance)
    assert (found.skew, found.kurtosis) == pytest.approx(
        (stats.skew(values), stats.kurtosis(values)), abs=1e3 * tolerance
    )
    assert (found.exact, found.pairs) == (True, len(values))
    assert found.eq1 == (None if across else pytest.approx(values.sum() / len(rows) ** 2, abs=tolerance))


@pytest.mark.parametrize("count", [8, 60])
def test_mahalanobis_matches_scikit_learn(count):
    rows, reference = latents(9, 0), latents(count, 1) * np.linspace(0.2, 3, 12)
    precision = LedoitWolf().fit(reference).precision_
    expected = np.mean([mahalanobis(x, y, precision) for x, y in product(rows, reference)])
    assert PAIRWISE["latent"]["mahalanobis"](rows, reference).mean == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("name", ["mse", "bce", "cosine"])
def test_closed_forms_stay_exact_beyond_the_pair_budget(name, across):
    rows, others = latents(1100, 0), latents(300, 1) if across else None
    whole, budgeted = (PAIRWISE["latent"][name](rows, others, pairs) for pairs in (10**7, 500))
    assert (budgeted.mean, budgeted.std) == pytest.approx((whole.mean, whole.std), abs=1e-9)
    assert (budgeted.exact, budgeted.std_exact, budgeted.pairs <= 500) == (True, True, True)


@pytest.mark.parametrize("across", [False, True])
def test_sampled_intervals_cover_the_exact_value_at_their_rate(across):
    rows, others = latents(120, 0), latents(60, 1) if across else None
    exact = PAIRWISE["latent"]["jsd"](rows, others).mean
    sampled = [PAIRWISE["latent"]["jsd"](rows, others, 400, seed) for seed in range(200)]
    assert not any(each.exact for each in sampled)
    assert 0.91 <= np.mean([each.interval[0] <= exact <= each.interval[1] for each in sampled]) <= 0.99


@pytest.mark.parametrize("seed", range(5))
def test_order_and_sharding_change_nothing(seed):
    random, rows, others = np.random.default_rng(seed), latents(150, seed), latents(20, 99)
    shuffled = random.permutation(rows)
    ours, theirs = (api.measure_arrays("latent", each, others) for each in (rows, shuffled))
    assert {name: each.mean for name, each in ours.items()} == pytest.approx(
        {n: e.mean for n, e in theirs.items()}, rel=1e-9
    )
    first, *rest = map(bce.BceSums.of_latents, np.split(shuffled, np.sort(random.integers(0, 150, 4))))
    assert sum(rest, first).mean() == pytest.approx(PAIRWISE["latent"]["bce"](rows).mean, abs=1e-12)


def test_leave_one_out_is_the_change_without_that_image():
    rows = latents(9, 0)
    whole = bce.BceSums.of_latents(rows)
    expected = [whole.mean() - bce.BceSums.of_latents(np.delete(rows, row, 0)).mean() for row in range(9)]
    assert bce.leave_one_out(rows, whole) == pytest.approx(expected, abs=1e-12)


def test_fid_matches_pytorch_fid(monkeypatch):
    import scipy.linalg
    from pytorch_fid.fid_score import calculate_frechet_distance

    sqrtm = scipy.linalg.sqrtm
    monkeypatch.setattr(scipy.linalg, "sqrtm", lambda matrix, disp: (sqrtm(matrix), 0))  # SciPy drops `disp`
    for count in (10, 200):
        first, second = latents(count, 0), latents(150, 1) * 0.7 + 1
        expected = calculate_frechet_distance(first.mean(0), np.cov(first.T), second.mean(0), np.cov(second.T))
        assert BETWEEN_SETS["fid"](first, second).mean == pytest.approx(expected, rel=1e-6)


def test_kid_and_the_inception_score_match_torch_fidelity():
    from torch_fidelity.metric_isc import isc_features_to_metric
    from torch_fidelity.metric_kid import kid_features_to_metric

    first, second = latents(600, 0), latents(600, 1) + 0.5
    kid = kid_features_to_metric(
        torch.tensor(first), torch.tensor(second), kid_subsets=1, kid_subset_size=600, verbose=False
    )
    assert kernel_distance(first, second).mean == pytest.approx(kid["kernel_inception_distance_mean"], rel=1e-9)
    sampled = kernel_distance(first, second, max_exact=100)
    assert not sampled.exact and sampled.interval[0] < kid["kernel_inception_distance_mean"] < sampled.interval[1]
    score = isc_features_to_metric(torch.tensor(first), splits=1)["inception_score_mean"]
    assert inception_score(first).mean == pytest.approx(score, rel=1e-9)


def test_density_and_coverage_follow_their_definition():
    synthetic, real = latents(1100, 0, 4) + 2, latents(1050, 1, 4)
    inside = cdist(real, synthetic) < np.sort(cdist(real, real))[:, 5, None]
    assert BETWEEN_SETS["density"](synthetic, real).mean == pytest.approx(inside.sum() / 5 / 1100, abs=1e-3)
    assert BETWEEN_SETS["coverage"](synthetic, real).mean == pytest.approx(inside.any(axis=1).mean())


def test_drift_and_detector_shift():
    first, second = latents(50, 0)[:, 0].round(), latents(70, 1)[:, 0].round() + 1
    assert boxes.drift(first, second).mean == pytest.approx(stats.ks_2samp(first, second).statistic)
    assert boxes.class_drift(list("aaab"), list("abbc")).mean == pytest.approx(0.5)
    shift = detector_shift([np.array([0.5, 0.01]), np.array([])], [np.array([0.9, 0.7])])
    assert (shift["confidence_shift"].mean, shift["detections_shift"].mean) == pytest.approx((-0.3, -1.5))


def test_adding_a_measure_is_one_registration(monkeypatch, synthetic, real, params):
    monkeypatch.setitem(BETWEEN_SETS, "sizes", lambda ours, theirs: api.Measure(len(ours) / len(theirs)))
    assert api.measure(synthetic, params, against=real, spaces=["latent"]).cross["latent"]["sizes"].mean == 24 / 16


SCENE = toy.scenes(2, 0)["f0_000"][0]


@pytest.mark.parametrize(
    "frames",
    [
        [SCENE],
        [SCENE, SCENE[::-1]],
        [SCENE] * 3,
        [SCENE * 0] * 2,
        [SCENE * 0 + 255, SCENE * 0],
        [SCENE, SCENE[:9, :1], SCENE[:, :50]],
    ],
    ids=["one", "two", "identical", "black", "constant", "mixed sizes"],
)
def test_degenerate_sets_give_a_finite_value_or_a_reason(tmp_path, frames, params):
    for index, frame in enumerate(frames):
        toy.put(tmp_path / f"{index}.png", frame.copy())
    result = api.measure(tmp_path, params, against=tmp_path)
    values = [each for side in (result.measures, result.cross) for space in side.values() for each in space.values()]
    assert len(values) > 30
    assert all(each.reason if each.mean is None else np.isfinite(each.mean) for each in values)
    assert "NaN" not in api.to_json(result)


def test_file_names_change_nothing_even_when_pairs_are_sampled(tmp_path):
    drawn = toy.scenes(30, 0)
    renamed = dict(zip(reversed(drawn), drawn.values(), strict=True))
    params = quick("measures.max_pairs=100")
    first, second = (
        api.measure(toy.write_yolo(tmp_path / str(i), each), params, spaces=["image"])
        for i, each in enumerate((drawn, renamed))
    )
    assert not first.measures["image"]["ssim"].exact
    assert first.measures == second.measures


@pytest.mark.parametrize(
    ("space", "rows"),
    [("image", images(2, 0) * 255), ("latent", latents(3, 0) * np.nan), ("latent", np.ones(3))],
)
def test_wrong_arrays_are_refused(space, rows):
    with pytest.raises(UsageError):
        api.measure_arrays(space, rows)
