"""A local worker: reads a split and stacks from its driver, and answers each stack with fits.

A number, which may come in the middle of a stack, is how many cores it may use.
"""

import os
import pickle
import sys
import traceback
from queue import SimpleQueue
from threading import Thread
from typing import BinaryIO

from pipeline.errors import OccamError
from pipeline.models.base import Stack
from pipeline.models.stacks import fit_stack
from pipeline.split import Split
from pipeline.training import threads
from pipeline.training.compiled import cache
from pipeline.trial import Fit


def _listen(requests: BinaryIO, inbox: SimpleQueue[Split | Stack]) -> None:
    """Ends the process as soon as the driver's pipe closes, even in the middle of a stack."""
    try:
        while True:
            if isinstance(message := pickle.load(requests), int):
                threads.cores = message
            else:
                inbox.put(message)
    finally:
        os._exit(0)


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
    # The pipes leave the standard streams, which a model may print to or read. On Windows, scipy's
    # libraries also inspect stdin as they load, and hang if another thread is waiting on it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # or the driver would wait on a dead worker's child
        os.register_at_fork(after_in_child=lambda: os.dup2(2, replies.fileno()) and None)
    inbox: SimpleQueue[Split | Stack] = SimpleQueue()
    Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    sys.path += sys.argv[2:]
    del sys.argv[2:]
    if sys.argv.pop() == "preload" and cache.is_compiled():
        cache.kernel()
    while True:
        message = inbox.get()
        if isinstance(message, Split):
            split = message
            continue
        try:
            pickle.dump(answer(message, split), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main()
