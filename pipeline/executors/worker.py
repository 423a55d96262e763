"""A local worker's process, from both ends of its pipes. It never outlives its driver.

The driver sends a pickled split and stacks, and the worker answers each stack with fits. A number,
which may come in the middle of a stack, is how many cores it may use.

It is a plain subprocess. multiprocessing imports the caller's script again, which then needs a main
guard, and in loky one trial that kills its process breaks the whole pool.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, cast
from weakref import ReferenceType, ref

from pipeline.core.settings.code import Custom
from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.core.used import watching
from pipeline.errors import OccamError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training import threads

LOST = OSError, EOFError, ValueError, pickle.UnpicklingError  # how a worker's death shows
# Ends the worker's group once the driver's end of its pipe closes, however that happens.
GUARD = 'read line; kill -s KILL -- "-$1" 2>/dev/null; rm -rf "$2"'
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Worker:
    """The driver's end. Its process starts on demand, and again after it has been stopped."""

    def __init__(self, guarded: bool = False) -> None:
        """It is `guarded` for the user's code, which may start processes or never return."""
        self._process: Any = None
        self._guarded, self._guard = guarded and os.name == "posix", cast(Any, None)
        self._sent_split: ReferenceType[Split] | None = None
        self._sending, self._cores = Lock(), 1
        self.busy = False

    def start(self) -> None:
        if self._process is not None:
            return
        variables = {k: text for k, text in os.environ.items() if not k.startswith("MLFLOW_")}
        # A pipeline.py beside the user's code would hide Occam, so the child adds its folder later.
        later = [str(place) for place in sys.path if Path(place, "pipeline.py").exists()]
        folders = [str(place) for place in sys.path if str(place) not in later]
        self._cores = 1
        if self._guarded:
            variables["OCCAM_SCRATCH"] = scratch = tempfile.mkdtemp(prefix="occam-")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *later],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**variables, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(folders)},
            start_new_session=True,  # Ctrl-C is for the driver, which then ends its workers
        )
        if self._guarded:
            words = ["/bin/sh", "-c", GUARD, "guard", str(self._process.pid), scratch]
            self._guard = subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True)

    @property
    def _running(self) -> Any:
        if (process := self._process) is None:
            raise EOFError
        return process

    def _send(self, message: Split | Stack | int) -> None:
        with self._sending:
            pipe = self._running.stdin
            pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
            pipe.flush()

    def allow(self, cores: int) -> None:
        """Sets its cores. Skipped while a large split is being sent, so as not to wait for that."""
        if cores != self._cores and not self._sending.locked():
            with suppress(*LOST):  # `result` notices a dead worker
                self._send(cores)
                self._cores = cores

    def hand(self, stack: Stack, split: Split) -> None:
        if self._sent_split is None or self._sent_split() is not split:
            self._send(split)
            self._sent_split = ref(split)
        self._send(stack)

    def result(self) -> list[Fit] | Exception:
        return pickle.load(self._running.stdout)

    def stop(self, grace: float = 0) -> str:
        """Ends it, with any processes that it has started, and returns how it ended."""
        process, self._process, self._sent_split = self._process, None, None
        if process is None:
            return "stopped"
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        with suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        if guard := self._guard:
            guard.communicate()  # before the worker is waited for, and its id may be reused
            self._guard = None
        with suppress(OSError), process:  # closes the pipes, which may be broken, and waits
            pass
        code = process.returncode
        return f"exit code {code}" if code >= 0 else signal.Signals(-code).name


@contextmanager
def _ended_after(seconds: float | None) -> Iterator[None]:
    """The signal ends this process wherever it is, also inside C code. Windows has no timer."""
    start = getattr(signal, "setitimer", None) if seconds else None
    if start:
        start(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        if start:
            start(signal.ITIMER_REAL, 0)


def answer(stack: Stack, split: Split) -> list[Fit] | Exception:
    parts = *vars(stack.learner).values(), split.loss, split.metric
    try:
        if not any(isinstance(part, Custom) for part in parts):
            return fit_stack(stack, split)
        with _ended_after(stack.learner.time_limit(stack.limits)), watching() as used:
            fits = fit_stack(stack, split)
        return [replace(fit, used=used) for fit in fits]
    except OccamError as failure:
        return failure
    except MemoryError:
        return OccamError("A worker ran out of memory. Lower workers or space.width.")
    except Exception:
        return RuntimeError(f"in a worker:\n{traceback.format_exc()}")


def main() -> None:
    """The worker's end. It exits as soon as the driver's pipe closes, whatever it is doing."""
    # The pipes leave the standard streams, which a model may print to or read. On Windows, scipy's
    # libraries also inspect stdin as they load, and hang if another thread is waiting on it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # or the driver would wait on a dead worker's own child
        os.register_at_fork(after_in_child=lambda: os.dup2(2, replies.fileno()) and None)
    sys.path += sys.argv[1:]
    del sys.argv[1:]
    inbox: SimpleQueue[Split | Stack] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                message = pickle.load(requests)
                if isinstance(message, int):
                    threads.cores = message
                else:
                    inbox.put(message)
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    while True:
        if isinstance(message := inbox.get(), Split):
            split = message
            continue
        try:
            pickle.dump(answer(message, split), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main()
