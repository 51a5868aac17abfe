"""Renders with some changes made, as a dataset. The trial and the export are written by the same code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from gapguard.augment.edits import Editor
from gapguard.augment.methods import METHODS, Named, images_of, write_images
from gapguard.augment.sequences import LENGTH
from gapguard.augment.sources import Augmented, Sources
from gapguard.cache import Arrays
from gapguard.data.dataset import Dataset, Sample, in_content_order
from gapguard.data.images import resize
from gapguard.progress import in_threads, track
from gapguard.results import seed_from
from gapguard.training.mixture import Mixture
from gapguard.workspace import Workspace

METHOD = "advise"  # in the manifest
# The paper's methods by their names as changes, since `noise` is a factor too.
ADDITIONS = {"fade-to-noise" if method == "noise" else str(method): method for method in METHODS}

_ADDED_SHARE = 0.5  # of the renders' number, for one of the paper's methods
_MOST_COPIES = 4
_EXAMPLES_TO_TRY = 6
_MOST_VAE_STEPS = 300  # a full training would take half of the search's time


class EditedRenders:
    """A `change` is a factor, or one of the paper's methods, whose images are added."""

    def __init__(self, editor: Editor, real: Dataset, workspace: Workspace) -> None:
        self._editor, self._real, self._workspace = editor, real, workspace

    def write(
        self, frames: Sequence[Sample], changes: Sequence[str], out: Path, seed: int = 0, longest: int | None = None
    ) -> dict[str, Sample]:
        """Returns the frame that each edited render was made from, by its stem."""

        def edited(name: str) -> Named:
            frame, copy = listed[name]
            return name, self._editor.edited(frame, changes, seed * _MOST_COPIES + copy, longest)

        copies = self._listed(in_content_order(frames), "classes" in changes)
        listed = {f"render_{index:07d}": each for index, each in enumerate(copies)}
        renders = track(in_threads(edited, listed, ahead=8), "Editing", len(listed))
        params, count = self._workspace.params.augment, max(round(_ADDED_SHARE * len(listed)), 1)
        added = (
            images_of(method, self._sources(frames), count, params, self._workspace.cache, self._vae(method))
            for name, method in ADDITIONS.items()
            if name in changes
        )
        classes = sorted({*self._real.classes, *(box.label for frame in frames for box in frame.objects)})
        write_images(chain(renders, chain.from_iterable(added)), classes, out, METHOD, {"changes": list(changes)})
        return {name: frame for name, (frame, _) in listed.items()}

    def example(self, change: str) -> list[Augmented]:
        """A photograph, a render, and what the change makes of it."""
        editor, photograph = self._editor, self._editor.photographs.samples[0]
        frames = [frame for frame in editor.renders.samples if frame.objects] or editor.renders.samples
        if method := ADDITIONS.get(change):
            params, cache = self._workspace.params.augment, self._workspace.cache
            *_, (_, edited) = images_of(method, self._sources(frames), LENGTH // 2, params, cache, self._vae(method))
            used = dict(edited.sources)
            photograph, frame = used.get("real", photograph), used.get("synthetic", frames[0])
        else:
            frames = sorted(frames, key=editor.scarcity, reverse=True) if change == "classes" else frames
            pairs = [(frame, editor.edited(frame, [change], 0, editor.side)) for frame in frames[:_EXAMPLES_TO_TRY]]
            frame, edited = max(pairs, key=lambda pair: _distance(editor.pixels(pair[0], editor.side), pair[1].pixels))
            photograph = editor.photographs.samples[editor.model_of(frame, 0)]
        return [
            *(Augmented(editor.pixels(each, editor.side), each.objects, []) for each in (photograph, frame)),
            edited,
        ]

    def _listed(self, frames: Sequence[Sample], balances_classes: bool) -> Iterator[tuple[Sample, int]]:
        """Every frame once, and more often if its source has more weight or its class is too rare."""
        mixture = Mixture.of(self._workspace.params.train)
        weights = [mixture.weight_of(frame.source) for frame in frames]
        scarcity = [self._editor.scarcity(frame) if balances_classes else 1.0 for frame in frames]
        least_weight, least_scarcity = min(weights), max(min(scarcity), 1 / 2)
        for frame, weight, scarce in zip(frames, weights, scarcity, strict=True):
            copies = min(weight / least_weight * max(scarce / least_scarcity, 1), _MOST_COPIES)
            yield from ((frame, copy) for copy in range(int(copies + seed_from(frame.md5) % 100 / 100)))

    def _sources(self, frames: Sequence[Sample]) -> Sources:
        photographs = (replace(each, split="train") for each in self._editor.photographs.samples)
        return Sources(self._real.with_samples(photographs), self._real.with_samples(frames), self._editor.side)

    def _vae(self, method: str) -> Arrays | None:
        return self._short_vae if method == "mfda" else None

    @cached_property
    def _short_vae(self) -> Arrays:
        from gapguard.augment.vae import trained_vae

        params = self._workspace.params.augment.vae
        short = params.model_copy(update={"steps": min(params.steps, _MOST_VAE_STEPS)})
        return trained_vae(self._sources(self._editor.renders.samples), short, self._workspace.cache)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, resize(second, *first.shape[1::-1]))
