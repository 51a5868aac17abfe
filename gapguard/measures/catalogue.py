"""Every measure on images and latent vectors, by name. A measure registered here appears everywhere."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from gapguard.measures import bce, jsd, ssim
from gapguard.measures.distances import as_vectors, cosine_factors, euclidean, mse_factors, whitening
from gapguard.measures.frechet import frechet_distance
from gapguard.measures.kid import kernel_distance
from gapguard.measures.neighbours import coverage, density
from gapguard.measures.pairwise import Bilinear, PairByPair, Rows, over_pairs
from gapguard.measures.values import Measure, unavailable


def _jsd_of_latents(latents: np.ndarray) -> np.ndarray:
    return jsd.prepare(expit(bce.logits_of_latents(latents)))


def _mahalanobis(rows: Rows, against: Rows | None = None, max_pairs: int = 50_000, seed: int = 0) -> Measure:
    """Under the covariance of the reference if there is one, else of the set itself."""
    transform = whitening(np.asarray(rows if against is None else against))
    if transform is None:
        return unavailable("needs 2 different images for a covariance")
    measure = PairByPair(lambda block: block @ transform, euclidean, "lower")
    return over_pairs(measure, rows, against, max_pairs, seed)


# Each takes (rows, against, max_pairs, seed). Images are RGB in [0, 1].
PAIRWISE: dict[str, dict[str, Callable[..., Measure]]] = {
    "image": {
        "mse": partial(over_pairs, Bilinear(mse_factors, "lower")),
        "ssim": partial(over_pairs, PairByPair(ssim.prepare, ssim.compare, "higher")),
        "bce": partial(
            over_pairs,
            Bilinear(lambda rows: bce.factors(bce.logits_of_probabilities(as_vectors(rows))), "lower"),
        ),
        "jsd": partial(over_pairs, PairByPair(jsd.prepare, jsd.compare, "lower")),
        "cosine": partial(over_pairs, Bilinear(cosine_factors, "higher")),
    },
    "latent": {
        "mse": partial(over_pairs, Bilinear(mse_factors, "lower")),
        "bce": partial(over_pairs, Bilinear(lambda rows: bce.factors(bce.logits_of_latents(rows)), "lower")),
        "jsd": partial(over_pairs, PairByPair(_jsd_of_latents, jsd.compare, "lower")),
        "cosine": partial(over_pairs, Bilinear(cosine_factors, "higher")),
        "mahalanobis": _mahalanobis,
    },
}

# Each takes (vectors, reference), in latent space.
BETWEEN_SETS: dict[str, Callable[[np.ndarray, np.ndarray], Measure]] = {
    "fid": frechet_distance,
    "kid": kernel_distance,
    "density": density,
    "coverage": coverage,
}
