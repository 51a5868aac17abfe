"""Where networks run, in what precision, and how they are made fast for inference."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import torch
from torch import nn

from gapguard.errors import UsageError
from gapguard.models.weights import Weights
from gapguard.progress import cores, log

Precision = Literal["bf16", "fp32"]
Job = TypeVar("Job")
Result = TypeVar("Result")

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}

GENERATOR_LOCK = threading.Lock()  # building a network draws from the one generator that all threads share
_MOST_AT_ONCE = 4  # more would only queue for the interpreter


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind in present if present[kind]) if name == "auto" else name)
    if not present[device.type]:
        raise UsageError(f"model.device is {name}, but this machine has none. Set it to auto.")
    return device


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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


def side_by_side(train: Callable[[Job], Result], jobs: Sequence[Job], device: torch.device) -> list[Result]:
    """One thread a training. A small head uses the cores better so, and its result does not depend on their number."""
    if device.type != "cpu":
        return list(map(train, jobs))

    def alone(job: Job) -> Result:
        with torch_threads(1):
            return train(job)

    # One more than the cores, so that three seeds on two cores leave none idle.
    with torch_threads(1), ThreadPoolExecutor(min(cores() + 1, _MOST_AT_ONCE)) as pool:
        return list(pool.map(alone, jobs))


def load_timm(weights: Weights, **options: Any) -> Any:
    import timm

    return timm.create_model(f"local-dir:{weights.path.parent}", pretrained=True, **options).eval()


def fold_batch_norms(network: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse
    from torch.fx.proxy import TraceError

    try:
        return fuse(network.eval())
    except TraceError:  # a network that branches on its input runs as it is
        return network


def for_inference(network: Any, device: torch.device, dtype: torch.dtype) -> nn.Module:
    return network.eval().requires_grad_(False).to(device, dtype, memory_format=torch.channels_last)


class Normalise(nn.Module):
    """Takes pixels in [0, 1] to the range that a timm model was trained on."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(config["mean"]))
        self.register_buffer("std", torch.tensor(config["std"]))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # Along whole rows: broadcasting over three channels-last values cannot use vector instructions.
        count, _, height, width = pixels.shape
        rows = pixels.permute(0, 2, 3, 1).reshape(count, height, width * 3)
        rows = (rows - self.get_buffer("mean").repeat(width)).div_(self.get_buffer("std").repeat(width))
        return rows.view(count, height, width, 3).permute(0, 3, 1, 2)
