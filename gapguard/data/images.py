"""Decoding images, and the few facts about each that the contract and the report need."""

import io
import struct
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from gapguard.errors import BadDataError
from gapguard.measures.pixels import box_fit

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 1_000_000_000
THUMBNAIL_SIDE = 32

# Naming the decoders keeps Pillow from handing a disguised EPS file to Ghostscript.
_DECODERS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_SENSOR_BITS = (8, 10, 12, 14, 16)
_FEWEST_LEVELS = 32
_TIFF_BITS, _PNG_BITS_AT = 258, 24
_NUMBER = struct.Struct("d")
_SURVEY_SIDE = 256
_NEARLY_BLANK = 64  # grey levels; at half the size, a speck keeps a quarter of its own

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter


class UnreadableImageError(BadDataError):
    pass


class ImageFacts:
    """Packed, since a dataset holds one for each image."""

    __slots__ = ("packed",)

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    @staticmethod
    def _number(place: int, kind: Callable[[float], Any] = float) -> Any:
        return property(lambda facts: kind(_NUMBER.unpack_from(facts.packed, place * _NUMBER.size)[0]))

    width: int = _number(0, int)
    height: int = _number(1, int)
    brightness: float = _number(2)  # mean grey level, 0 to 255
    contrast: float = _number(3)  # standard deviation of the grey levels
    sharpness: float = _number(4)  # the Laplacian's standard deviation at 256 px, over the contrast
    rescaled: bool = _number(5, bool)  # from a part of the 16-bit range
    grey_range: float = _number(6)  # from the darkest pixel to the brightest
    transparent: float = _number(7)  # the share of its pixels that are

    @property
    def box_fit(self) -> np.ndarray:
        """How the image's edges lie in and around its boxes: see `measures.pixels.box_fit`."""
        return np.frombuffer(self.packed[8 * _NUMBER.size : -(THUMBNAIL_SIDE**2)])

    @property
    def thumbnail(self) -> np.ndarray:
        return np.frombuffer(self.packed[-(THUMBNAIL_SIDE**2) :], np.uint8).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def of_a_part(self, width: int, height: int) -> "ImageFacts":
        """The other numbers stay those of the whole, and it has no thumbnail."""
        return ImageFacts(_NUMBER.pack(width) + _NUMBER.pack(height) + self.packed[2 * _NUMBER.size : 8 * _NUMBER.size])


class Decoded(NamedTuple):
    pixels: np.ndarray  # upright 8-bit RGB, height × width × 3
    rescaled: bool
    transparent: float
    size: tuple[int, ...]  # the upright image's own


def decode(content: bytes, at_a_glance: bool = False) -> Decoded:
    """At a glance, a large JPEG comes in grey and at half its size. Every byte is still decoded, in half the time."""
    too_large = f"it has more than {MAX_PIXELS:,} pixels; scale it down or tile it"
    try:
        with Image.open(io.BytesIO(content), formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError(too_large)
            if image.mode == "F":
                raise UnreadableImageError("it holds floating-point values; save it with 8 or 16 bits")
            stored = image.size
            if at_a_glance and image.mode == "RGB" and min(stored) >= 2 * _SURVEY_SIDE:
                image.draft("L", (image.width // 2, image.height // 2))
            drafted = image.size
            is_turned = drafted != stored and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            pixels, transparent = _pixels(image, content, drafted != stored), _transparent_share(image)
    except Image.DecompressionBombError:
        raise UnreadableImageError(too_large) from None
    except Image.UnidentifiedImageError:
        raise UnreadableImageError("it is not a JPEG, PNG, WebP, BMP or TIFF image") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise UnreadableImageError(str(error)) from None
    size = pixels.shape[1::-1] if drafted == stored else stored[:: -1 if is_turned else 1]
    return Decoded(*((pixels, False) if pixels.dtype == np.uint8 else _eight_bits(pixels)), transparent, size)


def _pixels(image: Image.Image, content: bytes, stays_grey: bool) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255
        return np.repeat(np.asarray(ImageOps.exif_transpose(image))[..., None], 3, axis=2)
    if _has_16_bit_colour(image, content):  # of which Pillow keeps the high byte alone
        image.load()  # for its account of a damaged file
        return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" or stays_grey else image.convert("RGB"))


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


def survey(content: bytes, corners: np.ndarray, units: tuple[float, float] | None) -> bytes:
    """An image's packed facts. `corners` are its boxes: in pixels, or where its width and height are `units`."""
    pixels, rescaled, transparent, size = decode(content, at_a_glance=True)
    grey = _grey(pixels)
    grey_range = int(np.ptp(grey))
    if grey.shape[::-1] != size and grey_range < _NEARLY_BLANK:
        grey_range = int(np.ptp(_grey(decode(content).pixels)))
    if grey.shape[::-1] == size and min(size) >= 2 * _SURVEY_SIDE:
        grey = resize(grey, -(-size[0] // 2), -(-size[1] // 2))
    small = resize(grey, _SURVEY_SIDE, _SURVEY_SIDE)
    brightness, contrast = (value.item() for value in cv2.meanStdDev(small))
    sharpness = cv2.meanStdDev(cv2.Laplacian(small, cv2.CV_16S))[1].item() / max(contrast, 1.0)
    fit = box_fit(grey, corners / np.tile(units or size, 2))
    numbers = np.array([*size, brightness, contrast, sharpness, rescaled, grey_range, transparent, *fit], float)
    return numbers.tobytes() + resize(small, THUMBNAIL_SIDE, THUMBNAIL_SIDE).tobytes()


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
