"""Worker processes on this machine. If they are fewer than the cores, they share out the rest."""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from threading import Lock

from pipeline.core.split import Split
from pipeline.core.trial import Fit, Score
from pipeline.errors import OccamError
from pipeline.executors.worker import LOST, Worker
from pipeline.learners.learner import Stack, fit_stack

ATTEMPTS = 3


_spare: list[list[Worker]] = []


@contextmanager
def reusing_workers() -> Iterator[None]:
    """Meanwhile, a study's workers wait for the next study, which then starts at once."""
    _spare.append([])
    try:
        yield
    finally:
        for worker in _spare.pop():
            worker.stop()


def _results(pending: Sequence[Future[list[Fit]]]) -> Generator[list[Fit], None, None]:
    try:
        for future in as_completed(pending):
            yield future.result()
    finally:
        for future in pending:
            future.cancel()


class LocalExecutor:
    def __init__(
        self, workers: int, cores: int | None = None, reusable: bool = False, guarded: bool = False
    ) -> None:
        """Workers are not `reusable` after the user's code, which may leave anything behind."""
        self._cores, self._spare = cores or workers, _spare[-1] if reusable and _spare else None
        self._workers = [
            self._spare.pop() if self._spare else Worker(guarded) for _ in range(workers)
        ]
        self._idle = list(self._workers)
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._open = Lock(), True

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        return _results([self._threads.submit(self._fit, stack, split) for stack in stacks])

    def _fit(self, stack: Stack, split: Split) -> list[Fit]:
        with self._lock:
            if not self._open:
                raise OccamError("The workers have been stopped.")
            worker = self._idle.pop()  # there are as many as threads
        try:
            for _ in range(ATTEMPTS):
                with self._lock:
                    if not self._open:
                        raise OccamError("The workers have been stopped.")
                    worker.start()
                try:
                    worker.hand(stack, split)
                    self._share(worker, busy=True)
                    result = worker.result()
                except LOST:
                    ending = worker.stop(grace=1)  # a stack is pure, so another can redo it
                    if ending == "SIGALRM":
                        break
                    continue
                if isinstance(result, Exception):
                    raise result
                return result
        finally:
            self._share(worker, busy=False)
            self._idle.append(worker)
        if ending == "SIGALRM" and time.time() > (stack.limits.deadline or math.inf):
            return [Fit(Score(trial, "timed_out")) for trial in stack.trials]
        return stack.learner.lost(stack.trials, ending)

    def _share(self, changed: Worker, busy: bool) -> None:
        with self._lock:
            changed.busy = busy
            working = [worker for worker in self._workers if worker.busy]
            for place, worker in enumerate(working):
                worker.allow((self._cores + place) // len(working))

    def close(self) -> None:
        with self._lock:
            idle = list(self._idle)
            workers, self._workers, self._open = self._workers, [], False
        for worker in workers:
            if self._spare is not None and worker in idle:
                self._spare.append(worker)
            else:
                worker.stop()
        self._threads.shutdown(cancel_futures=True)


class CardExecutor:
    """One worker has the GPU to itself, so that it never waits for the baselines on the CPU."""

    def __init__(self, workers: int) -> None:
        self._on = {"cuda": LocalExecutor(1, workers), "cpu": LocalExecutor(workers)}

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        return self._on[stacks[0].learner.device if stacks else "cpu"].run(stacks, split)

    def close(self) -> None:
        for executor in self._on.values():
            executor.close()


class InProcess:
    """An executor that starts no worker, and trains each stack only when its fits are read."""

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        return (fit_stack(stack, split) for stack in stacks)

    def close(self) -> None:
        pass
