"""A worker's process, which trades pickled messages with its parent and never outlives it.

It is a plain subprocess. multiprocessing imports the caller's script again, which then needs a main
guard, and in loky one trial that kills its process breaks the whole pool.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

LOST = OSError, EOFError, ValueError, pickle.UnpicklingError  # how a child's death shows
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Child:
    def __init__(self, module: str, variables: Mapping[str, str]) -> None:
        """Runs a module that calls `serve`, in this environment."""
        # A pipeline.py beside the user's code would hide Occam, so the child adds its folder later.
        later = [str(place) for place in sys.path if Path(place, "pipeline.py").exists()]
        folders = [str(place) for place in sys.path if str(place) not in later]
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *later],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**variables, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(folders)},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends its children
        )
        self.pid: int = self._process.pid

    def send(self, message: object) -> None:
        pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()

    def receive(self) -> Any:
        return pickle.load(self._process.stdout)

    def stop(self, grace: float = 0) -> str:
        """How it ended. Any processes that it has started end with it."""
        process = self._process
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        with suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        with suppress(OSError), process:  # closes the pipes, which may be broken, and waits
            pass
        code = process.returncode
        return f"exit code {code}" if code >= 0 else signal.Signals(-code).name


def serve(take: Callable[[Any], None]) -> Callable[[object], None]:
    """In the child: passes each message to `take` on a thread, and returns the way to reply.

    The process ends as soon as the parent's pipe closes, whatever it is doing.
    """
    # The pipes leave the standard streams, which a model may print to or read. On Windows, scipy's
    # libraries also inspect stdin as they load, and hang if another thread is waiting on it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # or the parent would wait on a dead child's own child
        os.register_at_fork(after_in_child=lambda: os.dup2(2, replies.fileno()) and None)
    sys.path += sys.argv[1:]
    del sys.argv[1:]

    def listen() -> None:
        try:
            while True:
                take(pickle.load(requests))
        finally:
            os._exit(0)

    def reply(message: object) -> None:
        try:
            pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    return reply
