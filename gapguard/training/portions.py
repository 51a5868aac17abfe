"""What a training sees of a recipe: a sample of large synthetic data, and windows of frames with small objects."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.sampling import drawn, is_large
from gapguard.data.windows import Cutter
from gapguard.training.recipe import REAL, Recipe


def sampled(recipes: Sequence[Recipe], sample: int | None, portion: int = 0) -> list[Recipe]:
    """Each source keeps its share of the draws. If one recipe is sampled all are, so that none has more variety.

    Each `portion` has other frames.
    """
    sizes = (sum(len(each) for name, each in recipe.sources.items() if name != REAL) for recipe in recipes)
    if not sample or not any(is_large(size, sample) for size in sizes):
        return list(recipes)
    return [_sampled(recipe, sample, portion) for recipe in recipes]


def _sampled(recipe: Recipe, sample: int, portion: int) -> Recipe:
    weights = {name: weight for phase in recipe.phases for name, weight in phase.weights.items() if name != REAL}
    counts = {name: math.ceil(sample * weight / sum(weights.values())) for name, weight in weights.items() if weight}
    pools = {name: drawn(recipe.sources[name], count, portion * count) for name, count in counts.items()}
    return replace(recipe, sources={**recipe.sources, **pools})


def windowed(recipe: Recipe, cutter: Cutter, windows: int) -> Recipe:
    """Real data gets about so many windows, and so does what each phase adds. No frame gets less than one."""
    sources = dict(recipe.sources)
    cut: set[str] = set()
    for phase in recipe.phases:
        new = [name for name in phase.weights if name not in cut]
        frames = sum(len(sources[name]) for name in new if name != REAL)
        for name in new:
            each = max(round(windows / max(len(sources[name]) if name == REAL else frames, 1)), 1)
            sources[name] = [window for frame in sources[name] for window in cutter.lessons(frame, each)]
        cut.update(new)
    return replace(recipe, sources=sources)
