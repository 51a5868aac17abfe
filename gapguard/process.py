"""This process: the cores that it may use, whether it is gapguard's own, and how it ends."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Set by a command, a stage or a worker. In a caller's program, libraries keep the caller's settings.
OWNED = threading.Event()

_ALLOCATOR = {-8: 1, -3: 2**25, -1: 2**26}  # M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD


def cores() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_granted(), int(asked)) if asked.isdecimal() and int(asked) else _granted()


@cache
def _granted() -> int:
    """By the process's affinity, and by its container's quota."""
    import joblib

    return joblib.cpu_count()


def take_over() -> None:
    """For a command or a stage."""
    OWNED.set()
    # The libraries bring millions of objects that are never garbage. Looking through them took seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc would give each thread a heap of its own, and have the kernel clear the pages of every large array.
    if platform.libc_ver()[0] == "glibc":
        for option, value in _ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_memory(cycles: bool = False) -> None:
    """Between two steps, so that what one has freed does not lie idle beside what the next one needs."""
    if OWNED.is_set() and cycles:  # finding them takes up to a second
        gc.collect()
    if OWNED.is_set() and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def unwinding_when_terminated() -> Iterator[None]:
    """CI cancels a job with SIGTERM, on which Python would leave trainers and temporary folders behind."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
