"""Feature maps of views: in memory up to a limit, then in the disk cache, else computed again."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from gapguard.data.dataset import Sample
from gapguard.data.windows import Window
from gapguard.features.backbone import Backbone
from gapguard.features.runtime import torch_threads, training_layout
from gapguard.features.views import View, batch_size
from gapguard.process import cores
from gapguard.progress import in_threads, track

Maps = list[torch.Tensor]  # each height × width × channels

MEMORY_BYTES = 1_000_000_000


def cached_maps(view: View, backbone: Backbone) -> Maps | None:
    arrays = backbone.cache.get(backbone.key("maps", view.identity))
    return (
        [torch.from_numpy(arrays[str(level)]).view(backbone.dtype) for level in range(len(arrays))] if arrays else None
    )


class FeatureMaps:
    """The views of one call share a canvas. Trainings that run side by side can share one of these."""

    def __init__(self, backbone: Backbone, memory_bytes: int = MEMORY_BYTES) -> None:
        self._backbone = backbone
        self._memory_bytes = memory_bytes
        self._held: OrderedDict[tuple[object, ...], Maps] = OrderedDict()
        self.held_bytes = 0
        self._lock = threading.Lock()

    def prepare(self, views: Iterable[View]) -> None:
        """Compute what is not stored yet, decoding each image once."""
        with self._lock, torch_threads(cores()):
            missing = [view for view in dict.fromkeys(views) if self._stored(view) is None]
            for _ in track(self._compute(missing), "Computing features", len(missing)):
                pass

    def batch(self, views: Sequence[View]) -> list[torch.Tensor]:
        """One tensor a level, on the backbone's device."""
        with self._lock:
            found = {view: maps for view in views if (maps := self._stored(view))}
            found.update(self._compute([view for view in views if view not in found]))
        levels = zip(*(found[view] for view in views), strict=True)
        device = self._backbone.device
        stacked = (torch.stack(level).to(device).permute(0, 3, 1, 2) for level in levels)
        return [level.contiguous(memory_format=training_layout(device)) for level in stacked]

    def _stored(self, view: View) -> Maps | None:
        if view.identity in self._held:
            self._held.move_to_end(view.identity)
            return self._held[view.identity]
        if maps := cached_maps(view, self._backbone):
            self._hold(view, maps)
        return maps

    def _hold(self, view: View, maps: Maps) -> None:
        if view.identity not in self._held:
            self._held[view.identity] = maps
            self.held_bytes += sum(level.nbytes for level in maps)
        while self.held_bytes > self._memory_bytes:
            self.held_bytes -= sum(level.nbytes for level in self._held.popitem(last=False)[1])

    def _compute(self, views: Sequence[View]) -> Iterator[tuple[View, Maps]]:
        by_image = defaultdict(list)
        for view in views:
            by_image[view.sample.frame if isinstance(view.sample, Window) else view.sample].append(view)

        def render(sample: Sample) -> list[tuple[View, np.ndarray]]:
            pixels = sample.pixels()
            parts = (
                each.within(pixels) if isinstance(each := view.sample, Window) else pixels for view in by_image[sample]
            )
            return [(view, view.render(part)) for view, part in zip(by_image[sample], parts, strict=True)]

        rendered = (pair for pairs in in_threads(render, by_image, ahead=8) for pair in pairs)
        while views and (chunk := list(islice(rendered, batch_size(views[0].canvas)))):
            outputs = self._backbone(np.stack([canvas for _, canvas in chunk]))
            levels = [level.permute(0, 2, 3, 1).cpu() for level in outputs]
            for row, (view, _) in enumerate(chunk):
                maps = [level[row].clone(memory_format=torch.contiguous_format) for level in levels]
                # NumPy has no bf16, so the cache holds the bits.
                bits = {str(level): cells.view(torch.int16).numpy() for level, cells in enumerate(maps)}
                self._backbone.cache.put(self._backbone.key("maps", view.identity), bits)
                self._hold(view, maps)
                yield view, maps
