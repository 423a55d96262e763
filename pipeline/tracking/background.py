"""Recording off the training path."""

import time
from collections.abc import Callable
from threading import Event, Thread

SECONDS_TO_RETRY = 5.0
SECONDS_IDLE = 1.0


class Background:
    """Runs one job on its own thread when woken or idle, and after a pause if it returns False."""

    def __init__(self, job: Callable[[], bool]) -> None:
        self._woken, self._ending, self._ended = Event(), Event(), Event()
        self._failure: BaseException | None = None
        self.seconds = 0.0  # of processor time
        # A daemon, since a server that hangs must not keep the process alive.
        self._thread = Thread(target=self._serve, args=(job,), daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _serve(self, job: Callable[[], bool]) -> None:
        try:
            while not self._ending.is_set():
                self._woken.clear()
                if not job():
                    self._ending.wait(SECONDS_TO_RETRY)
                elif not self._ending.is_set():
                    self._woken.wait(SECONDS_IDLE)
        except BaseException as failure:
            self._failure = failure
        self.seconds = time.thread_time()
        self._ended.set()

    def wake(self) -> None:
        self._woken.set()

    def check(self) -> None:
        """Raise the job's failure, if it has had one."""
        if self._failure:
            raise self._failure

    def end(self, timeout: float | None = None) -> None:
        """Let the job finish its current run, and start no other."""
        self._ending.set()
        self._woken.set()
        if self._thread.ident:  # a `join` that was once interrupted would not wait again
            self._ended.wait(timeout)
