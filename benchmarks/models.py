"""Embedding beside a plain forward pass, and the cached engine beside the stock trainer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import timm
import torch

from benchmarks.harness import NETWORK, Row, cars, empty_cache, fastest, params, report, timed, times
from gapguard import api
from gapguard.cache import Cache
from gapguard.data.dataset import Sample
from gapguard.data.images import fit
from gapguard.models.backbone import Backbone
from gapguard.models.latents import Embedding, embed
from gapguard.models.runtime import has_bf16
from gapguard.models.views import BATCH, PADDING

PRECISIONS = ("bf16", "fp32") if has_bf16(torch.device("cpu")) else ("fp32",)
STEPS = 300


def embedding() -> Iterator[Row]:
    """From files to vectors. The plain pass letterboxes to a square, as Ultralytics does, and is not timed decoding."""
    parts = ("real", "synthetic/town1", "synthetic/town3")
    real, accepted, release = (api.load_dataset(cars() / part).split("train") for part in parts)
    samples = real + accepted + release
    backbones = [Backbone.of(params(f"model.precision={precision}", "model.device=cpu")) for precision in PRECISIONS]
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
        settings = params(f"train.steps={STEPS}", f"train.batch={BATCH}", "model.device=cpu", *overrides)
        seconds, result = timed(lambda: api.train(cars() / "real", settings, add=[cars() / "synthetic/town1"]))
        return STEPS * BATCH / seconds, result.f1

    with empty_cache():
        stock_rate, stock_f1 = train("train.engine=ultralytics")
    for precision in PRECISIONS:
        with empty_cache():
            for state, seed in (("cold", 0), ("features cached", 1)):
                rate, f1 = train(f"model.precision={precision}", f"train.seed={seed}")
                yield Row(
                    f"Training, {precision}, {state}",
                    f"{rate:.0f} images/s, F1 {f1:.2f}",
                    f"stock trainer, {stock_rate:.0f} images/s, F1 {stock_f1:.2f}",
                    times(rate / stock_rate),
                    "8×" * (precision == "bf16" and seed == 1),
                )


if __name__ == "__main__":
    report(embedding, training)
