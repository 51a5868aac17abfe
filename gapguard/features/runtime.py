"""Where networks run, in what precision, and on how many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch

from gapguard.errors import UsageError
from gapguard.features.weights import Weights
from gapguard.process import cores
from gapguard.progress import log

Precision = Literal["bf16", "fp32"]

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}

GENERATOR_LOCK = threading.Lock()  # building a network draws from the one generator that all threads share


def choose_device(name: str) -> torch.device:
    torch.set_num_threads(min(torch.get_num_threads(), cores()))  # torch does not look at a container's quota
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind in present if present[kind]) if name == "auto" else name)
    if not present[device.type]:
        raise UsageError(f"model.device is {name}, but this machine has none. Set it to auto.")
    if device.type == "cuda":
        # By default, cuDNN rounds fp32 to 10 bits. Features would then depend on the device and on their batch.
        torch.backends.cudnn.allow_tf32 = False
    return device


def training_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it gives BatchNorm wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Without oneDNN, torch has only reference kernels for bf16, whatever the processor can do.
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    # The question is private to torch. Should it go, the answer is no.
    return device.type == "cpu" and has_onednn and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def choose_precision(name: Literal["auto", "bf16", "fp32"], device: torch.device) -> Precision:
    if name == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if name == "bf16" and not has_bf16(device):
        log.warning("model.precision is bf16, which this processor emulates slowly. fp32 is faster here.")
    return name


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def load_timm(weights: Weights, **options: Any) -> Any:
    import timm

    return timm.create_model(f"local-dir:{weights.path.parent}", pretrained=True, **options).eval()
