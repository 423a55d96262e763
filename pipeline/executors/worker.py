"""A local worker: reads a split and stacks from its driver, and answers each stack with fits.

A number, which may come in the middle of a stack, is how many cores it may use.
"""

import traceback
from queue import SimpleQueue

from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.errors import OccamError
from pipeline.executors.child import serve
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training import threads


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
    inbox: SimpleQueue[Split | Stack] = SimpleQueue()

    def take(message: Split | Stack | int) -> None:
        if isinstance(message, int):
            threads.cores = message
        else:
            inbox.put(message)

    reply = serve(take)
    while True:
        if isinstance(message := inbox.get(), Split):
            split = message
        else:
            reply(answer(message, split))


if __name__ == "__main__":
    main()
