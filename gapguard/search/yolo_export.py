"""A recipe as files that stock `yolo train` follows: an image with a larger share is listed more often."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from gapguard.data.dataset import Sample
from gapguard.data.write import YoloWriter, write_data_yaml
from gapguard.files import new_folder
from gapguard.params import Params
from gapguard.progress import in_threads, log
from gapguard.training.recipe import Recipe
from gapguard.training.team import Team

_STOCK_BATCH = 16
_WARM_UP, _WITHOUT_MOSAIC = 0.03, 0.1  # of a training: Ultralytics' 3 and 10 of 100 epochs
_MOST_REPEATS = 10  # a list's length, in distinct images


def export_recipe(recipe: Recipe, team: Team, out: Path, params: Params) -> None:
    """The images are copied, since Ultralytics writes a cache beside the labels that it reads."""
    train, classes = params.train, sorted(team.real.classes)
    mixes = [recipe.mix(phase) for phase in recipe.phases]
    distinct, batch = len(mixes[0].samples), train.batch or _STOCK_BATCH
    # Every phase's list is as long, so that epochs are in proportion to steps.
    length = len(mixes[0].epoch(_MOST_REPEATS * distinct, train.seed))
    lists = [[sample for sample, _ in mix.draw(length, train.seed)] for mix in mixes]
    epochs = (train.steps * batch if train.steps else train.epochs * distinct) / length
    val = team.val or lists[0][:_STOCK_BATCH]  # Ultralytics insists on some; the last weights do not depend on them
    with new_folder(out) as folder:
        names = _copy([*(sample for each in lists for sample in each), *val], folder, classes)
        commands, model = [], '"$MODEL"'
        for name, samples in {
            "val": val,
            **{f"phase{n}": each for n, each in enumerate(lists, 1)},
        }.items():
            (folder / f"{name}.txt").write_bytes("".join(f"./images/{names[each]}.jpg\n" for each in samples).encode())
        for number, phase in enumerate(recipe.phases, 1):
            write_data_yaml(folder / f"phase{number}.yaml", {"train": f"phase{number}.txt", "val": "val.txt"}, classes)
            settings = _schedule(math.ceil(phase.length * epochs)) | {"batch": batch, "imgsz": params.model.imgsz}
            options = shlex.join(f"{key}={value}" for key, value in settings.items())
            commands.append(
                f'yolo detect train model={model} data=phase{number}.yaml {options} "$@" '
                f'project="$PWD/runs" name=phase{number} exist_ok=True'
            )
            model = f"runs/phase{number}/weights/last.pt"
        heading = [
            "#!/bin/sh",
            "# MODEL names the model to start from. Arguments, such as imgsz=640, go to every phase.",
            f"# The detector will be in {model}.",
            "set -e",
            'MODEL="${MODEL:-yolov8n.pt}"',
            'case "$MODEL" in /*) ;; *) [ ! -f "$MODEL" ] || MODEL="$PWD/$MODEL" ;; esac',
            'CDPATH= cd -- "$(dirname -- "$0")"',
        ]
        (folder / "train.sh").write_bytes("\n".join([*heading, *commands, ""]).encode())


def _schedule(epochs: int) -> dict[str, float]:
    """Ultralytics counts warm-up and the end of mosaic in epochs, which here are long and few."""
    plain = min(math.ceil(_WITHOUT_MOSAIC * epochs), epochs - 1)
    return {"epochs": epochs, "warmup_epochs": round(_WARM_UP * epochs, 2), "close_mosaic": plain}


def _copy(samples: Sequence[Sample], folder: Path, classes: Sequence[str]) -> dict[Sample, str]:
    writer, names = YoloWriter(folder, classes), {each: f"{n:06}" for n, each in enumerate(dict.fromkeys(samples))}
    (folder / "data.yaml").unlink()  # it would train on the real val split too

    def add(sample: Sample) -> None:
        writer.add(names[sample], sample.pixels(), [box for box in sample.objects if box.label in classes])

    list(in_threads(add, names))
    if any(box.weight != 1 for sample in names for box in sample.objects):
        log.warning("Ultralytics has no soft labels, so it will train on faint augmented objects at full weight.")
    return names
