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
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any
from weakref import ReferenceType, ref

from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.errors import OccamError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training import threads

LOST = OSError, EOFError, ValueError, pickle.UnpicklingError  # how a worker's death shows
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Worker:
    """The driver's end. Its process starts on demand, and again after it has been stopped."""

    def __init__(self) -> None:
        self._process: Any = None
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
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *later],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**variables, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(folders)},
            start_new_session=True,  # Ctrl-C is for the driver, which then ends its workers
        )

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
        with suppress(OSError), process:  # closes the pipes, which may be broken, and waits
            pass
        code = process.returncode
        return f"exit code {code}" if code >= 0 else signal.Signals(-code).name


def answer(stack: Stack, split: Split) -> list[Fit] | Exception:
    try:
        return fit_stack(stack, split)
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
