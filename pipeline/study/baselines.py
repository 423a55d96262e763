"""The simpler models that a study's choice is compared with, on the same folds."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pipeline.core.settings.search import Stopping
from pipeline.core.split import Split
from pipeline.core.trial import Fit, Trial
from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.resources import free_memory
from pipeline.learners.boosting import Boosting
from pipeline.learners.constant import constant
from pipeline.learners.learner import Learner
from pipeline.learners.linear import Linear
from pipeline.learners.training.penalties import L2
from pipeline.search.space import at_share
from pipeline.selection.lam_path import lam_of
from pipeline.selection.rules import finished, winner
from pipeline.study.plan import Plan
from pipeline.study.search import train

RIDGE_LAMS = [float(f"{digits}e{power}") for power in range(-3, 5) for digits in (1, 10**0.5)][:-1]
DESCENT_LAMS = [0.01, 0.1, 1.0, 10.0, 100.0]
MOST_EXACT = 2e9  # multiplications in the factorisations, which cannot be interrupted
IGNORE_DEADLINE_BELOW_CELLS = 50_000  # the linear baseline then takes next to no time
SHARE, LEAST_SECONDS = 0.08, 0.5
Baselines = dict[str, list[Fit]]
log = logging.getLogger(__name__)


def start(plan: Plan, executor: Executor, deadline: float | None = None) -> Callable[[], Baselines]:
    """Queues the baselines, and returns a function that waits for their fits.

    They go before the search. Behind it they would miss a deadline, or run while other cores idle.
    """
    boosting, linear = _boosting(plan, executor, deadline), _linear(plan, executor, deadline)
    return cache(
        lambda: {
            "constant": [_constant(plan)],
            "linear": sorted(linear, key=lam_of),
            "boosting": list(boosting),
        }
    )


def _constant(plan: Plan) -> Fit:
    fit = constant(plan.split)
    return replace(fit, final=constant(_undivided(plan)).final) if plan.tests_whole else fit


def _undivided(plan: Plan) -> Split:
    return replace(plan.dataset.undivided("standard", "float32")[0], loss=plan.split.loss)


def _tested(plan: Plan, executor: Executor, learner: Learner, fits: Iterable[Fit]) -> Iterator[Fit]:
    """The best is tested as our own model is."""
    fits = list(fits)
    if plan.tests_whole and finished(fits):
        best = winner(fits, "min")
        (again,) = train(executor, learner, [best.score.trial], _undivided(plan))
        fits = [
            replace(fit, final=again.final or fit.final) if fit is best else fit for fit in fits
        ]
    yield from fits


def _boosting(plan: Plan, executor: Executor, deadline: float | None) -> Iterable[Fit]:
    """On tables, with as many trees as its share of the search's time allows."""
    if plan.dataset.synthetic or not plan.split.folds:
        return []
    typical = {key: at_share(dimension, 0.5) for key, dimension in plan.settings.space.items()}
    seconds = max(
        LEAST_SECONDS, SHARE * plan.trials * plan.learner.cost(typical, plan.split).seconds
    )
    if deadline:
        seconds = min(seconds, deadline - time.time() - 1)  # which importing scikit-learn takes
    learner = Boosting(seed=plan.settings.seed)
    iterations = min(100, int(seconds / learner.cost({"iterations": 1}, plan.split).seconds))
    trials = [Trial(0, {"iterations": iterations})] if iterations >= 10 else []
    return _tested(plan, executor, learner, train(executor, learner, trials, plan.split))


def _linear(plan: Plan, executor: Executor, deadline: float | None) -> Iterable[Fit]:
    """Ridge or logistic regression along λ if that fits in the time and memory."""
    features = plan.split.sizes.features
    dataset, ridge = plan.dataset, not plan.split.classes and plan.split.loss.least_squares
    loo = ridge and dataset.validation == "loo"
    work = len(plan.split.folds) * dataset.rows * features * min(dataset.rows, features)
    exact = loo or (ridge and work < MOST_EXACT)
    deadline = deadline if dataset.rows * features > IGNORE_DEADLINE_BELOW_CELLS else None
    if deadline and time.time() > deadline:
        return []
    try:
        split, _ = dataset.split("standard", "float32", not loo, loo, free_memory())
    except InputError:
        log.warning("The linear baseline is left out, as it does not fit in memory.")
        return []
    solver: Any = "closed_form" if exact else "gradient"
    model = Linear(solver=solver, scaling="standard", schedule="cosine", batch_size=256)
    learner = model.learner(L2(biases=False), Stopping(checkpoints=1), plan.settings.seed)
    # Adam moves every weight by about lr in each step, so many features need a lower one.
    descent = {"iterations": 300 if dataset.rows < 5000 else 1500, "lr": min(0.1, 10 / features)}
    lams = RIDGE_LAMS if exact else [lam * max(1, features / 100) for lam in DESCENT_LAMS]
    trials = [Trial(0, {"lam": lam, **descent}) for lam in lams]
    fits = train(executor, learner, trials, _scored_like(plan.split, split), deadline=deadline)
    return _tested(plan, executor, learner, fits)


def _scored_like(study: Split, encoded: Split) -> Split:
    """The study's split with other features. Both validate on the same rows, in the same order."""
    blocks = np.concatenate([fold.val_block for fold in study.scored])
    each = np.split(blocks, np.cumsum([len(fold.val) for fold in encoded.scored])[:-1])
    folds = [replace(fold, val_block=own) for fold, own in zip(encoded.scored, each, strict=True)]
    if encoded.folds:
        return replace(study, folds=tuple(folds), whole=None, numeric=encoded.numeric)
    return replace(study, folds=(), whole=folds[0], numeric=encoded.numeric)
