"""The augmentation stages: the study's grid, one stage a method, so that DVC reruns only what changed."""

from typing import Any, cast

import safetensors.numpy

from gapguard import results
from gapguard.data.load import load_folder
from gapguard.files import write_file, write_files
from gapguard.params import DataParams, Params
from gapguard.pipeline.core import load_both
from gapguard.pipeline.outputs import AUGMENTED, STUDY_REPORT, VAE, cleared, save_metrics, save_plot
from gapguard.report import terminal
from gapguard.tracking.lock import RESULTS
from gapguard.workspace import Workspace

_REFERENCES = "references"


def vae(params: Params) -> None:
    """Train MFDA's VAE on the baseline set."""
    from gapguard.augment.sources import Sources
    from gapguard.augment.vae import trained_vae

    workspace = Workspace(params)
    state = trained_vae(Sources(*load_both(workspace), params.augment.size), params.augment.vae, workspace.cache)
    write_file(VAE, safetensors.numpy.save(state))


def augment(params: Params, method: str) -> None:
    """Write one method's dataset, as large as the largest amount."""
    from gapguard.augment.methods import require_methods, write_augmented

    require_methods([method])
    state = safetensors.numpy.load(VAE.read_bytes()) if method == "mfda" else None
    count, out, workspace = max(params.study.amounts), cleared(AUGMENTED / method), Workspace(params)
    write_augmented(cast(Any, method), *load_both(workspace), count, out, params.augment, workspace.cache, state)


def study(params: Params, arm: str) -> None:
    """Measure and train one method at each amount; or, for `references`, the arms that it is compared with."""
    from gapguard.search.grid import Grid, prefixes

    amounts, workspace = sorted(set(params.study.amounts)), Workspace(params)
    grid = Grid(*load_both(workspace), workspace, params.study.pipeline_seeds)
    if arm == _REFERENCES:
        cells, profiles = grid.run(grid.reference_sets(amounts)), grid.profile_measures()
    else:
        dataset = load_folder(AUGMENTED / arm, DataParams(), workspace.cache)
        cells, profiles = grid.run(prefixes(arm, dataset, amounts)), {}
    model = workspace.backbone.identity
    results.save(RESULTS / "study" / f"{arm}.json", {"cells": cells, "profiles": profiles, "model": model})


def report(params: Params) -> None:
    """Rank the methods, and draw the paper's figures."""
    from gapguard.augment.methods import METHODS
    from gapguard.features.backbone import ModelIdentity
    from gapguard.report.pages import study_files
    from gapguard.search.grid import BASELINE, Cell, MeasureProfile
    from gapguard.search.study import summarise

    stored = [results.read_stored(RESULTS / "study" / f"{arm}.json") for arm in (_REFERENCES, *METHODS)]
    cells = [Cell(**cell) for each in stored for cell in each["cells"]]
    profiles = {name: MeasureProfile(**values) for name, values in stored[0]["profiles"].items()}
    workspace = Workspace(params)
    augmented = {str(method): load_folder(AUGMENTED / method, DataParams(), workspace.cache) for method in METHODS}
    result = summarise(cells, profiles, *load_both(workspace), augmented, params, ModelIdentity(**stored[0]["model"]))
    terminal.show_study(result)
    write_files(cleared(STUDY_REPORT), study_files(result))

    rows = sorted((*result.ranking, *result.references), key=lambda row: (row.arm, row.amount))
    save_metrics("study", {f"val_f1/{row.arm}/{row.amount}": row.val_f1 for row in rows})
    [baseline] = [row for row in rows if row.arm == BASELINE]
    points = [(arm, baseline) for arm in dict.fromkeys(row.arm for row in rows if row.amount)]
    points += [(row.arm, row) for row in rows if row.amount]
    save_plot(
        "study",
        (
            {"arm": arm, "amount": row.amount, "val_f1": row.val_f1}
            | {f"bce_{moment}": value for moment, value in row.measures["latent/bce"].items()}
            for arm, row in points
        ),
    )
