"""What is known of files already, so that they are not read again: one small table beside the cache's entries."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gapguard.cache import Cache, checksum
from gapguard.progress import batches

_ROWS_A_COMMIT = 2000  # so that a stopped run loses little
_KEYS_A_QUESTION = 500
_SETTLED_NS = 2 * 10**9  # FAT's clock ticks no faster, so a file that is younger could change unnoticed


def key_of_hash(path: Path, algorithm: str = "md5") -> str | None:
    """It changes whenever the file's bytes may have: no program can set the last of these times back."""
    try:
        status = path.stat()
    except OSError:  # which whoever reads it will report
        return None
    if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) < _SETTLED_NS:
        return None
    return f"{algorithm} {path} {status.st_ino:x} {status.st_size:x} {status.st_mtime_ns:x} {status.st_ctime_ns:x}"


class Index:
    """An entry of its own for each image would make the cache slow to trim. Any thread may `get`."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._path, self._lock = cache, cache.folder / "index" / "files", threading.Lock()
        self._new: list[tuple[str, bytes]] = []
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> "Index":
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = OFF")  # each row has its checksum
            self._database.execute("CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, value BLOB)")
            os.utime(self._path)  # the cache drops what was used longest ago
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
        return self

    def __exit__(self, *_: object) -> None:
        self._commit()
        if self._database:
            self._database.close()

    def get(self, keys: Sequence[str | None]) -> list[bytes | None]:
        """Many at once, since each question locks the file."""
        names, rows = [key and _short(key) for key in keys], dict[str | None, bytes]()
        with self._lock:
            try:
                for some in batches(list(filter(None, names)), _KEYS_A_QUESTION):
                    query = f"SELECT key, value FROM known WHERE key IN ({','.join('?' * len(some))})"
                    found = self._database.execute(query, some) if self._database else ()
                    rows |= {name: row[4:] for name, row in found if row[:4] == checksum(name, row[4:])}
            except sqlite3.Error as error:
                self._give_up(error)
        return list(map(rows.get, names))

    def put(self, key: str, value: bytes) -> None:
        self._new.append((name := _short(key), checksum(name, value) + value))
        if len(self._new) >= _ROWS_A_COMMIT:
            self._commit()

    def _commit(self) -> None:
        with self._lock:
            rows, self._new = self._new, []
            try:
                if self._database and rows:
                    with self._database:
                        self._database.executemany("INSERT OR REPLACE INTO known VALUES (?, ?)", rows)
            except sqlite3.Error as error:
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._cache.warn(str(error))
        if self._database:
            self._database.close()
        self._database = None
        if type(error) is sqlite3.DatabaseError:  # it is damaged, and the next run begins another
            with suppress(OSError):
                self._path.unlink()


def _short(key: str) -> str:
    return hashlib.blake2b(os.fsencode(key), digest_size=16).hexdigest()
