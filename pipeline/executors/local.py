"""Worker processes on this machine. Where they are fewer than the cores, they share out the rest.

They are plain subprocesses. multiprocessing imports the caller's script again, which then needs a
main guard, and in loky one trial that kills its process breaks the whole pool.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from threading import Lock
from typing import Any
from weakref import ReferenceType, ref

from pipeline.errors import OccamError
from pipeline.models.base import Stack
from pipeline.models.stacks import lost
from pipeline.split import Split
from pipeline.trial import Fit

ATTEMPTS = 3
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


_spare: dict[Any, "subprocess.Popen[bytes]"] = {}  # under its sys.path, which users' code extends


def start_spare() -> None:
    """Start a first worker now, to load the kernel on another core while the driver starts up."""
    _spare[tuple(sys.path)] = _spawn("preload")


def _spawn(mode: str = "plain") -> "subprocess.Popen[bytes]":
    # A pipeline.py beside the user's code would hide Occam, so the worker adds its folder later.
    later = [str(place) for place in sys.path if Path(place, "pipeline.py").exists()]
    folders = [str(place) for place in sys.path if str(place) not in later]
    variables = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(folders)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "pipeline.executors.worker", mode, *later],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={key: text for key, text in variables.items() if not key.startswith("MLFLOW_")},
        start_new_session=True,  # Ctrl-C is for the driver, which then ends its workers
    )


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._sent_split: ReferenceType[Split] | None = None
        self._sending, self._cores = Lock(), 1
        self.busy = False

    def start(self) -> None:
        if self._process is None:
            self._process, self._cores = _spare.pop(tuple(sys.path), None) or _spawn(), 1

    def _send(self, message: Split | Stack | int) -> None:
        if not ((process := self._process) and process.stdin):
            raise EOFError
        with self._sending:
            pickle.dump(message, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()

    def allow(self, cores: int) -> None:
        """Skipped while a large split is on its way, which nobody should have to wait for."""
        if cores != self._cores and not self._sending.locked():
            with suppress(OSError, EOFError, ValueError):  # `result` notices a dead worker
                self._send(cores)
                self._cores = cores

    def hand(self, stack: Stack, split: Split) -> None:
        if self._sent_split is None or self._sent_split() is not split:
            self._send(split)
            self._sent_split = ref(split)
        self._send(stack)

    def result(self) -> list[Fit] | Exception:
        if not ((process := self._process) and process.stdout):
            raise EOFError
        return pickle.load(process.stdout)

    def stop(self, grace: float = 0) -> int:
        """Its exit code. Any processes that the user's code has started end with it."""
        process, self._process, self._sent_split = self._process, None, None
        if process is None:
            return 0
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        with suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        with suppress(OSError), process:  # closes the pipes, which may be broken, and waits
            pass
        return process.returncode


class LocalExecutor:
    def __init__(self, workers: int) -> None:
        self._workers = [_Worker() for _ in range(workers)]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._open = Lock(), True

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        pending = [self._threads.submit(self._fit, stack, split) for stack in stacks]
        try:
            for future in as_completed(pending):
                yield future.result()
        finally:
            for future in pending:
                future.cancel()

    def _fit(self, stack: Stack, split: Split) -> list[Fit]:
        worker = self._idle.get()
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
                except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                    code = worker.stop(grace=1)  # a stack is pure, so another can redo it
                    continue
                if isinstance(result, Exception):
                    raise result
                return result
        finally:
            self._share(worker, busy=False)
            self._idle.put(worker)
        return lost(stack, f"exit code {code}" if code >= 0 else signal.Signals(-code).name)

    def _share(self, changed: _Worker, busy: bool) -> None:
        with self._lock:
            changed.busy = busy
            working = [worker for worker in self._workers if worker.busy]
            for place, worker in enumerate(working):
                worker.allow((len(self._workers) + place) // len(working))

    def close(self) -> None:
        with self._lock:
            self._open = False
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown(cancel_futures=True)
