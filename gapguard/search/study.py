"""The whole study, from two datasets to its result."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gapguard.augment.methods import write_augmented
from gapguard.augment.sequences import LENGTH
from gapguard.data.dataset import Dataset
from gapguard.data.drawing import contact_sheet
from gapguard.data.duplicates import group_images
from gapguard.data.load import load_folder
from gapguard.features.backbone import ModelIdentity
from gapguard.params import DataParams, Method, Params
from gapguard.search.grid import BASELINE, Cell, Grid, MeasureProfile, prefixes
from gapguard.search.ranking import StudyResult, rank, score_measures
from gapguard.workspace import Workspace


def run_study(
    real: Dataset, synthetic: Dataset, methods: Sequence[Method], scratch: Path, workspace: Workspace
) -> StudyResult:
    """The same seed gives the same bytes, so datasets that are made again find their results in the cache."""
    params, cache = workspace.params, workspace.cache
    amounts, grid = sorted(set(params.study.amounts)), Grid(real, synthetic, workspace, params.study.seeds)
    extras, augmented = grid.reference_sets(amounts), {}
    for method in methods:
        write_augmented(method, real, synthetic, amounts[-1], scratch / method, params.augment, cache)
        augmented[str(method)] = load_folder(scratch / method, DataParams(), cache)
        extras |= prefixes(method, augmented[method], amounts)
    cells = grid.run(extras)
    return summarise(cells, grid.profile_measures(), real, synthetic, augmented, params, workspace.backbone.identity)


def summarise(
    cells: Sequence[Cell],
    profiles: dict[str, MeasureProfile],
    real: Dataset,
    synthetic: Dataset,
    augmented: Mapping[str, Dataset],
    params: Params,
    model: ModelIdentity,
) -> StudyResult:
    groups = group_images(real.split("val"), params.data.group_by, params.contract.duplicate_tolerance)
    ranking, references, recommendation = rank(cells, groups)
    baseline = next(row for row in references if row.arm == BASELINE)
    strips: dict[str, np.ndarray] = {name: contact_sheet([each.samples[:LENGTH]]) for name, each in augmented.items()}
    return StudyResult(
        recommendation,
        ranking,
        references,
        measures=score_measures(ranking, baseline, profiles),
        seeds=len(cells[0].val_counts),
        engine=params.train.engine,
        model=model,
        data={"real": real.digest, "synthetic": synthetic.digest},
        pca={cell.arm: cell.pca for cell in cells if cell.pca},  # the largest amount comes last, and stays
        sequences=strips,
    )
