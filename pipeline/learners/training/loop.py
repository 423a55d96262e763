"""Taking a job's trials from the first step to their stopping points, with either trainer."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.core.settings.search import Stopping
from pipeline.core.trial import Fit
from pipeline.learners.learner import Limits
from pipeline.learners.training.evaluation import Evaluator, History
from pipeline.learners.training.job import STAGED, Forward, Job, Trainer
from pipeline.learners.training.optimizers import TABLE
from pipeline.learners.training.stopping import Stopper
from pipeline.model import Array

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

    def outputs(weights: Array, inputs: Sequence[Array]) -> list[Array]:
        """In the target's unit, with each fold's copies as one ensemble."""
        folds = zip(forward(weights, inputs), *job.target_scale, strict=True)
        return [job.loss.ensemble(copies) * scale + shift for copies, shift, scale in folds]

    evaluator = Evaluator(job.split)
    histories = [History(Stopper(trial, stopping)) for trial in job.trials]
    rows = job.batch * len(job.counts) * int(job.descent.copies)
    at_once = max(4, min(int(SLICE / job.architecture.size), MOST_ROWS) // rows)
    at_once = STAGED if job.device == "cuda" else at_once

    step = 0
    while live := [i for i, history in enumerate(histories) if history.stopper.status is None]:
        ready = time.time() + evaluator.final_seconds * len(histories)
        if limits.ends(ready, any(history.errors for history in histories)):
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
                weights = trainer.weights(i)
                evaluator.checkpoint(histories[i], partial(outputs, weights), weights)

    return [
        own.unscored(limits)
        or _with_weights(job, evaluator.fit(own, partial(outputs, own.state)), own.state)
        for own in histories
    ]


def _with_weights(job: Job, fit: Fit, weights: Array) -> Fit:
    """Adds the weights, and what their penalty makes of E_in."""
    params, (shift, scale) = fit.params, job.target_scale
    gamma = job.penalty.factors(job.architecture.degree)
    swept = {key: float(params[key]) for key in job.penalty.space_keys}
    values = job.penalty.value(weights.astype(float).reshape(-1, len(gamma)), **swept)
    omega = (gamma * values).sum(axis=1).reshape(len(weights), -1).mean(axis=1)
    penalty = float(params["lam"]) * float(np.mean(omega * job.loss_unit / job.counts))
    more = {
        "E_aug": fit.metrics["E_in"] + penalty,
        "parameters": float(job.architecture.parameters),
    }
    stored = {"weights": weights, "shift": shift, "scale": scale}
    return replace(fit, metrics=fit.metrics | more, weights=stored)
