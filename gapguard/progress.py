"""Progress and parallel maps. Progress goes to stderr: a bar on a terminal, and elsewhere a line now and then."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from gapguard.process import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("gapguard")

SECONDS_A_LINE = 30.0
_LINE = "{desc}: {n:,} of {total:,}, {rate_noinv_fmt}, {remaining} left"


def show_notices() -> None:
    """Send gapguard's notices to stderr; for programs, since a library leaves logging to its caller."""
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    total = len(items) if isinstance(items, Sized) else total
    if sys.stderr and sys.stderr.isatty():
        return tqdm(items, desc=description, total=total, unit="", leave=False, delay=0.5)
    return _with_lines(items, description, total) if total else items


def _with_lines(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    started = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last >= SECONDS_A_LINE:
            log.info(tqdm.format_meter(done, total, now - started, prefix=description, unit="", bar_format=_LINE))
            last = now


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 32) -> Iterator[Result]:
    """`map` on every core, in order. Unlike `Executor.map`, it holds at most `ahead` results."""
    with ThreadPoolExecutor(cores()) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
