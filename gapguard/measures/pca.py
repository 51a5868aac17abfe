"""Two principal components, fitted on some sets and applied to others."""

from collections.abc import Mapping

import numpy as np

from gapguard.measures.frechet import mean_and_covariance

_MAX_POINTS = 1500  # a set; more only slows the picture


def project(fitted: Mapping[str, np.ndarray], held_out: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The points of every set that has any. Held-out sets have no say in the axes."""
    training = np.concatenate(list(fitted.values()))
    if len(training) < 2:
        return {}
    mean, covariance = mean_and_covariance(training)
    axes = np.linalg.eigh(covariance)[1][:, :-3:-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # a fixed sign, so pictures compare
    sets = {name: vectors for name, vectors in {**fitted, **held_out}.items() if len(vectors)}
    return {name: ((rows[:: -(-len(rows) // _MAX_POINTS)] - mean) @ axes).round(4) for name, rows in sets.items()}
