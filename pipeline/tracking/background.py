"""Recording off the training path."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Background:
    """Runs jobs in order on one thread, while the driver waits on its workers."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._pending: list[Future[object]] = []
        self.seconds = 0.0  # of processor time

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a job, and raise the failure of any earlier one."""
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        future = self._thread.submit(self._timed, job)
        self._pending.append(future)  # type: ignore[arg-type]
        return future

    def _timed(self, job: Callable[[], T]) -> T:
        start = time.thread_time()
        try:
            return job()
        finally:
            self.seconds += time.thread_time() - start

    def wait(self) -> None:
        while self._pending:
            self._pending.pop(0).result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
