"""Progress bars and parallel maps. Progress goes to stderr, and bars show on a terminal only."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from gapguard.process import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("gapguard")


def show_notices() -> None:
    """Send gapguard's notices to stderr; for programs, since a library leaves logging to its caller."""
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(items, desc=description, total=total, disable=None, leave=False, delay=0.5)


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
