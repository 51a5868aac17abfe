"""The Fréchet distance between Gaussians fitted to two sets of features (FID)."""

import numpy as np

from gapguard.measures.values import Measure, unavailable


def mean_and_covariance(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = features.mean(axis=0, dtype=np.float64)
    scatter = np.zeros((len(mean), len(mean)))
    for start in range(0, len(features), 4096):
        centred = features[start : start + 4096] - mean
        scatter += centred.T @ centred
    return mean, scatter / (len(features) - 1)


def _root(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a matrix R with RᵀR equal to the covariance."""
    if len(features) <= features.shape[1]:
        mean = features.mean(axis=0, dtype=np.float64)
        return mean, (features - mean) / np.sqrt(len(features) - 1)
    mean, covariance = mean_and_covariance(features)
    eigenvalues, directions = np.linalg.eigh(covariance)
    return mean, (directions * np.sqrt(eigenvalues.clip(min=0))).T


def frechet_distance(features: np.ndarray, reference: np.ndarray) -> Measure:
    """The roots of the eigenvalues of Σ₁Σ₂ are the singular values of R₁R₂ᵀ, which are always real."""
    if min(len(features), len(reference)) < 2:
        return unavailable("needs 2 images in each set")
    (mean_1, root_1), (mean_2, root_2) = _root(features), _root(reference)
    shared = np.linalg.svd(root_1 @ root_2.T, compute_uv=False).sum()
    distance = np.square(mean_1 - mean_2).sum() + np.square(root_1).sum() + np.square(root_2).sum() - 2 * shared
    return Measure(max(float(distance), 0.0), closer="lower")
