"""Finding, downloading and naming pretrained weights. Random weights never stand in."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

from gapguard.cache import cache_home
from gapguard.errors import DownloadError, UsageError
from gapguard.files import write_file
from gapguard.progress import log

DEFAULT_BACKBONE = "yolov8n.pt"
FALLBACK = "timm/resnet18.a1_in1k"
INCEPTION = "inception"
TORCHVISION_INCEPTION = "timm/inception_v3.tv_in1k"

_ULTRALYTICS_ASSETS = "https://github.com/ultralytics/assets/releases/download"
_INCEPTION_ASSETS = "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights"
_INCEPTION_FILE = "pt_inception-2015-12-05-6726825d.pth"
# By the release that they are fetched from, which stays the same so that a pinned hash holds.
_STOCK_CHECKPOINTS = {
    "v8.3.0": r"yolo(v8|11)[nsmlx]\.pt|yolov5[nsmlx]u\.pt",
    "v8.4.0": r"yolo(v10|12|26)[nsmlx]\.pt|yolov3(-tiny|-spp)?u\.pt",
}
_TIMEOUT_SECONDS = (4, 20)  # to connect, and between bytes


@dataclass(frozen=True)
class Weights:
    name: str
    kind: Literal["ultralytics", "timm", "inception"]
    path: Path
    sha256: str


def backbone_weights(name: str | None, pinned_sha256: str | None = None) -> Weights:
    weights = _backbone(name) if name else _first_of(_backbone, "model.backbone", DEFAULT_BACKBONE, FALLBACK)
    if pinned_sha256 and weights.sha256 != pinned_sha256:
        raise UsageError(
            f"{weights.name} has the SHA-256 {weights.sha256}, but model.sha256 pins {pinned_sha256}. "
            "Restore those weights, or change the pin."
        )
    return weights


def classifier_weights(name: str | None) -> Weights:
    """The network behind FID, KID and the Inception Score."""
    defaults = INCEPTION, TORCHVISION_INCEPTION, FALLBACK
    return _classifier(name) if name else _first_of(_classifier, "measures.network", *defaults)


def _first_of(find: Callable[[str], Weights], key: str, *names: str) -> Weights:
    for name, fallback in pairwise(names):
        try:
            return find(name)
        except DownloadError:
            log.warning(f"{name} cannot be downloaded, so {fallback} takes its place. Set {key} to choose.")
    return find(names[-1])


def _backbone(name: str) -> Weights:
    if not name.endswith(".pt"):
        return _timm(name, "model.backbone", "an Ultralytics checkpoint (.pt)")
    if Path(name).is_file():
        return _weights(name, "ultralytics", Path(name))
    release = next((each for each, names in _STOCK_CHECKPOINTS.items() if re.fullmatch(names, name)), None)
    if release is None:
        raise UsageError(f"model.backbone: there is no file {name}. Check the path, or name {DEFAULT_BACKBONE}.")
    return _weights(name, "ultralytics", _download(f"{_ULTRALYTICS_ASSETS}/{release}", name))


def _classifier(name: str) -> Weights:
    if name == INCEPTION:
        return _weights(name, "inception", _download(_INCEPTION_ASSETS, _INCEPTION_FILE))
    if name.endswith(".pth") and Path(name).is_file():
        return _weights(name, "inception", Path(name))
    return _timm(name, "measures.network", f"'{INCEPTION}', a file of its weights (.pth),")


def _timm(name: str, key: str, alternative: str) -> Weights:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise UsageError(f"{key}: '{name}' is neither {alternative} nor a timm model such as {FALLBACK}.")
    _from_hub(name, "config.json")
    return _weights(name, "timm", _from_hub(name, "model.safetensors"))


def _from_hub(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(stored := try_to_load_from_cache(repository, file), str):
        return Path(stored)
    log.info(f"Downloading {file} of {repository}")
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise DownloadError(
            f"{repository} cannot be downloaded from the Hugging Face hub ({type(error).__name__}). "
            "Check its name and the network."
        ) from None


def _download(source: str, file: str) -> Path:
    import requests

    path = cache_home() / "weights" / file
    if not path.exists():
        url = f"{os.environ.get('GAPGUARD_WEIGHTS_MIRROR', source).rstrip('/')}/{file}"
        try:
            response = requests.get(url, timeout=_TIMEOUT_SECONDS)
            response.raise_for_status()
            if "text/html" in response.headers.get("Content-Type", ""):  # a proxy's sign-in page
                raise requests.HTTPError
        except requests.RequestException as error:
            raise DownloadError(
                f"{file} cannot be downloaded ({type(error).__name__}). Put it in {path.parent}, "
                "or set GAPGUARD_WEIGHTS_MIRROR to a server that has it."
            ) from None
        write_file(path, response.content)
    return path


def _weights(name: str, kind: Literal["ultralytics", "timm", "inception"], path: Path) -> Weights:
    path = path.absolute()
    return Weights(name, kind, path, _sha256(path, path.stat().st_mtime_ns))


@cache
def _sha256(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
