"""A process for MLflow, whose import and writes would hold the driver's GIL for seconds."""

import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Lock
from typing import Any

from pipeline.child import LOST, Child, serve
from pipeline.errors import OccamError, StoreError, root_cause

_child: Child | None = None
_turn = Lock()
seconds = 0.0  # of processor time, that the process has used


class _DiedError(StoreError):
    pass


@contextmanager
def started() -> Iterator[None]:
    """Meanwhile `call` goes to that process, which begins to import MLflow now."""
    global _child
    with suppress(OSError):  # the driver can do without it
        _child = Child(__name__, os.environ)
    try:
        yield
    finally:
        stop()


def is_running() -> bool:
    return _child is not None


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """In that process if there is one, and otherwise in this."""
    global seconds
    with _turn:
        if child := _child:
            try:
                child.send((function, arguments))
                result, seconds = child.receive()
            except LOST:
                raise _DiedError(
                    f"The process that writes to MLflow died ({stop()}). Is memory short?"
                ) from None
            except BaseException:  # an interrupt, after which the pipes are out of step
                stop()
                raise
    if not child:
        return function(*arguments)
    if isinstance(result, OccamError):
        raise result
    return result


def call_to_the_end(function: Callable[..., None], *arguments: Any) -> None:
    """For a function that is safe to repeat, which this process takes over if that one dies."""
    try:
        call(function, *arguments)
    except _DiedError:
        function(*arguments)


def stop() -> str | None:
    global _child
    child, _child = _child, None
    return child.stop() if child else None


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the driver gets it too, and then ends this one
    inbox: SimpleQueue[Any] = SimpleQueue()
    reply = serve(inbox.put)
    gc.disable()  # importing makes a million objects, and no garbage
    # Like mlflow-skinny, tracking does without pandas, which is a quarter of MLflow's import.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    from pipeline.tracking import sqlite  # noqa: F401
    from pipeline.tracking.client import load_mlflow

    load_mlflow()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    while True:
        function, arguments = inbox.get()
        try:
            result = function(*arguments)
        except OccamError as failure:
            result = failure
        except Exception as failure:
            result = StoreError(f"Cannot use MLflow: {root_cause(failure)}.")
        reply((result, time.process_time()))


if __name__ == "__main__":
    main()
