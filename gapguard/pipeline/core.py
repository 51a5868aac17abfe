"""The core stages: make or take the data, validate, measure, train, find a recipe, and advise."""

from pathlib import Path
from typing import Any

from gapguard import api, results
from gapguard.data.dataset import Dataset, in_content_order, photographs, training_samples
from gapguard.data.sampling import measured_part
from gapguard.errors import BadDataError, ExportError, UsageError
from gapguard.files import write_file, write_files
from gapguard.params import PARAMS_FILE, Params
from gapguard.pipeline.outputs import ADVICE_REPORT, ADVISED, DEMO, RECIPE_REPORT, cleared, save_metrics
from gapguard.progress import log
from gapguard.project.yaml_files import YamlFile, quote_class_numbers
from gapguard.report import terminal
from gapguard.tracking.lock import RESULTS, SCORES
from gapguard.training.mixture import short_names
from gapguard.training.team import Team
from gapguard.workspace import Workspace

_HEADLINE = ("gap/latent/bce", "gap/latent/kid", "gap/latent/coverage", "gap/image/ssim")


def load_both(workspace: Workspace) -> tuple[Dataset, Dataset]:
    real, synthetic = workspace.load_readable(workspace.params.data.real, workspace.params.data.synthetic)
    return real, synthetic


def demo(params: Params, part: str) -> None:
    """Generate `real`, `synthetic` or `releases`."""
    from gapguard.demo import datasets

    out = cleared(DEMO / part)
    if part == "synthetic":
        datasets.write_synthetic(out, params.demo)
    else:
        {"real": datasets.write_real, "releases": datasets.write_releases}[part](out, params.demo.seed)


def validate(params: Params) -> None:
    """Check the contract, and leave the mark that the other stages wait for."""
    if len({name.isdecimal() for name in params.data.classes}) > 1:
        quote_class_numbers(parameters := YamlFile(PARAMS_FILE))
        if text := parameters.new_text():
            write_file(PARAMS_FILE, text)
            log.info(f"The numbers under data.classes in {PARAMS_FILE} are now quoted, which DVC needs beside names.")
    result = api.validate(params.data.synthetic, params, real=params.data.real, docs=cleared(RESULTS / "data_docs"))
    terminal.show_validation(params.data.synthetic, result)
    if not result.passed:
        raise BadDataError(f"Nothing is trained on data that breaks the contract. See {RESULTS}/data_docs/index.html.")
    results.save(RESULTS / "validate.json", result)
    # Always the same bytes, so that a new warning retrains nothing.
    write_file(RESULTS / "contract_holds", "The data contract holds.\n")


def measure(params: Params, part: str = "features") -> None:
    """Within the whole training set, as the paper does, and across its two parts. `predictions` needs detectors."""
    from gapguard.data.release import content_digest
    from gapguard.gap.gauge import measure_gap, measured_images
    from gapguard.tracking.runs import gap_metrics

    workspace = Workspace(params)
    real, synthetic = load_both(workspace)
    result = measure_gap(
        in_content_order(real.split("train") + synthetic.split("train")),
        measured_images(synthetic),
        real if photographs(real) else None,
        ["prediction"] if part == "predictions" else ["image", "latent", "labels"],
        workspace,
    )
    stored = results.plain(result)
    metrics = dict(gap_metrics(stored))
    if part == "predictions":
        save_metrics("predictions", _transfer(real, synthetic, workspace) | metrics)
    else:
        stored |= {
            "synthetic_digest": content_digest(synthetic.split("train")),
            "pca": _pca(real, synthetic, workspace),
        }
        results.save(RESULTS / "measure.json", stored)
        save_metrics("measure", {key: metrics.get(key) for key in _HEADLINE})
        log.info(f"Every measure is in {RESULTS}/measure.json. The stage gap_track reads out those that matter.")


def _transfer(real: Dataset, synthetic: Dataset, workspace: Workspace) -> dict[str, float | None]:
    from gapguard.gate.transfer import measure_transfer

    team = Team.of(real, workspace.params.train, synthetic.samples)
    if not team.without_real().val:
        return {}
    whole, sources = measure_transfer(team, synthetic.split("train"), workspace)
    return {"transfer": whole, **{f"transfer/{name}": sources[source] for source, name in short_names(sources).items()}}


def _pca(real: Dataset, synthetic: Dataset, workspace: Workspace) -> list[dict[str, object]]:
    from gapguard.measures.pca import project
    from gapguard.training.compute import embed_images

    parts = (
        photographs(real),
        measured_part(synthetic.split("train"), workspace.params.model.sample),
        real.split("test"),
    )
    train, added, test = (embed_images(part, workspace).vectors for part in parts)
    points = project({"RW train": train, "VW": added}, {"RW test": test})
    return [{"first": x, "second": y, "set": name} for name, rows in points.items() for x, y in rows]


def train(params: Params, part: str = "both", export: str | None = None) -> None:
    """Train on `real` data alone, or on both, and keep the detector in the folder `export`."""
    from gapguard.training.evaluation import scoring_split

    name, workspace = "train_real" if part == "real" else "train", Workspace(params)
    real, *added = workspace.load_readable(params.data.real, *([] if part == "real" else [params.data.synthetic]))
    can_score = scoring_split(real) and (added or real.labelled("train"))

    def run(export: Path | None) -> dict[str, Any]:
        if not can_score:
            return _unscored(real, added, workspace, export)
        result = api.train(real, params, add=added, export=export, compare=False)  # real data alone has its own stage
        terminal.show_training(result)
        return results.plain(result)

    try:
        stored = run(cleared(Path(export)) / "detector.pt" if export else None)
    except ExportError as error:  # DVC still needs its output
        write_file(Path(export or "", "README.md"), f"{error}\n")
        stored = run(None)
    results.save(RESULTS / f"{name}.json", stored)
    save_metrics(name, {key: stored[key] for key in SCORES})


def _unscored(real: Dataset, added: list[Dataset], workspace: Workspace, export: Path | None) -> dict[str, Any]:
    """A result whose scores are null, so that the version is on record all the same."""
    from gapguard.training.evaluation import scoring_split, train_unscored

    if export:
        train_unscored(real, added, workspace, export)
    lacking = "train" if scoring_split(real) else "val or test"
    log.info(
        f"{'The detector' if added else 'Real data alone'} is not scored: there is no labelled real {lacking} split."
    )
    return dict.fromkeys(SCORES) | {
        "classes": {},
        "f1_curve": [{"confidence": None, "f1": None}],  # `dvc plots` needs the fields
        "real_images": len(Team.of(real, workspace.params.train).train),
        "added_images": len(training_samples(added)),
        "model": workspace.backbone.identity,
    }


def recipe(params: Params) -> None:
    """Search for the best mix. It is advice: the other stages follow it once it is in params.yaml."""
    from gapguard.report.pages import recipe_files

    result = api.recipe(params.data.real, params.data.synthetic, params)
    terminal.show_recipe(result)
    write_files(cleared(RECIPE_REPORT), recipe_files(result))


def advise(params: Params) -> None:
    """Say what to change in the renderer, and write the renders with those changes made."""
    from gapguard.report.pages import advice_files

    if params.data.real is None:
        raise UsageError("Advice needs labelled photographs. Set data.real, or take the stage gap_advise out.")
    result = api.advise(params.data.real, params.data.synthetic, params, export=cleared(ADVISED))
    terminal.show_advice(result)
    write_files(cleared(ADVICE_REPORT), advice_files(result))
