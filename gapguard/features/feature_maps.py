"""Feature maps of views. They are read from the disk cache straight into each batch, so they take no memory here."""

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
from gapguard.features.views import Canvas, View, batch_size
from gapguard.process import cores
from gapguard.progress import in_threads, track

Maps = Sequence[np.ndarray]  # the bytes of each level, in rows, columns and channels

MEMORY_BYTES = 1_000_000_000


def _empty(count: int, canvas: Canvas, backbone: Backbone) -> list[torch.Tensor]:
    shapes = ((count, canvas[1] // stride, canvas[0] // stride, channels) for stride, channels in backbone.levels)
    return [torch.empty(shape, dtype=backbone.dtype) for shape in shapes]


def _bytes(levels: Iterable[torch.Tensor]) -> list[Maps]:
    """By view. NumPy has no bf16."""
    return list(zip(*(level.view(torch.uint8).numpy() for level in levels), strict=True))


def _key(view: View, backbone: Backbone) -> str:
    return backbone.key("map bytes", view.identity)


def cached_maps(view: View, backbone: Backbone) -> list[torch.Tensor] | None:
    levels = _empty(1, view.canvas, backbone)
    return [level[0] for level in levels] if backbone.cache.read_into(_key(view, backbone), _bytes(levels)[0]) else None


class FeatureMaps:
    """The views of one call share a canvas. Trainings that run side by side can share one of these.

    Only what a full or read-only cache has lost is held in memory, up to `memory_bytes`.
    """

    def __init__(self, backbone: Backbone, memory_bytes: int = MEMORY_BYTES) -> None:
        self._backbone, self._memory_bytes = backbone, memory_bytes
        self._keys: dict[tuple[object, ...], str] = {}  # of those that were computed or found sound, by identity
        self._held: OrderedDict[tuple[object, ...], Maps] = OrderedDict()
        self.held_bytes = 0
        self._lock = threading.RLock()

    def prepare(self, views: Iterable[View]) -> None:
        """Compute what is not stored yet, decoding each image once."""
        if new := {view.identity: view for view in views if view.identity not in self._keys}:
            with self._lock, torch_threads(cores()):
                missing = [
                    view for identity, view in new.items() if identity not in self._keys and not self._find(view)
                ]
                for _ in track(self._compute(missing), "Computing features", len(missing)):
                    pass

    def batch(self, views: Sequence[View]) -> list[torch.Tensor]:
        """One tensor a level, on the backbone's device."""
        self.prepare(views)
        levels = _empty(len(views), views[0].canvas, self._backbone)
        lost = [(view, row) for view, row in zip(views, _bytes(levels), strict=True) if not self._read(view, row)]
        if lost:
            with self._lock:
                computed = dict(self._compute([view for view, _ in lost]))
            for view, row in lost:
                _copy(computed[view], row)
        device = self._backbone.device
        return [
            each.to(device).permute(0, 3, 1, 2).contiguous(memory_format=training_layout(device)) for each in levels
        ]

    def _find(self, view: View) -> bool:
        if found := cached_maps(view, self._backbone):
            self._keys[view.identity] = _key(view, self._backbone)
        return bool(found)

    def _read(self, view: View, into: Maps) -> bool:
        if held := self._held.get(view.identity):
            _copy(held, into)
        return bool(held) or self._backbone.cache.read_into(self._keys[view.identity], into, check=False)

    def _store(self, view: View, maps: Maps) -> None:
        was_lost, key = view.identity in self._keys, _key(view, self._backbone)
        if (not self._backbone.cache.write(key, maps) or was_lost) and view.identity not in self._held:
            self._held[view.identity] = [level.copy() for level in maps]
            self.held_bytes += sum(level.nbytes for level in maps)
            while self.held_bytes > self._memory_bytes:
                self.held_bytes -= sum(level.nbytes for level in self._held.popitem(last=False)[1])
        self._keys[view.identity] = key

    def _compute(self, views: Sequence[View]) -> Iterator[tuple[View, Maps]]:
        by_frame = defaultdict(list)
        for view in views:
            by_frame[view.sample.frame if isinstance(view.sample, Window) else view.sample].append(view)

        def render(frame: Sample) -> list[tuple[View, np.ndarray]]:
            pixels = frame.pixels()
            return [
                (view, view.render(view.sample.within(pixels) if isinstance(view.sample, Window) else pixels))
                for view in by_frame[frame]
            ]

        rendered = (pair for pairs in in_threads(render, by_frame, ahead=4) for pair in pairs)
        while views and (chunk := list(islice(rendered, batch_size(views[0].canvas)))):
            outputs = self._backbone(np.stack([canvas for _, canvas in chunk]))
            rows = _bytes(level.permute(0, 2, 3, 1).cpu().contiguous() for level in outputs)
            for (view, _), maps in zip(chunk, rows, strict=True):
                self._store(view, maps)
                yield view, maps


def _copy(maps: Maps, into: Maps) -> None:
    for level, target in zip(maps, into, strict=True):
        target[...] = level
