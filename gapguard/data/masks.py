"""Where an export itself says that an object is visible. Only the audit asks, so each is worked out on demand."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gapguard.data.images import read_rgb
from gapguard.errors import BadDataError

NOWHERE = np.zeros(4)


class Mask:
    def extent(self) -> np.ndarray | None:
        """The corners around its pixels, in fractions of the image; NOWHERE if it has none, None if it does not say."""
        raise NotImplementedError


@dataclass(frozen=True)
class Occluded(Mask):
    def extent(self) -> np.ndarray:
        return NOWHERE


@dataclass(frozen=True)
class Coloured(Mask):
    """The pixels of one colour in a picture of all instances."""

    picture: Path
    colour: tuple[int, ...]

    def extent(self) -> np.ndarray | None:
        try:
            pixels, colour = _last_picture(self.picture, self.picture.stat().st_mtime_ns), np.array(self.colour)
        except BadDataError:  # no trainer reads it
            return None
        left, top, width, height = cv2.boundingRect(cv2.inRange(pixels, colour, colour))
        return np.divide([left, top, left + width, top + height], pixels.shape[1::-1] * 2)


@lru_cache(1)
def _last_picture(path: Path, modified: int) -> np.ndarray:
    return read_rgb(path)


@dataclass(frozen=True)
class RunLengths(Mask):
    """COCO's: down each column in turn, how many pixels are outside and inside."""

    stored: Any

    def extent(self) -> np.ndarray | None:
        try:
            counts, (height, width) = self.stored["counts"], map(int, self.stored["size"])
            ends = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64).cumsum()
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        if not len(ends) or not 0 < ends[-1] == height * width:  # a placeholder
            return None
        runs = ends[: len(ends) // 2 * 2].reshape(-1, 2) - (0, 1)
        columns, rows = np.divmod(runs[runs[:, 0] <= runs[:, 1]], height)
        if not len(rows):
            return NOWHERE
        rows[columns[:, 0] < columns[:, 1]] = 0, height - 1
        return np.divide([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], (width, height) * 2)


def _unpacked(text: str) -> list[int]:
    """Five bits a letter, the lowest first. From the fourth on, a count is relative to the last of its kind."""
    counts: list[int] = []
    value = bits = 0
    for code in (ord(letter) - ord("0") for letter in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            counts.append(value - (code & 16) * 2 ** (bits - 4) + (counts[-2] if len(counts) > 2 else 0))
            value = bits = 0
    return counts
