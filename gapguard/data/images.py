"""Decoding images, and the few facts about each that the contract and the report need."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from gapguard.cache import Arrays, Cache
from gapguard.errors import BadDataError
from gapguard.results import digest

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 1_000_000_000
THUMBNAIL_SIDE = 32

# Naming the decoders keeps Pillow from handing a disguised EPS file to Ghostscript.
_DECODERS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_SENSOR_BITS = (8, 10, 12, 14, 16)
_FEWEST_LEVELS = 32
_TIFF_BITS, _PNG_BITS_AT = 258, 24

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter


class UnreadableImageError(BadDataError):
    pass


@dataclass(frozen=True)
class ImageFacts:
    width: int
    height: int
    brightness: float  # mean grey level, 0 to 255
    contrast: float  # standard deviation of the grey levels
    sharpness: float  # the Laplacian's standard deviation at 256 px, over the contrast
    thumbnail: np.ndarray
    rescaled: bool = False  # from a part of the 16-bit range
    grey_range: float = 255.0  # from the darkest pixel to the brightest
    transparent: float = 0.0  # the share of its pixels that are


class Decoded(NamedTuple):
    pixels: np.ndarray  # upright 8-bit RGB, height × width × 3
    rescaled: bool
    transparent: float


def decode(content: bytes) -> Decoded:
    too_large = f"it has more than {MAX_PIXELS:,} pixels; scale it down or tile it"
    try:
        with Image.open(io.BytesIO(content), formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError(too_large)
            if image.mode == "F":
                raise UnreadableImageError("it holds floating-point values; save it with 8 or 16 bits")
            pixels, transparent = _pixels(image, content), _transparent_share(image)
    except Image.DecompressionBombError:
        raise UnreadableImageError(too_large) from None
    except Image.UnidentifiedImageError:
        raise UnreadableImageError("it is not a JPEG, PNG, WebP, BMP or TIFF image") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise UnreadableImageError(str(error)) from None
    return Decoded(*((pixels, False) if pixels.dtype == np.uint8 else _eight_bits(pixels)), transparent)


def _pixels(image: Image.Image, content: bytes) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        return np.repeat(np.asarray(ImageOps.exif_transpose(image))[..., None], 3, axis=2)
    if _has_16_bit_colour(image, content):  # of which Pillow keeps the high byte alone
        image.load()  # for its account of a damaged file
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _transparent_share(image: Image.Image) -> float:
    return image.getchannel("A").histogram()[0] / (image.width * image.height) if image.mode in ("RGBA", "LA") else 0.0


def _has_16_bit_colour(image: Image.Image, content: bytes) -> bool:
    if image.format == "TIFF":
        return 16 in np.ravel(image.getexif().get(_TIFF_BITS, ()))
    return image.format == "PNG" and content[_PNG_BITS_AT] == 16


def _eight_bits(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Cameras put 10, 12 or 14 bits into 16, and raw thermal frames use one narrow band."""
    low, high = int(values.min()), int(values.max())
    bits = next((bits for bits in _SENSOR_BITS if high < 1 << bits), high.bit_length())
    if low < 0 or (high - low) >> (bits - 8) < _FEWEST_LEVELS <= high - low:
        return ((values - np.float32(low)) * (255 / max(high - low, 1))).round().astype(np.uint8), True
    return (values >> (bits - 8)).astype(np.uint8, order="C"), bits != 16 and high > 0


def read_rgb(path: Path) -> np.ndarray:
    try:
        return decode(path.read_bytes()).pixels
    except UnreadableImageError as error:
        raise BadDataError(f"{path} cannot be read: {error}. Export it again.") from None


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def fitted_size(width: int, height: int, longest: float) -> tuple[int, int]:
    scale = longest / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def fit(pixels: np.ndarray, longest: float) -> np.ndarray:
    """Scale so that the longer side is `longest` pixels."""
    return resize(pixels, *fitted_size(pixels.shape[1], pixels.shape[0], longest))


def encode_jpeg(pixels: np.ndarray, quality: int = 92) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def image_facts(read: Callable[[], bytes], md5: str, cache: Cache) -> ImageFacts:
    stored = cache.fetch(digest("image facts", md5), lambda: _survey(*decode(read())))
    width, height, brightness, contrast, sharpness, rescaled, *others = stored["numbers"].tolist()
    thumbnail = stored["thumbnail"]
    return ImageFacts(int(width), int(height), brightness, contrast, sharpness, thumbnail, bool(rescaled), *others)


def _survey(pixels: np.ndarray, rescaled: bool, transparent: float) -> Arrays:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    small = resize(grey, 256, 256)
    brightness, contrast = (value.item() for value in cv2.meanStdDev(small))
    sharpness = cv2.meanStdDev(cv2.Laplacian(small, cv2.CV_16S))[1].item() / max(contrast, 1.0)
    return {
        "numbers": np.array([*grey.shape[::-1], brightness, contrast, sharpness, rescaled, np.ptp(grey), transparent]),
        "thumbnail": resize(small, THUMBNAIL_SIDE, THUMBNAIL_SIDE),
    }
