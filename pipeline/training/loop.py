"""Taking a job's trials from the first step to their stopping points, with either trainer."""

import time

from pipeline.settings.search import Stopping
from pipeline.training.evaluation import Evaluator, History
from pipeline.training.job import Forward, Job, Trainer
from pipeline.training.optimizers import TABLE
from pipeline.training.stopping import Stopper
from pipeline.trial import Fit, Score

SLICE = 4e9  # weights × rows between two looks at the clock, which is about 0.1 s when compiled
MOST_ROWS = 2**22  # and the rows of those minibatches, which are drawn ahead


def train(
    job: Job,
    trainer: Trainer,
    forward: Forward,
    stopping: Stopping,
    deadline: float | None = None,
    needs_result: bool = True,
) -> list[Fit]:
    """At the `deadline` trials end. With `needs_result`, they get a checkpoint and errors first."""
    evaluator = Evaluator(job, forward)
    histories = [History(Stopper(trial, stopping)) for trial in job.trials]
    rows = job.batch * len(job.counts) * int(job.descent.copies)
    at_once = max(4, min(int(SLICE / job.architecture.size), MOST_ROWS) // rows)

    step = 0
    while live := [i for i, history in enumerate(histories) if history.stopper.status is None]:
        finish = time.time() + evaluator.final_seconds * len(histories)
        measured = any(history.E_in for history in histories)
        if deadline is not None and finish >= deadline and (measured or not needs_result):
            for i in live:
                histories[i].stopper.status = "timed_out"
            break
        due = min(histories[i].stopper.due for i in live)
        until = min(due, step + at_once, step - step % TABLE + TABLE)
        trainer.advance(live, step, until)
        step = until
        for i in live:
            if histories[i].stopper.due == step:
                evaluator.checkpoint(histories[i], trainer.weights(i))

    def fit(history: History) -> Fit:
        status = history.stopper.status or "diverged"
        late = status == "timed_out" and deadline is not None and not needs_result
        if status == "diverged" or late or not history.E_in:
            return Fit(Score(history.stopper.trial, status))
        return evaluator.fit(history)

    return [fit(history) for history in histories]
