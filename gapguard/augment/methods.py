"""The seven methods by name, and writing what they make as a YOLO dataset with a manifest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from gapguard import results
from gapguard.augment import sequences
from gapguard.augment.patches import Patcher
from gapguard.augment.sources import Augmented, Sources
from gapguard.cache import Arrays, Cache
from gapguard.data.dataset import Dataset
from gapguard.data.load import MANIFEST
from gapguard.data.write import YoloWriter
from gapguard.errors import UsageError
from gapguard.files import new_folder, require_empty, require_outside
from gapguard.params import AugmentParams, Method, MethodParams, PatchParams
from gapguard.progress import in_threads, track

METHODS: tuple[Method, ...] = get_args(Method)
SEQUENCE_METHODS: tuple[Method, ...] = ("mixup", "noise", "mfda")

Named = tuple[str, Augmented]


@dataclass(frozen=True)
class AugmentResult:
    method: Method
    out: Path
    images: int
    boxes: int


def require_methods(names: Iterable[str]) -> None:
    for name in names:
        if name not in METHODS:
            raise UsageError(f"There is no method '{name}'. Choose from {', '.join(METHODS)}.")


def settings_of(method: Method, params: AugmentParams) -> MethodParams:
    return getattr(params, method.replace("-", "_"))


def _maker(
    method: Method, sources: Sources, params: AugmentParams, cache: Cache, vae: Arrays | None
) -> Callable[[int], list[Augmented]]:
    """Makes the n-th image or sequence. Each has its own seed, so a smaller count is a prefix of a larger."""
    settings = settings_of(method, params)
    if isinstance(settings, PatchParams):
        return Patcher(sources, "real" if method.endswith("rw") else "synthetic", "noise" in method, settings)
    if method == "noise":
        return partial(sequences.to_noise, sources, settings.seed)
    if method == "mixup":
        return partial(sequences.real_to_synthetic, sources, sequences.blend_pixels, settings.seed)
    from gapguard.augment.vae import Vae, trained_vae

    blend = Vae.from_arrays(vae or trained_vae(sources, params.vae, cache)).blend
    return partial(sequences.real_to_synthetic, sources, blend, settings.seed)


def images_of(
    method: Method, sources: Sources, count: int, params: AugmentParams, cache: Cache, vae: Arrays | None = None
) -> Iterator[Named]:
    length = sequences.LENGTH if method in SEQUENCE_METHODS else 1
    made = in_threads(_maker(method, sources, params, cache, vae), range(-(-count // length)), ahead=8)
    images = islice((image for sequence in made for image in sequence), count)
    return ((f"{method}_{index:07d}", image) for index, image in enumerate(images))


def write_images(images: Iterable[Named], classes: Sequence[str], out: Path, method: str, settings: Any) -> int:
    """Returns the number of boxes."""
    records, boxes = [], 0
    with new_folder(out) as folder:
        writer = YoloWriter(folder, classes)
        for name, image in images:
            file = writer.add(name, image.pixels, image.boxes)
            boxes += len(image.boxes)
            used = [{"domain": domain, "file": sample.name, "md5": sample.md5} for domain, sample in image.sources]
            records.append({"file": file, "weight": round(image.weight, 6), "sources": used})
        results.save(folder / MANIFEST, {"method": method, "params": settings, "images": records})
    return boxes


def write_augmented(
    method: Method,
    real: Dataset,
    synthetic: Dataset,
    count: int,
    out: Path,
    params: AugmentParams,
    cache: Cache,
    vae: Arrays | None = None,
) -> AugmentResult:
    if count < 1:
        raise UsageError(f"The count is {count}. Ask for at least 1 image.")
    require_outside(out, [real.root, synthetic.root])
    require_empty(out)
    images = images_of(method, Sources(real, synthetic, params.size), count, params, cache, vae)
    settings = {"size": params.size, **results.plain(settings_of(method, params))}
    classes = sorted({*real.classes, *synthetic.classes})
    return AugmentResult(method, out, count, write_images(track(images, method, count), classes, out, method, settings))
