"""Spreads work on pictures over the cores. OpenCV, Pillow and LiteRT all release the interpreter lock."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORKERS = min(os.cpu_count() or 1, 8)


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`. Unlike an executor's, it keeps only a few results ahead of the reader."""
    with ThreadPoolExecutor(WORKERS) as pool:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def per_thread(make: Callable[[], Outcome]) -> Callable[[], Outcome]:
    """A getter that makes one object for each thread, since an interpreter cannot be shared."""
    local = threading.local()

    def get() -> Outcome:
        if not hasattr(local, "made"):
            local.made = make()
        made: Outcome = local.made
        return made

    return get
