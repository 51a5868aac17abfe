"""The ridge probe: a linear map from each feature cell to a heat map of box centres, scored by R² on real val."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from gapguard.data.dataset import Sample, corners

Levels = Sequence[np.ndarray]  # finest first, each height × width × channels, without padding

_PENALTY = 0.1  # for each cell, on standardised features


def probe_score(train: Sequence[Sample], val: Sequence[Sample], levels: Mapping[Sample, Levels]) -> float:
    cells, heat = _rows(train, levels)
    val_cells, val_heat = _rows(val, levels)
    scaler = StandardScaler(copy=False)
    ridge = Ridge(_PENALTY * len(cells), copy_X=False).fit(scaler.fit_transform(cells), heat)
    return float(ridge.score(scaler.transform(val_cells), val_heat))


def _rows(samples: Sequence[Sample], levels: Mapping[Sample, Levels]) -> tuple[np.ndarray, np.ndarray]:
    cells = [_on_finest_grid(levels[sample]) for sample in samples]
    heat = [_heat(sample, *grid.shape[:2]).ravel() for sample, grid in zip(samples, cells, strict=True)]
    return np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in cells]), np.concatenate(heat)


def _on_finest_grid(levels: Levels) -> np.ndarray:
    rows, columns = np.indices(levels[0].shape[:2])
    return np.concatenate([level[rows >> depth, columns >> depth] for depth, level in enumerate(levels)], axis=2)


def _heat(sample: Sample, height: int, width: int) -> np.ndarray:
    xyxy = corners(sample.objects) * (width, height, width, height)
    spread = np.maximum((xyxy[:, 2:] - xyxy[:, :2]) / 4, 0.5)
    points = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))[:, :, None] + 0.5
    distances = (((points - (xyxy[:, :2] + xyxy[:, 2:]) / 2) / spread) ** 2).sum(axis=3)
    return np.exp(-distances / 2).max(axis=2, initial=0).astype(np.float32)
