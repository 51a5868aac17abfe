"""The one pass over a dataset's images: each is read, hashed and decoded once, and what is known is not read."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapguard.cache import Cache
from gapguard.data.images import MAX_IMAGE_BYTES, ImageFacts, UnreadableImageError, survey
from gapguard.data.index import Index, key_of_hash
from gapguard.progress import batches, in_threads, track

_FRAMES_A_TASK = 8


class Frame(NamedTuple):
    path: Path
    corners: bytes  # of its boxes, in float32
    units: tuple[float, float] | None  # its width and height as they measure them, unless that is in pixels

    def key(self, md5: str) -> str:
        return f"{md5} {zlib.crc32(self.corners):x} {self.units}"


Read = tuple[str, bytes] | str  # a frame's hash and its packed facts, or why it has none


def scan(
    frames: Sequence[Frame], title: str, cache: Cache, md5s: Mapping[Path, str], on_ray: bool
) -> list[tuple[str, ImageFacts] | str]:
    """`md5s` are the hashes that DVC knows."""
    with Index(cache) as index:
        # Taken before the bytes are read, which may change meanwhile.
        keys = [None if frame.path in md5s else key_of_hash(frame.path) for frame in frames]
        hashes = [
            md5s.get(frame.path) or (md5 or b"").decode() for frame, md5 in zip(frames, index.get(keys), strict=True)
        ]
        facts = index.get([md5 and frame.key(md5) for frame, md5 in zip(frames, hashes, strict=True)])
        found: list[Read] = [(md5, packed) if packed else "" for md5, packed in zip(hashes, facts, strict=True)]
        rows = [row for row, each in enumerate(found) if not each]
        new = [frames[row] for row in rows]
        reads = _read_on_ray(new) if on_ray else _read_here(new, lambda key: index.get([key])[0])
        for position, read in track(reads, f"Reading {title}", len(new)):
            found[row := rows[position]] = read
            if not isinstance(read, str):
                index.put(frames[row].key(read[0]), read[1])
                if key := keys[row]:
                    index.put(key, read[0].encode())
    return [each if isinstance(each, str) else (each[0], ImageFacts(each[1])) for each in found]


def _read_here(frames: Sequence[Frame], known: Callable[[str], bytes | None]) -> Iterator[tuple[int, Read]]:
    tasks = in_threads(lambda some: [read_frame(each, known) for each in some], batches(frames, _FRAMES_A_TASK))
    return enumerate(read for task in tasks for read in task)


def _read_on_ray(frames: Sequence[Frame]) -> Iterator[tuple[int, Read]]:
    """What fails there is tried here, since it may be the node that lacks the file."""
    from gapguard.cluster import in_shards

    for rows, reads in in_shards(lambda some: list(map(read_frame, some)), frames):
        for row, read in zip(rows, reads, strict=True):
            yield row, read_frame(frames[row]) if isinstance(read, str) else read


def read_frame(frame: Frame, known: Callable[[str], bytes | None] = lambda _: None) -> Read:
    try:
        if frame.path.stat().st_size > MAX_IMAGE_BYTES:
            return f"it is larger than {MAX_IMAGE_BYTES // 10**6:,} MB"
        content = frame.path.read_bytes()
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()  # the hash that DVC uses
        corners = np.frombuffer(frame.corners, np.float32).reshape(-1, 4)
        return md5, known(frame.key(md5)) or survey(content, corners, frame.units)
    except (UnreadableImageError, OSError) as error:
        return str(error)
