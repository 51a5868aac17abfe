"""The parameters, cache and backbone of one run: built once, and passed down."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gapguard.cache import Cache
from gapguard.data.dataset import NO_REAL, Dataset
from gapguard.data.load import load_folder, require_readable
from gapguard.data.split import ensure_split
from gapguard.data.windows import Cutter
from gapguard.params import Params

# These import torch, which `validate` and an unchanged release never need.
if TYPE_CHECKING:
    from gapguard.features.backbone import Backbone
    from gapguard.features.feature_maps import FeatureMaps

Source = Dataset | Path | str


class Workspace:
    def __init__(self, params: Params) -> None:
        self.params = params
        self.cache = Cache(params.cache.max_gb)
        self.is_on_ray = params.compute.engine == "ray"
        self.seen: set[str] = set()  # the files of the frames that networks were shown
        model = params.model
        self.cutter = Cutter(model.imgsz, model.input_side) if model.input_side < model.imgsz else None

    def load(
        self, source: Source | None, real: bool = False, is_release: bool = False, most: int | None = None
    ) -> Dataset:
        if source is None:
            return NO_REAL
        dataset = source
        if not isinstance(dataset, Dataset):
            dataset = load_folder(Path(dataset), self.params.data, self.cache, is_release, self.is_on_ray, most)
        return ensure_split(dataset, self.params.data, self.params.contract.duplicate_tolerance) if real else dataset

    def load_readable(self, real: Source | None, *others: Source, most: int | None = None) -> list[Dataset]:
        """Of each of the `others`, at `most` so many images."""
        datasets = [self.load(real, real=True), *(self.load(each, most=most) for each in others)]
        require_readable(datasets)
        return datasets

    @cached_property
    def backbone(self) -> Backbone:
        from gapguard.features.backbone import Backbone

        return Backbone(self.params.model, self.cache)

    @cached_property
    def maps(self) -> FeatureMaps:
        from gapguard.features.feature_maps import FeatureMaps

        return FeatureMaps(self.backbone)
