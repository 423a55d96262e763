"""Taking a job's trials from the first step to their stopping points, with either trainer."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext

from pipeline.core.settings.search import Stopping
from pipeline.core.trial import Fit, Score
from pipeline.learners.learner import Limits
from pipeline.learners.training.evaluation import Evaluator, History
from pipeline.learners.training.job import STAGED, Forward, Job, Trainer
from pipeline.learners.training.optimizers import TABLE
from pipeline.learners.training.stopping import Stopper

SLICE = 4e9  # weights × rows between two looks at the clock, which is about 0.1 s when compiled
MOST_ROWS = 2**22  # and the rows of those minibatches, which are drawn ahead

Run = Generator[None, None, list[Fit]]  # pauses whenever it has set some steps going
Context = Callable[[], AbstractContextManager[None]]


def finish(runs: Sequence[Run], contexts: Sequence[Context] = (nullcontext,)) -> list[Fit]:
    """The runs take turns, each in its context, so that a GPU has work from all of them."""
    waiting, fits = list(zip(runs, contexts, strict=True)), []
    while waiting:
        run, context = waiting.pop(0)
        with context():
            try:
                next(run)
                waiting.append((run, context))
            except StopIteration as end:
                fits += end.value
    return fits


def train(job: Job, trainer: Trainer, forward: Forward, stopping: Stopping, limits: Limits) -> Run:
    """Trials end at the deadline. If a result is needed, they get a checkpoint and errors first."""
    deadline, needs_result = limits.deadline, limits.needs_result
    evaluator = Evaluator(job, forward)
    histories = [History(Stopper(trial, stopping)) for trial in job.trials]
    rows = job.batch * len(job.counts) * int(job.descent.copies)
    at_once = max(4, min(int(SLICE / job.architecture.size), MOST_ROWS) // rows)
    at_once = STAGED if job.device == "cuda" else at_once

    step = 0
    while live := [i for i, history in enumerate(histories) if history.stopper.status is None]:
        ready = time.time() + evaluator.final_seconds * len(histories)
        measured = any(history.errors for history in histories)
        if deadline is not None and ready >= deadline and (measured or not needs_result):
            for i in live:
                histories[i].stopper.status = "timed_out"
            break
        due = min(histories[i].stopper.due for i in live)
        until = min(due, step + at_once, step - step % TABLE + TABLE)
        trainer.advance(live, step, until)
        yield
        step = until
        for i in live:
            if histories[i].stopper.due == step:
                evaluator.checkpoint(histories[i], trainer.weights(i))

    def fit(history: History) -> Fit:
        status = history.stopper.status or "diverged"
        late = status == "timed_out" and deadline is not None and not needs_result
        if status == "diverged" or late or not history.errors:
            return Fit(Score(history.stopper.trial, status))
        return evaluator.fit(history)

    return [fit(history) for history in histories]
