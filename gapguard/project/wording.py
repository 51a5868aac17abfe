"""How `init` ends: what it found, what that can decide, and what to run."""

import math
from collections.abc import Iterator

from gapguard.data.findings import condense, counted, name_some
from gapguard.params import Params
from gapguard.project.survey import Holding, Minutes, Survey

_TEAMS = {
    "mixed": "You train on real and synthetic data. A check tries that recipe, and reports transfer: "
    "F1 on real images from synthetic data alone.",
    "synthetic only": "You train on synthetic data alone, so all labelled real images but the test split score a "
    "check. It says if the detector finds too little in them to tell a change by.",
    "unlabelled": "You have no labelled real images, so F1 is not measured. A check holds a release's files, labels "
    "and frames to the accepted data, and warns if detectors then agree less on any photographs that you have. "
    "With about 100 labelled ones, run init again.",
}


def describe_survey(found: Survey, params: Params) -> Iterator[str]:
    sources = name_some((f"{name} ({images:,})" for name, images in found.synthetic.sources.items()), 8)
    yield f"Real data: {_holding(found.real) if found.real else 'none yet'}."
    yield f"Synthetic data: {_holding(found.synthetic)}; sources {sources}."
    known = found.real.classes if found.real else ()
    if known and (unknown := [label for label in found.synthetic.classes if label not in known]):
        yield f"The real data lacks the classes {name_some(unknown)}. Rename or drop them with data.classes."
    yield _TEAMS[found.team]
    if found.team != "unlabelled":
        yield _decisiveness(found, params.gate.max_f1_drop)
    if found.f1_margin and not params.data.group_by:
        yield "If some real images are frames of one video, they are fewer scenes: say which with data.group_by."
    yield from _scale(found)


def _scale(found: Survey) -> Iterator[str]:
    sizes = " and ".join(f"{side:.0f} px in {name} images" for name, side in found.box_px.items())
    yield f"Images are scaled to {found.imgsz} px (model.imgsz){f', where the median box is {sizes}' * bool(sizes)}."
    if found.window:
        yield f"Networks learn from windows of {found.window} px (model.window), and see whole frames as tiles."
    if len(found.box_px) == 2 and abs(math.log2(ratio := found.box_px["synthetic"] / found.box_px["real"])) >= 1:
        yield (
            f"Synthetic objects are {max(ratio, 1 / ratio):.1f} times {'larger' if ratio > 1 else 'smaller'} than real "
            "ones. A detector learns the sizes that it is shown: render them as they will be seen."
        )
    if found.blindness:
        yield found.blindness


def _holding(data: Holding) -> str:
    splits = ", ".join(f"{images:,} {split}" for split, images in data.splits.items())
    return f"{data.format} format; {splits} images; classes {name_some(data.classes, 8) or 'none'}"


def _decisiveness(found: Survey, max_f1_drop: float) -> str:
    where = "The real val split" if found.team == "mixed" else "Outside its test split, the real data"
    scenes = f"{where} has {counted(found.val_scenes, 'labelled scene')}"
    if found.f1_margin is None:
        return (
            f"{scenes}, so a check can judge a release's files and labels, but not its content. Add about 100 to val."
        )
    measured = f"{scenes}, on which a check measures a change in F1 to about ±{found.f1_margin:.2f}"
    if found.f1_margin <= max_f1_drop:
        return f"{measured}: enough to tell a loss of {max_f1_drop:g} (gate.max_f1_drop)."
    needed = 10 * math.ceil(found.val_scenes * (found.f1_margin / max_f1_drop) ** 2 / 10)
    return f"{measured}. It will often warn that it cannot tell a loss of {max_f1_drop:g}; about {needed} scenes would."


def describe_work(minutes: Minutes, found: Survey | None) -> Iterator[str]:
    if found and found.errors:
        yield "The data breaks the contract, so the pipeline would stop:"
        yield from (f"- {each.message}" for each in condense(found.errors))
        yield "Fix that until this passes, then run init again for the next steps:"
        return
    yield f"Here, a first check of 300 new images takes about {counted(minutes.check, 'minute')}, and later ones less."
    if found and not found.can_study:
        advises = "advises on the renderer and " * (found.val_scenes > 1)
        yield f"`dvc repro` without a target also {advises}searches for a recipe."
    else:
        yield (
            "`dvc repro` without a target also advises on the renderer, searches for a recipe and studies "
            f"seven augmentations, which takes about {counted(minutes.long_run, 'minute')}."
        )
    yield f"Next, the short run that every merge needs (about {counted(minutes.short_run, 'minute')}), and a commit:"
