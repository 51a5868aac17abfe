"""Latent vectors of images and of the objects in them, computed once for each image's content."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapguard.data.dataset import Sample, corners
from gapguard.data.images import fitted_size
from gapguard.features.backbone import STRIDE, Backbone
from gapguard.features.feature_maps import cached_maps
from gapguard.features.views import BATCH, View, batches_of_one_shape
from gapguard.measures.bce import BceSums
from gapguard.progress import in_threads, log, track

_WHOLE_IMAGE = np.array([[0.0, 0.0, 1.0, 1.0]])


@dataclass(frozen=True)
class Embedding:
    vectors: np.ndarray  # one row an image
    bce_sums: BceSums


def embed(samples: Sequence[Sample], backbone: Backbone) -> Embedding:
    """The backbone's last feature map, averaged over each image. Only images new to the cache are run."""
    vectors = np.empty((len(samples), backbone.channels[-1]), np.float32)
    rows = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[sample.md5].append(row)
    missing = []
    for copies in rows.values():
        if (stored := stored_latent(samples[copies[0]], backbone)) is not None:
            vectors[copies] = stored
        else:
            missing.append(samples[copies[0]])
    for sample, cells in _last_maps(missing, backbone):
        vectors[rows[sample.md5]] = _store_latent(sample, cells, backbone)
    return Embedding(vectors, BceSums.of_latents(vectors))


def embed_objects(samples: Sequence[Sample], backbone: Backbone) -> tuple[np.ndarray, np.ndarray]:
    """The same map averaged under each box: one vector and one class name an object."""

    def key(sample: Sample) -> str:
        return backbone.key("objects", sample.md5, corners(sample.objects))

    samples = [sample for sample in samples if sample.objects]
    stored = {sample: backbone.cache.get(key(sample)) or {} for sample in samples}
    for sample, cells in _last_maps([sample for sample in samples if not stored[sample]], backbone):
        stored[sample] = {"vectors": _pool(cells, corners(sample.objects), sample, backbone.imgsz)}
        backbone.cache.put(key(sample), stored[sample])
        _store_latent(sample, cells, backbone)  # it comes free
    none = np.empty((0, backbone.channels[-1]), np.float32)
    labels = np.array([box.label for sample in samples for box in sample.objects], dtype=object)
    return np.concatenate([none, *(stored[sample]["vectors"] for sample in samples)]), labels


def stored_latent(sample: Sample, backbone: Backbone) -> np.ndarray | None:
    return (backbone.cache.get(backbone.key("latent", sample.md5)) or {}).get("vector")


def _store_latent(sample: Sample, cells: np.ndarray, backbone: Backbone) -> np.ndarray:
    vector = _pool(cells, _WHOLE_IMAGE, sample, backbone.imgsz)[0]
    backbone.cache.put(backbone.key("latent", sample.md5), {"vector": vector})
    return vector


def _last_maps(samples: Sequence[Sample], backbone: Backbone) -> Iterator[tuple[Sample, np.ndarray]]:
    if samples:
        log.info(f"Embedding {len(samples):,} new images")
    missing = []
    for sample in samples:  # a detector may have looked at it already
        if stored := cached_maps(View.whole(sample, backbone.imgsz), backbone):
            yield sample, stored[-1].float().numpy()
        else:
            missing.append(sample)
    batches = batches_of_one_shape(missing, backbone.imgsz)
    canvases = in_threads(
        lambda sample: View.whole(sample, backbone.imgsz).render(sample.pixels()),
        (sample for batch in batches for sample in batch),
        ahead=4 * BATCH,
    )
    for batch in track(batches, "Embedding"):
        maps = backbone(np.stack([next(canvases) for _ in batch]))[-1]
        yield from zip(batch, maps.permute(0, 2, 3, 1).float().cpu().numpy(), strict=True)


def _pool(cells: np.ndarray, xyxyn: np.ndarray, sample: Sample, imgsz: int) -> np.ndarray:
    """Each cell counts by the area that it shares with the region, so padding counts for nothing."""
    width, height = fitted_size(sample.facts.width, sample.facts.height, imgsz)

    def shares(start: np.ndarray, end: np.ndarray, count: int) -> np.ndarray:
        edges = np.arange(count + 1) * STRIDE
        overlap = np.diff(np.clip(edges, start[:, None], end[:, None]))
        return overlap / overlap.sum(axis=1, keepdims=True)

    rows = shares(xyxyn[:, 1] * height, xyxyn[:, 3] * height, cells.shape[0])
    columns = shares(xyxyn[:, 0] * width, xyxyn[:, 2] * width, cells.shape[1])
    areas = (rows[:, :, None] * columns[:, None, :]).reshape(len(xyxyn), -1)
    return np.einsum("rc,cd->rd", areas.astype(np.float32), cells.reshape(-1, cells.shape[2]))
