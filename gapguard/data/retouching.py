"""Changes to a frame that lose nothing, since each undoes itself."""

import posixpath
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from gapguard.data.dataset import Sample
from gapguard.data.formats.editing import UnwritableError
from gapguard.data.images import decode

RETOUCHES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "flip_frames": lambda pixels: pixels[::-1],
    "mirror_frames": lambda pixels: pixels[:, ::-1],
    "swap_red_blue": lambda pixels: np.dstack([pixels[..., 2::-1], pixels[..., 3:]]) if pixels.ndim == 3 else pixels,
}

_FINEST_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_JPEG_LEVELS = 1.0  # by which a pixel then differs on average, at most


def retouched(pixels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    for name in names:
        pixels = RETOUCHES[name](pixels)
    return np.ascontiguousarray(pixels)


def retouched_file(sample: Sample, names: Sequence[str]) -> bytes:
    """In its own format, with its depth and its transparency."""
    original, suffix = sample.path.read_bytes(), posixpath.splitext(sample.name)[1].lower().replace("jfif", "jpg")
    if (stored := cv2.imdecode(np.frombuffer(original, np.uint8), cv2.IMREAD_UNCHANGED)) is not None:
        content = cv2.imencode(suffix, retouched(stored, names), _FINEST_JPEG if "jp" in suffix else ())[1].tobytes()
        written, meant = decode(content).pixels, retouched(decode(original).pixels, names)
        if written.shape == meant.shape and cv2.absdiff(written, meant).mean() <= _JPEG_LEVELS:
            return content
    raise UnwritableError("its image would not look the same if it was saved again, as with an EXIF rotation")
