"""The one pass over a dataset's images: each is read, hashed and decoded once, and what is known is not read."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gapguard.cache import Cache
from gapguard.data.images import MAX_IMAGE_BYTES, ImageFacts, UnreadableImageError, survey
from gapguard.data.index import Index, identity_of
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
    found: dict[int, Read] = {}
    with Index(cache) as index:
        identities: dict[int, str | None] = {}
        for row, frame in enumerate(frames):
            try:
                identity = identity_of(frame.path)  # before the bytes are read, which may change meanwhile
            except OSError as error:
                found[row] = str(error)
                continue
            md5 = md5s.get(frame.path) or (identity and (index.get(f"md5 {identity}") or b"").decode())
            if md5 and (packed := index.get(frame.key(md5))):
                found[row] = md5, packed
            else:
                identities[row] = identity
        rows, new = list(identities), [frames[row] for row in identities]
        reads = _read_on_ray(new) if on_ray else _read_here(new, index.get)
        for position, read in track(reads, f"Reading {title}", len(new)):
            found[row := rows[position]] = read
            if not isinstance(read, str):
                index.put(frames[row].key(read[0]), read[1])
                if identity := identities.pop(row):
                    index.put(f"md5 {identity}", read[0].encode())
    return [
        each if isinstance(each := found[row], str) else (each[0], ImageFacts(each[1])) for row in range(len(frames))
    ]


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
