"""The simpler models that a study's choice is compared with, on the same folds."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params
from pipeline.core.split import Split
from pipeline.core.trial import Fit, Trial
from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.resources import free_memory
from pipeline.learners.boosting import Boosting, TreeLearner
from pipeline.learners.constant import constant
from pipeline.learners.learner import Learner
from pipeline.learners.linear import ClosedForm, Linear
from pipeline.learners.training.penalties import L2
from pipeline.search.space import at_share
from pipeline.selection.rules import winner
from pipeline.study.members import Source, for_its_steps
from pipeline.study.plan import Plan
from pipeline.study.search import train

RIDGE_LAMS = [float(f"{digits}e{power}") for power in range(-3, 5) for digits in (1, 10**0.5)][:-1]
DESCENT_LAMS = [0.01, 0.1, 1.0, 10.0, 100.0]
MOST_EXACT = 2e9  # multiplications in the factorisations, which cannot be interrupted
IGNORE_DEADLINE_BELOW_CELLS = 50_000  # the baselines then take next to no time
# Trees that err in different ways, the most useful first: usual, shallow, and with random splits.
TREES: list[Params] = [
    {"width": 31, "lr": 0.06, "leaf_rows": 10},
    {"width": 6, "lr": 0.08, "column_share": 0.5},
    {"width": 48, "lr": 0.08, "leaf_rows": 3, "row_share": 1.0, "random_splits": True},
]
MOST_ITERATIONS, ENOUGH_ITERATIONS, FEWEST_ITERATIONS = 400, 150, 10
# What the trees may take of the search's time: to be compared with, and to join its ensemble.
SHARE, MEMBERS_SHARE, LEAST_SECONDS = 0.08, 1.0, 0.3
log = logging.getLogger(__name__)


class Baseline(NamedTuple):
    fits: list[Fit]  # those that finished
    source: Source | None = None  # None if they cannot join an ensemble


Baselines = dict[str, Baseline]


def start(plan: Plan, executor: Executor, deadline: float | None = None) -> Callable[[], Baselines]:
    """Queues the baselines, and returns a function that waits for their fits.

    They go before the search. Behind it they would miss a deadline, or run while other cores idle.
    """
    if plan.dataset.rows * plan.split.sizes.features <= IGNORE_DEADLINE_BELOW_CELLS:
        deadline = None
    running = {}
    for name, make in ("boosting", _boosting), ("linear", _linear):
        if found := not (deadline and time.time() > deadline) and make(plan):
            source, settings = found
            settings = plan.replay.baselines.get(name, []) if plan.replay else settings
            trials = [Trial(number, params) for number, params in enumerate(settings)]
            fits = train(executor, source.learner, trials, source.split, math.inf, deadline)
            running[name] = partial(_finished, plan, executor, source, fits)
    return cache(lambda: only_constant(plan) | {n: running[n]() for n in reversed(running)})


def only_constant(plan: Plan) -> Baselines:
    fit = constant(plan.split)
    if plan.tests_whole:
        fit = replace(fit, final=constant(Source.of(plan).on_all_of(plan.dataset).split).final)
    return {"constant": Baseline([fit])}


def _finished(plan: Plan, executor: Executor, source: Source, every: Iterable[Fit]) -> Baseline:
    """The best is tested as our own model is."""
    fits = sorted((fit for fit in every if fit.score.status == "complete"), key=lambda f: f.number)
    if plan.tests_whole and fits:
        best, whole = winner(fits, "min"), source.on_all_of(plan.dataset)
        (again,) = train(executor, source.learner, [for_its_steps(best)], whole.split)
        fits = [replace(f, final=again.final or f.final) if f is best else f for f in fits]
    return Baseline(fits, source)


def _boosting(plan: Plan) -> tuple[Source, list[Params]] | None:
    """On tables, with as many trees as its share of the search's time allows."""
    settings, split = plan.settings, plan.split
    if plan.dataset.synthetic or not split.folds:
        return None
    stopping = Stopping(kind="early", checkpoints=16, patience=2)
    if plan.dataset.units.ordered:  # later rows may hold more to learn than the folds have seen
        stopping = replace(stopping, checkpoints=2, patience=1)
    learner = TreeLearner(model=Boosting(), stopping=stopping, seed=settings.seed)
    typical = {key: at_share(dimension, 0.5) for key, dimension in settings.space.items()}
    search = min(plan.trials * plan.learner.cost(typical, split).seconds, settings.timeout or 1e9)
    share = MEMBERS_SHARE if plan.mixes and settings.sampler.kind != "grid" else SHARE
    trees: list[Params] = [own | {"depth": 16, "lam": 0.1, "iterations": 1} for own in TREES]
    seconds = np.cumsum([learner.cost(own, split).seconds for own in trees])
    affordable = np.minimum(max(LEAST_SECONDS, share * search) // seconds, MOST_ITERATIONS)
    count = max(1, int((affordable >= ENOUGH_ITERATIONS).sum()))
    if (iterations := int(affordable[count - 1])) < FEWEST_ITERATIONS:
        return None
    faster = min(0.3, 15 / iterations)  # fewer trees each take a longer step
    return replace(Source.of(plan), learner=learner, baseline="boosting"), [
        own | {"iterations": iterations, "lr": max(float(own["lr"]), faster)}
        for own in trees[:count]
    ]


def _linear(plan: Plan) -> tuple[Source, list[Params]] | None:
    """Ridge or logistic regression along λ, on standardised features, if they fit in memory."""
    dataset, features, loo = plan.dataset, plan.split.sizes.features, not plan.split.folds
    try:
        split, encoders = dataset.split("standard", "float32", not loo, loo, free_memory())
    except InputError:
        log.warning("The linear baseline is left out, as it does not fit in memory.")
        return None
    work = len(split.folds) * dataset.rows * features * min(dataset.rows, features)
    if not split.classes and plan.split.loss.least_squares and work < MOST_EXACT:
        learner: Learner = ClosedForm(model=Linear(), penalty=L2(biases=False), rounded=True)
        settings: list[Params] = [{"lam": lam} for lam in RIDGE_LAMS]
    else:
        model = Linear(solver="gradient", scaling="standard", schedule="cosine", batch_size=256)
        learner = model.learner(L2(biases=False), Stopping(checkpoints=1), plan.settings.seed)
        # Adam moves every weight by about lr in each step, so many features need a lower one.
        descent = {
            "iterations": 300 if dataset.rows < 5000 else 1500,
            "lr": min(0.1, 10 / features),
        }
        settings = [{"lam": lam * max(1, features / 100), **descent} for lam in DESCENT_LAMS]
    if dataset.units.ordered:  # as for the trees: a λ that suits early rows could hide later change
        settings = [own for own in settings if float(own["lam"]) <= dataset.rows / 10]
    split = _scored_like(plan.split, split)
    return Source(learner, split, encoders, "standard", "float32", "linear"), settings


def _scored_like(study: Split, encoded: Split) -> Split:
    """The study's split with other features."""
    pairs = zip(encoded.scored, study.scored, strict=True)
    folds = tuple(replace(fold, val_block=own.val_block) for fold, own in pairs)
    if study.folds:
        return replace(study, folds=folds, whole=None)
    return replace(study, whole=folds[0])
