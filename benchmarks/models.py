"""Embedding beside a plain forward pass, and the light and cached engines beside the stock trainer."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import timm
import torch

from benchmarks.harness import NETWORK, POOLED, Row, cars, empty_cache, fastest, params, report, timed, times
from gapguard import api
from gapguard.cache import Cache
from gapguard.data.dataset import Sample
from gapguard.data.images import fit
from gapguard.features.backbone import Backbone
from gapguard.features.latents import Embedding, embed
from gapguard.features.runtime import has_bf16
from gapguard.features.views import BATCH, PADDING
from gapguard.workspace import Workspace

PRECISIONS = ("bf16", "fp32") if has_bf16(torch.device("cpu")) else ("fp32",)
STEPS = 300


def embedding() -> Iterator[Row]:
    """From files to vectors. The plain pass letterboxes to a square, as Ultralytics does, and is not timed decoding."""
    parts = ("real", "synthetic/town1", "synthetic/town3")
    real, accepted, release = (api.load_dataset(cars() / part).split("train") for part in parts)
    samples = real + accepted + release
    backbones = [Workspace(params(f"model.precision={each}", "model.device=cpu")).backbone for each in PRECISIONS]
    network = timm.create_model(f"hf-hub:{NETWORK}", pretrained=True, num_classes=0).eval()
    squares = np.stack([_letterboxed(sample, backbones[0].imgsz) for sample in samples])
    batches = (torch.from_numpy(squares).permute(0, 3, 1, 2) / 255).contiguous().split(BATCH)

    @torch.no_grad()
    def plain() -> list[torch.Tensor]:
        return [network(batch) for batch in batches]

    def cold(backbone: Backbone) -> Embedding:
        with empty_cache():
            backbone.cache = Cache(1)
            return embed(samples, backbone)

    (peer, _), *ours = fastest(plain, *(partial(cold, backbone) for backbone in backbones))
    changes = []
    for precision, backbone, (seconds, result) in zip(PRECISIONS, backbones, ours, strict=True):
        rate, plain_rate = f"{len(samples) / seconds:.0f} images/s", f"plain fp32, {len(samples) / peer:.0f} images/s"
        yield Row(f"Embedding, {precision}", rate, plain_rate, times(peer / seconds), "3×" * (precision == "bf16"))
        with empty_cache():
            backbone.cache = Cache(1)
            changes.append(result.bce_sums.mean() - embed(real + accepted, backbone).bce_sums.mean())
    if len(changes) == 2:
        apart = f"{abs(changes[0] / changes[1] - 1):.1%} apart"
        yield Row("Change in BCE from town3, bf16", f"{changes[0]:.3e}", f"fp32, {changes[1]:.3e}", apart, "5%")


def _letterboxed(sample: Sample, side: int) -> np.ndarray:
    pixels = fit(sample.pixels(), side)
    margins = (0, side - pixels.shape[0]), (0, side - pixels.shape[1]), (0, 0)
    return np.pad(pixels, margins, constant_values=PADDING)


def training() -> Iterator[Row]:
    """The whole of `train` at equal steps and batch size, scoring included. The stock trainer runs in fp32."""

    def train(*overrides: str) -> tuple[float, float]:
        seconds, f1 = timed(partial(_f1, f"train.steps={STEPS}", f"train.batch={BATCH}", *overrides))
        return STEPS * BATCH / seconds, f1

    with empty_cache():
        _f1("train.engine=ultralytics", "train.steps=1")  # so that no row pays for the imports
    with empty_cache():
        stock_rate, stock_f1 = train("train.engine=ultralytics")
    for precision, (engine, target) in product(PRECISIONS, {"light": "25×", "cached": "8×"}.items()):
        with empty_cache():
            for state, seed in (("cold", 0), ("features cached", 1)):
                rate, f1 = train(f"train.engine={engine}", f"model.precision={precision}", f"train.seed={seed}")
                yield Row(
                    f"`{engine}`, {precision}, {state}",
                    f"{rate:.0f} images/s, F1 {f1:.2f}",
                    f"stock trainer, {stock_rate:.0f} images/s, F1 {stock_f1:.2f}",
                    times(rate / stock_rate),
                    target * (precision == PRECISIONS[0] and seed == 1),
                )


def light_against_cached() -> Iterator[Row]:
    """Test F1 at each engine's own defaults, for three seeds."""
    with empty_cache():
        light, cached = (
            [_f1(f"train.engine={engine}", f"train.seed={seed}") for seed in range(3)] for engine in ("light", "cached")
        )
    ours, theirs = (f"{np.mean(side):.3f} ({', '.join(f'{f1:.3f}' for f1 in side)})" for side in (light, cached))
    yield Row("F1 of `light`", ours, f"`cached`, {theirs}", f"{np.mean(light) - np.mean(cached):+.3f}", "−0.05")


def _f1(*overrides: str) -> float:
    return api.train(
        cars() / "real",
        params("model.device=cpu", *POOLED, *overrides),
        add=[cars() / "synthetic/town1"],
        compare=False,
    ).f1


if __name__ == "__main__":
    report(embedding, training, light_against_cached)
