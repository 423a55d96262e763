"""Spreading a model's members over the cores that are idle.

The kernel releases the GIL, and each member's bits depend on that member alone.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

WORTH_SHARING = 4e7  # weights × rows, about a millisecond: less is not worth waking a thread for

cores = 1  # this process's share, which a worker's driver changes at any time
_helpers = cache(lambda pid: ThreadPoolExecutor(os.cpu_count()))  # a fork inherits no threads


@contextmanager
def using(count: int) -> Iterator[None]:
    global cores
    before, cores = cores, count
    try:
        yield
    finally:
        cores = before


def available(work: float) -> int:
    return max(1, min(cores, int(work / WORTH_SHARING)))


def each[T](function: Callable[[T], Any], items: Sequence[T], threads: int) -> list[Any]:
    """`map`, on this thread and others."""
    results: list[Any] = [None] * len(items)
    waiting = enumerate(items)

    def serve() -> None:
        for place, item in waiting:
            results[place] = function(item)

    helpers = [_helpers(os.getpid()).submit(serve) for _ in range(min(threads, len(items)) - 1)]
    try:
        serve()
    finally:
        deque(waiting, 0)  # after an interrupt, the helpers begin nothing more
    for helper in helpers:
        helper.result()
    return results
