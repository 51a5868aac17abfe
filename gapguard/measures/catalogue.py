"""Every measure on images and latent vectors, by name. A measure registered here appears everywhere."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from gapguard.errors import UsageError
from gapguard.measures import bce, jsd, ssim
from gapguard.measures.distances import as_vectors, cosine_factors, euclidean, mse_factors, whitening
from gapguard.measures.frechet import frechet_distance
from gapguard.measures.kid import kernel_distance
from gapguard.measures.neighbours import coverage, density
from gapguard.measures.pairwise import Bilinear, PairByPair, Rows, interval_of_mean, over_pairs
from gapguard.measures.values import Measure, unavailable

_PARTS = 8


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
        "ssim": partial(over_pairs, PairByPair(ssim.prepare, ssim.compare, "higher", at_once=6)),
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


def measure_space(space: str, rows: Rows, against: Rows | None, max_pairs: int, seed: int) -> dict[str, Measure]:
    found = {name: measure(rows, against, max_pairs, seed) for name, measure in PAIRWISE[space].items()}
    if space == "latent" and against is not None:
        found |= {name: measure(np.asarray(rows), np.asarray(against)) for name, measure in BETWEEN_SETS.items()}
    return found


def measure_sample(space: str, rows: Rows, against: Rows | None, max_pairs: int, seed: int) -> dict[str, Measure]:
    """For `rows` that were drawn from a larger set. Each interval follows from how parts of them differ."""
    whole = measure_space(space, rows, against, max_pairs, seed)
    some = (_Some(rows, each) for each in np.array_split(np.arange(len(rows)), _PARTS))
    parts = [measure_space(space, each, against, max_pairs // _PARTS, seed) for each in some if len(each) > 1]
    for name, value in whole.items():
        means = np.array([mean for part in parts if (mean := part[name].mean) is not None])
        margin = float(np.ptp(interval_of_mean(means))) / 2 if len(means) == _PARTS else None
        if value.mean is not None:
            interval = None if margin is None else (value.mean - margin, value.mean + margin)
            whole[name] = replace(value, exact=False, std_exact=value.std_exact and False, interval=interval)
    return whole


@dataclass(frozen=True)
class _Some:
    rows: Rows
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return self.rows[self.indices[indices]]

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return self.rows[self.indices]


def require_arrays(space: str, rows: np.ndarray, against: np.ndarray | None) -> None:
    if space not in PAIRWISE:
        raise UsageError(f"Arrays are measured in {' or '.join(PAIRWISE)} space, not in '{space}'.")
    for array in (rows, rows if against is None else against):
        if array.shape[1:] != rows.shape[1:]:
            raise UsageError(f"The shapes {rows.shape} and {array.shape} must agree after the first axis.")
        if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
            raise UsageError("The array holds NaN or infinity. Leave those rows out.")
        if space == "latent" and array.ndim != 2:
            raise UsageError(f"Latent vectors need the shape n × d, not {array.shape}.")
        if space == "image" and (array.shape[3:] != (3,) or min(array.shape[1:3]) < 11):
            raise UsageError(f"Images need the shape n × height × width × 3, from 11 px, not {array.shape}.")
        if space == "image" and array.size and not 0 <= array.min() <= array.max() <= 1:
            raise UsageError("Images need values in [0, 1]. Divide 8-bit values by 255.")
