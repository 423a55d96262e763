"""Spreading one trial's members over the cores that other workers leave idle.

The kernel releases the GIL, and each member's bits depend on that member alone.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
WORTH_SHARING = 4e7  # weights × rows, about a millisecond: less is not worth waking a thread for

cores = 1  # this process's share, which a worker's driver changes at any time
_helpers = ThreadPoolExecutor(os.cpu_count())


def available(work: float) -> int:
    return max(1, min(cores, int(work / WORTH_SHARING)))


def each(function: Callable[[T], Any], items: Sequence[T], threads: int) -> list[Any]:
    """`map`, on this thread and others."""
    results: list[Any] = [None] * len(items)
    waiting = enumerate(items)

    def serve() -> None:
        for place, item in waiting:
            results[place] = function(item)

    helpers = [_helpers.submit(serve) for _ in range(min(threads, len(items)) - 1)]
    serve()
    for helper in helpers:
        helper.result()
    return results
