"""A local worker: reads a split and stacks from its driver, and answers each stack with fits."""

import os
import pickle
import sys
import traceback
from queue import SimpleQueue
from threading import Thread

from pipeline.core.models import fit_stack
from pipeline.errors import OccamError
from pipeline.split import Split
from pipeline.trial import Fit, Stack


def _listen(inbox: SimpleQueue[Split | Stack]) -> None:
    """Ends the process as soon as the driver's pipe closes, even in the middle of a stack."""
    try:
        while True:
            inbox.put(pickle.load(sys.stdin.buffer))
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
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a model prints must not land among the replies
    inbox: SimpleQueue[Split | Stack] = SimpleQueue()
    Thread(target=_listen, args=(inbox,), daemon=True).start()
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
