"""A size-limited disk cache of arrays that processes can share."""

import hashlib
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy

from gapguard.files import write_file
from gapguard.progress import log

Arrays = dict[str, np.ndarray]

LAYOUT = "v1"
# Raise this whenever the same key would give other arrays. Older entries then fail their checksum, and are replaced.
_REVISION = 2


def cache_home() -> Path:
    """Outside the repository, so that a pull request cannot plant entries."""
    return Path(os.environ.get("GAPGUARD_CACHE_DIR") or platformdirs.user_cache_dir("gapguard")).resolve()


@cache
def code_digest() -> str:
    """For the key of a result that depends on too much of gapguard to list."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Cache:
    """One file an entry, renamed into place and checksummed; the least recently used go first."""

    def __init__(self, max_gb: float, home: Path | None = None) -> None:
        self.folder = (home or cache_home()) / LAYOUT
        self.max_gb = max_gb
        self._limit = int(max_gb * 1e9)
        self._size: int | None = None
        self._lock = threading.Lock()
        self._warned = False

    def get(self, key: str) -> Arrays | None:
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        if content[:4] != checksum(key, content[4:]):
            return None
        with suppress(OSError):
            os.utime(path)
        return safetensors.numpy.load(content[4:])

    def put(self, key: str, arrays: Arrays) -> None:
        self.write(key, [safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()})])

    def read_into(self, key: str, buffers: Sequence[np.ndarray], check: bool = True) -> bool:
        """Whether there was such an entry of `write`'s. One that was checked before need not be again."""
        try:
            with self._path(key).open("rb", buffering=0) as file:
                stored, is_whole = file.read(4), all(file.readinto(each.data) == each.nbytes for each in buffers)
            if check:
                with suppress(OSError):
                    os.utime(self._path(key))
        except OSError:
            return False
        return is_whole and (not check or stored == checksum(key, *buffers))

    def write(self, key: str, buffers: Sequence[Any]) -> bool:
        content = b"".join([checksum(key, *buffers), *buffers])
        try:
            write_file(self._path(key), content)
        except OSError as error:
            self.warn(str(error.strerror))
            return False
        with self._lock:
            if self._size is not None:
                self._size += len(content)
            if self._size is None or self._size > self._limit:
                self._size = self._trim()
        return True

    def warn(self, cause: str) -> None:
        if not self._warned:
            log.warning(f"Cannot write to the cache in {self.folder} ({cause}); going on without.")
        self._warned = True

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        arrays = self.get(key)
        if arrays is None:
            arrays = compute()
            self.put(key, arrays)
        return arrays

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]

    def _trim(self) -> int:
        entries = []
        for path in self.folder.glob("*/*"):
            with suppress(OSError):  # another process may be trimming too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in entries)
        if total > self._limit:
            for _, size, path in sorted(entries):
                path.unlink(missing_ok=True)
                total -= size
                if total <= 0.8 * self._limit:  # room to spare, so that scans stay rare
                    break
        return total


def checksum(key: str, *buffers: Any) -> bytes:
    value = zlib.crc32(key.encode(), _REVISION)
    for each in buffers:
        value = zlib.crc32(each, value)
    return value.to_bytes(4, "little")
