"""Train on RW and any added data, and score on held-out RW images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from gapguard.data.dataset import Dataset, Sample, Split, training_samples
from gapguard.data.findings import name_some
from gapguard.errors import BadDataError, UsageError
from gapguard.models.backbone import Backbone, ModelIdentity
from gapguard.models.mix import Mix
from gapguard.models.scoring import Score, f1_curve, match, score
from gapguard.models.training import Trainer, batch_for, steps_for
from gapguard.models.views import usual_canvas
from gapguard.params import TrainParams
from gapguard.progress import log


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


def has_objects(samples: Sequence[Sample]) -> bool:
    return any(sample.objects for sample in samples)


def trainer_for(real: Dataset, backbone: Backbone) -> Trainer:
    """The detector learns RW's classes, in an order that no file's numbering can change, at RW's shape."""
    canvas = usual_canvas(real.split("train") or real.samples, backbone.imgsz)
    return Trainer(backbone, sorted(real.classes), canvas)


def require_shared_classes(real: Dataset, added: Sequence[Dataset]) -> None:
    for dataset in added:
        used = {box.label for sample in dataset.split("train") for box in sample.objects}
        unknown = sorted(used - set(real.classes))
        problem = f"{dataset.name} has classes that {real.name} lacks: {name_some(unknown)}."
        mend = f"Rename them to one of {name_some(real.classes, 8)} with data.classes, or drop them there."
        if unknown and len(unknown) == len(used):
            raise BadDataError(f"{problem} {mend}")
        if unknown:
            log.warning(f"{problem} Their boxes are not trained on. {mend}")


def train_and_score(real: Dataset, added: Sequence[Dataset], params: TrainParams, backbone: Backbone) -> TrainResult:
    split: Split = "test" if has_objects(real.split("test")) else "val"
    if not has_objects(real.split(split)):
        raise UsageError(f"{real.name} has no labelled test or val split to score on. Add one.")
    require_shared_classes(real, added)
    extra = training_samples(added)
    if not has_objects((*real.split("train"), *extra)):
        raise UsageError(f"{real.name} has no labelled training images. Add a train split, or data with --add.")
    if split == "val":
        log.warning(f"{real.name} has no labelled test split, so the score is on its val split.")
    trainer = trainer_for(real, backbone)
    mix = Mix.of(real.split("train"), extra, params.real_share)
    [detections] = trainer.detect(mix, params, [real.split(split)], "RW + added data" if extra else "RW only")
    matches = match(detections, real.split(split), trainer.classes)
    return TrainResult(
        **asdict(score(matches)),
        scored_on=split,
        classes={label: score(matches, [index]) for index, label in enumerate(trainer.classes)},
        f1_curve=f1_curve(matches),
        engine=params.engine,
        steps=steps_for(mix, params),
        batch=batch_for(params),
        seed=params.seed,
        real_images=len(real.split("train")),
        added_images=len(extra),
        model=backbone.identity,
    )
