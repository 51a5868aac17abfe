"""The convolutional VAE whose latents MFDA interpolates.

Its latent is a map at an eighth of the image's size, not one vector: from a few hundred images, a vector
reconstructs the background and loses the objects. It runs on the CPU in fp32, so that a seed fixes its bytes.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from gapguard.augment.sequences import WEIGHTS
from gapguard.augment.sources import Sources
from gapguard.cache import Arrays, Cache
from gapguard.data.dataset import Sample, corners
from gapguard.measures.boxes import centres
from gapguard.params import VaeParams
from gapguard.progress import batches, log, track
from gapguard.results import digest

_STRIDE = 8
_CROP = 48
_BATCH = 16
_STEPS_CUT_AT_ONCE = 300
_KL_WEIGHT = 1e-4


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.SiLU(), nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), nn.Conv2d(width, width, 1))

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return input + super().forward(input)


class Vae(nn.Module):
    def __init__(self, latent_channels: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 48, 8, 4, 2),
            _Residual(48),
            nn.Conv2d(48, 96, 4, 2, 1),
            _Residual(96),
            nn.Conv2d(96, 2 * latent_channels, 1),
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(latent_channels, 96, 3, padding=1),
            _Residual(96),
            nn.ConvTranspose2d(96, 48, 4, 2, 1),
            _Residual(48),
            nn.ConvTranspose2d(48, 3, 8, 4, 2),
        )

    @classmethod
    def from_arrays(cls, state: Arrays) -> "Vae":
        vae = cls(state["decoder.0.weight"].shape[1])
        vae.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        return vae.eval()

    def encode(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The latent's mean and log variance."""
        return self.encoder(pixels).chunk(2, dim=1)

    @torch.no_grad()
    def blend(self, first: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
        height, width = first.shape[:2]
        padding = (0, 0), (0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0)
        start, end = self.encode(_to_tensor(np.pad(np.stack([first, last]), padding, "edge")))[0]
        decoded = self.decoder(torch.stack([weight * start + (1 - weight) * end for weight in WEIGHTS]))
        pixels = ((decoded[..., :height, :width] + 1) * 127.5).round().clamp(0, 255).byte()
        return list(pixels.permute(0, 2, 3, 1).contiguous().numpy())


def _to_tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1


def trained_vae(sources: Sources, params: VaeParams, cache: Cache) -> Arrays:
    contents = [[sample.digest for sample in samples] for samples in sources.samples.values()]
    return cache.fetch(digest("vae", contents, sources.size, params), lambda: _train(sources, params))


def _train(sources: Sources, params: VaeParams) -> Arrays:
    log.info(f"Training the VAE: {params.steps:,} steps")
    random = np.random.default_rng(params.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(params.seed)
        vae = Vae(params.latent_channels)
        optimiser = torch.optim.Adam(vae.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, params.steps + 20, pct_start=0.1)
        for batch in track(_batches(sources, params.steps, random), "Training the VAE", params.steps):
            mean, log_variance = vae.encode(batch)
            log_variance = log_variance.clamp(max=10) - 6  # starts nearly free of noise, which trains faster
            decoded = vae.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2
            optimiser.zero_grad()
            ((decoded - batch).square().mean() + _KL_WEIGHT * divergence).backward()
            torch.nn.utils.clip_grad_norm_(vae.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    return {name: tensor.numpy() for name, tensor in vae.state_dict().items()}


def _batches(sources: Sources, steps: int, random: np.random.Generator) -> Iterator[torch.Tensor]:
    """Cut image by image, since large frames would otherwise be decoded again for every crop."""
    for some in batches(range(steps), _STEPS_CUT_AT_ONCE):
        places = [_place(sources, random) for _ in range(len(some) * _BATCH)]
        crops = np.empty((len(places), _CROP, _CROP, 3), np.uint8)
        for row, (sample, centre, shift) in sorted(enumerate(places), key=lambda each: each[1][0].md5):
            crops[row] = _crop(sources.pixels(sample), centre, shift)
        yield from map(_to_tensor, np.split(crops, len(some)))


def _place(sources: Sources, random: np.random.Generator) -> tuple[Sample, np.ndarray, np.ndarray]:
    """Half of the crops are centred on an object, since objects are a small part of most images."""
    sample = sources.pick("real" if random.random() < 0.5 else "synthetic", random)
    on_object = sample.objects and random.random() < 0.5
    centre = random.choice(centres(corners(sample.objects))) if on_object else random.random(2)
    return sample, centre, random.uniform(-8, 8, 2)


def _crop(pixels: np.ndarray, centre: np.ndarray, shift: np.ndarray) -> np.ndarray:
    size = np.array(pixels.shape[1::-1])
    left, top = (centre * size + shift - _CROP / 2).clip(0, (size - _CROP).clip(0)).astype(int)
    crop = pixels[top : top + _CROP, left : left + _CROP]
    return np.pad(crop, ((0, _CROP - crop.shape[0]), (0, _CROP - crop.shape[1]), (0, 0)), "edge")
