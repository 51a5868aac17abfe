"""Mean squared error, cosine similarity and the Mahalanobis distance."""

import numpy as np

from gapguard.measures.frechet import mean_and_covariance

_MIN_SHRINKAGE = 1e-3  # Ledoit and Wolf's is zero for two images, whose covariance has no inverse


def as_vectors(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows, np.float64).reshape(len(rows), -1)


def mse_factors(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    vectors = as_vectors(rows)
    squares, ones = np.einsum("nd,nd->n", vectors, vectors) / vectors.shape[1], np.ones(len(vectors))
    left = np.column_stack([vectors, squares, ones])
    return left, np.column_stack([vectors * (-2 / vectors.shape[1]), ones, squares])


def cosine_factors(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A zero vector, such as a black image, has the similarity 0 to everything."""
    vectors = as_vectors(rows)
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return units, units


def euclidean(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    differences = others - row
    return np.sqrt(np.einsum("nd,nd->n", differences, differences))


def whitening(vectors: np.ndarray) -> np.ndarray | None:
    """The map under which Mahalanobis distance is Euclidean, by Ledoit and Wolf's shrunk covariance."""
    n, width = vectors.shape
    if n < 2:
        return None
    mean, covariance = mean_and_covariance(vectors)
    covariance *= (n - 1) / n
    variance = np.trace(covariance) / width
    if variance < 1e-20:
        return None
    fourth = sum((np.square(vectors[i : i + 4096] - mean).sum(axis=1) ** 2).sum() for i in range(0, n, 4096))
    noise = (fourth / n - np.square(covariance).sum()) / n
    spread = np.square(covariance - variance * np.eye(width)).sum()
    shrinkage = np.clip(noise / max(spread, 1e-300), _MIN_SHRINKAGE, 1)
    values, directions = np.linalg.eigh((1 - shrinkage) * covariance + shrinkage * variance * np.eye(width))
    return directions / np.sqrt(values)
