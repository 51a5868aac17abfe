"""Train on real data and any added data, and score on held-out real images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gapguard.data.dataset import Dataset, Split, has_objects, photographs, training_samples
from gapguard.data.findings import name_some
from gapguard.errors import BadDataError, UsageError
from gapguard.features.backbone import ModelIdentity
from gapguard.progress import log
from gapguard.scoring.matching import Matches, Score, f1_curve, match, score
from gapguard.training.experiment import Experiment
from gapguard.training.mixture import Mixture, short_names, warn_if_below_real_alone
from gapguard.training.recipe import Recipe
from gapguard.training.team import Team, with_classes
from gapguard.workspace import Workspace


@dataclass(frozen=True)
class TrainResult(Score):
    scored_on: Split
    classes: dict[str, Score]
    f1_curve: list[dict[str, float]]
    engine: str
    steps: int
    batch: int
    seed: int
    real_images: int
    added_images: int
    model: ModelIdentity
    as_deployed: bool = True  # stored results that lack this were scored on images that were scaled another way
    real_only_f1: float | None = None  # of the same training without the added data


def require_shared_classes(real: Dataset, added: Sequence[Dataset]) -> None:
    for dataset in added if real.classes else ():
        used = {box.label for sample in dataset.split("train") for box in sample.objects}
        unknown = sorted(used - set(real.classes))
        problem = f"{dataset.name} has classes that {real.name} lacks: {name_some(unknown)}."
        mend = f"Rename them to one of {name_some(real.classes, 8)} with data.classes, or drop them there."
        if unknown and len(unknown) == len(used):
            raise BadDataError(f"{problem} {mend}")
        if unknown:
            log.warning(f"{problem} Their boxes are not trained on. {mend}")


def scoring_split(real: Dataset) -> Split | None:
    return "test" if real.labelled("test") else "val" if real.labelled("val") else None


def train_unscored(real: Dataset, added: Sequence[Dataset], workspace: Workspace, export: Path) -> None:
    """For a project that has nothing to score on, but still wants its detector."""
    if not has_objects(extra := training_samples(added)):
        raise UsageError(
            f"{name_some(each.name for each in added)} has no labelled training images. Export its labels."
        )
    experiment = Experiment(workspace, with_classes(real, extra), alone=True, shaped_like=photographs(real) or extra)
    experiment.detections(
        Mixture.of(workspace.params.train).recipe("the detector", real.labelled("train"), extra), export=export
    )


def train_and_score(
    real: Dataset, added: Sequence[Dataset], workspace: Workspace, export: Path | None, compare: bool
) -> TrainResult:
    if (split := scoring_split(real)) is None:
        raise UsageError(f"{real.name} has no labelled test or val split to score on. Add one.")
    require_shared_classes(real, added)
    own, extra = real.labelled("train"), training_samples(added)
    if not has_objects((*own, *extra)):
        raise UsageError(f"{real.name} has no labelled training images. Add a train split, or data with --add.")
    if split == "val":
        log.warning(f"{real.name} has no labelled test split, so the score is on its val split.")
    params, experiment = workspace.params.train, Experiment(workspace, real, alone=True, as_deployed=True)
    mixture = Mixture.of(params)
    if extra and (unused := mixture.unused_weights({sample.source for sample in extra})):
        known = name_some(short_names({sample.source for sample in extra}).values(), 8)
        log.warning(f"train.weights names {name_some(unused)}, but the sources are {known}. Check the names.")

    def matches_of(recipe: Recipe, export: Path | None = None) -> Matches:
        return match(
            experiment.detections(recipe, real.split(split), export=export)[0], real.split(split), experiment.classes
        )

    recipe = mixture.recipe("real + added data" if extra else "real only", own, extra)
    matches, real_only_f1 = matches_of(recipe, export), None
    if compare and extra and own:
        real_only_f1 = score(matches_of(mixture.recipe("real only", own, ()))).f1
        warn_if_below_real_alone(score(matches).f1, real_only_f1)
    return TrainResult(
        **asdict(score(matches)),
        scored_on=split,
        classes={label: score(matches, [index]) for index, label in enumerate(experiment.classes)},
        f1_curve=f1_curve(matches),
        engine=params.engine,
        steps=sum(steps for _, steps in experiment.engine.plan(recipe)),
        batch=experiment.engine.batch,
        seed=params.seed,
        real_images=len(Team.of(real, params).train if extra else own),
        added_images=len(extra),
        model=workspace.backbone.identity,
        real_only_f1=real_only_f1,
    )
