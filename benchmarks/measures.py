"""The gap measures beside their peers. A time counts only where both sides give the same value."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from unittest.mock import patch

import numpy as np
import torch
from pytorch_fid import fid_score, inception
from scipy.spatial.distance import pdist
from scipy.special import expit
from skimage.color import rgb2gray
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import structural_similarity_index_measure

from benchmarks.harness import Row, cars, duration, empty_cache, fastest, report, timed, times
from gapguard import api
from gapguard.cache import Cache
from gapguard.data.images import read_rgb, resize
from gapguard.features.classifier import Classifier
from gapguard.features.weights import classifier_weights
from gapguard.measures.bce import BceSums
from gapguard.measures.catalogue import PAIRWISE
from gapguard.measures.frechet import frechet_distance

ALL_PAIRS = 10**9


def latents(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, 256), np.float32)


def beside(what: str, ours: tuple, name: str, peer: tuple, target: str, tolerance: float = 1e-9) -> Row:
    np.testing.assert_allclose(ours[1], peer[1], rtol=0, atol=tolerance)
    return Row(what, duration(ours[0]), f"{name}, {duration(peer[0])}", times(peer[0] / ours[0]), target)


def bce() -> Iterator[Row]:
    vectors = latents(2000)
    pairs = len(vectors) * (len(vectors) - 1)

    def terms() -> tuple[np.ndarray, ...]:
        p = expit(vectors.astype(np.float64))
        return p, 1 - p, np.log(p), np.log1p(-p)

    def loop() -> float:
        rows = list(zip(*terms(), strict=True))
        total = sum(x[0] @ y[2] + x[1] @ y[3] + y[0] @ x[2] + y[1] @ x[3] for x, y in combinations(rows, 2))
        return -total / pairs / vectors.shape[1]

    def matrix() -> float:
        p, q, log_p, log_q = terms()
        table = p @ log_p.T + q @ log_q.T
        return -(table.sum() - table.trace()) / pairs / vectors.shape[1]

    ours, by_matrix = fastest(lambda: BceSums.of_latents(vectors).mean(), matrix, rounds=15)
    yield beside("Latent BCE mean, 2,000 × 256", ours, "a loop over pairs", timed(loop), "1,000×")
    yield beside("Latent BCE mean, 2,000 × 256", ours, "the n×n product", by_matrix, "10×")


def growth() -> Iterator[Row]:
    small, large = (partial(PAIRWISE["latent"]["bce"], latents(count)) for count in (10_000, 100_000))
    (at_small, _), (at_large, value) = fastest(small, large)
    assert value.exact and value.std_exact
    what = "Latent BCE mean and sd, 100,000 × 256"
    yield Row(what, duration(at_large), f"10,000, {duration(at_small)}", times(at_large / at_small), "about 10×")
    tracemalloc.start()
    large()
    yield Row("Its memory beyond the vectors", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB", target="1 GB")
    tracemalloc.stop()


def ssim() -> Iterator[Row]:
    files = sorted((cars() / "synthetic/town3/images").iterdir())[:100]
    pixels = np.stack([resize(read_rgb(file), 256, 256) for file in files])
    images = pixels / np.float32(255)

    def scikit_image(rgb: np.ndarray) -> float:
        options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
        return np.mean([structural_similarity(x, y, **options) for x, y in combinations(rgb2gray(rgb), 2)])

    def torchmetrics() -> float:
        grey = torch.from_numpy(rgb2gray(images))[:, None]
        total = 0.0
        for batch in torch.combinations(torch.arange(len(grey))).split(8):
            _, maps = structural_similarity_index_measure(*grey[batch.T], data_range=1.0, return_full_image=True)
            total += maps[..., 5:-5, 5:-5].mean(dim=(1, 2, 3)).sum().item()  # it pads where scikit-image crops
        return total / (len(grey) * (len(grey) - 1) / 2)

    [ours] = fastest(lambda: PAIRWISE["image"]["ssim"](images, None, ALL_PAIRS).mean, rounds=5)
    what = f"SSIM, all pairs of {len(images)} images at 256 px"
    for name, rgb in (("8-bit", pixels), ("float32", images)):  # it takes 8-bit images to float64
        yield beside(what, ours, f"scikit-image on {name}", timed(partial(scikit_image, rgb)), "30×", 1e-5)
    yield beside(what, ours, "torchmetrics", timed(torchmetrics), "1×", 1e-4)


def jsd() -> Iterator[Row]:
    vectors = latents(2000)
    ours, peer = fastest(
        lambda: PAIRWISE["latent"]["jsd"](vectors, None, ALL_PAIRS).mean,
        lambda: np.mean(pdist(expit(vectors.astype(np.float64)), "jensenshannon") ** 2),
        rounds=2,
    )
    yield beside("Latent JSD, all pairs of 2,000 × 256", ours, "SciPy's `pdist`", peer, "3×")


def fid() -> Iterator[Row]:
    """On seeded weights, which cost what the published ones do."""
    folders = [cars() / "synthetic/town3", cars() / "real/test"]
    torch.manual_seed(0)
    seeded = inception._inception_v3(num_classes=1008, aux_logits=False, weights=None)
    for layer in seeded.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)

    with empty_cache() as scratch:
        torch.save(seeded.state_dict(), weights := scratch / "seeded.pth")

        def ours() -> float | None:
            classifier = Classifier(classifier_weights(str(weights)), torch.device("cpu"), Cache(1))
            sides = [classifier.outputs(api.load_dataset(folder).samples, "features") for folder in folders]
            return frechet_distance(*sides).mean

        def peer() -> float:
            with patch.object(inception, "load_state_dict_from_url", lambda *_, **__: torch.load(weights)):
                paths = [str(folder / "images") for folder in folders]
                return fid_score.calculate_fid_given_paths(paths, 50, "cpu", 192, num_workers=2)

        cold, [cached], theirs = timed(ours), fastest(ours), timed(peer)
    yield beside("FID-192 of two folders, cold", cold, "pytorch-fid", theirs, "1×", 1e-3)
    yield beside("FID-192 of two folders, cached", cached, "pytorch-fid", theirs, "10×", 1e-3)


if __name__ == "__main__":
    report(bce, growth, ssim, jsd, fid)
