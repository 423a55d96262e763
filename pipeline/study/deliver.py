"""From the chosen trials to the delivered model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from pipeline.core.losses import loss_function
from pipeline.core.scoring import predicted_rows
from pipeline.core.split import Fold
from pipeline.core.trial import Fit
from pipeline.errors import OccamError
from pipeline.executors import Executor
from pipeline.model import Array, Weights
from pipeline.model.encoder import Scaling
from pipeline.model.intervals import Intervals
from pipeline.model.model import Member, Model
from pipeline.study.importance import importance
from pipeline.study.plan import Plan
from pipeline.study.search import Kept, train

MOST_REFITS = 5  # networks in a refitted model, unless it has more trials than that


def deliver(
    plan: Plan, executor: Executor, model: Model, chosen: Sequence[Fit], kept: Kept
) -> Model:
    """Completes a model whose members are the `chosen` fits, and as yet have no weights.

    The store keeps few trials' weights. Training is exact, so any others can be had again.
    """
    weights = {f.score.trial.number: f.weights or kept.get(f.score.trial.number) for f in chosen}
    missing = [fit.score.trial for fit in chosen if not weights[fit.score.trial.number]]
    for fit in train(executor, plan.learner, missing, plan.split, keep_below=math.inf):
        weights[fit.score.trial.number] = fit.weights
    model, data = _with_weights(model, weights.values()), plan.dataset
    if not data.schema.classes:
        model = replace(model, never_negative=not data.synthetic and bool(data.y.min() >= 0))
        model = replace(model, intervals=_intervals(plan, model, chosen))
    return replace(model, importance=importance(plan, executor, model))


def untrained(plan: Plan, chosen: Sequence[Fit], shares: Sequence[float]) -> Model | None:
    """The ensemble of these fits without its weights, or None if they leave no model."""
    members = []
    for fit, share in zip(chosen, shares, strict=True):
        params = fit.score.trial.params
        if (predictor := plan.learner.predictor(params, plan.split.sizes)) is None:
            return None
        members.append(Member(params, predictor, {}, share))
    link = loss_function(plan.split.classes, plan.split.loss).link_name
    return Model(plan.dataset.schema, plan.encoders, members, link, plan.config["model"])


def _with_weights(model: Model, weights: Iterable[Weights | None]) -> Model:
    pairs = zip(model.members, weights, strict=True)
    return replace(model, members=[replace(member, weights=own or {}) for member, own in pairs])


def _intervals(plan: Plan, model: Model, fits: Sequence[Fit]) -> Intervals | None:
    if any(fit.predictions is None for fit in fits):  # format 1 kept none
        return None
    data, folds = plan.dataset, plan.split.scored
    outputs = model.combined(np.array([fit.predictions for fit in fits]))
    held = [val for _, val in data.partitions()] if plan.split.folds else [np.ones(data.rows)]
    rows: Array
    rows, blocks, weight = (
        np.concatenate(each)[predicted_rows(plan.split)]
        for each in (
            [np.flatnonzero(val) for val in held],
            [fold.val_block for fold in folds],
            [np.ones(len(f.val)) if f.val.weight is None else f.val.weight for f in folds],
        )
    )
    predicted = model.decisions(model.floored(outputs))
    x, y, repeats = data.x[rows], data.y[rows], len(rows) / len(np.unique(rows))
    return Intervals.fitted(model.encoders[0], x, predicted, y, blocks, weight, repeats)


def refit(plan: Plan, executor: Executor, tested: Model, chosen: Sequence[Fit]) -> Model:
    """Trains the members again on every row, after all choices and estimates are made.

    Each takes the steps that it took before, as no row is left to stop by.
    """
    model, dataset = plan.settings.model, plan.dataset.with_test_rows()
    split, (encoder,) = dataset.split(cast(Scaling, model.scaling), model.dtype, False, True)
    rows = split.every_row.train
    few = rows.take(slice(2))  # its errors mean nothing, so they need cost nothing
    count = max(1, min(len(plan.encoders), MOST_REFITS // len(chosen)))
    folds = (Fold(rows, few, split.every_row.test, split.every_row.val_block[:2]),) * count
    trials = [replace(f.score.trial, thresholds=(), cut=f.score.step, early=False) for f in chosen]
    split = replace(split, folds=folds, whole=None, loss=plan.split.loss)
    fits = train(executor, plan.learner, trials, split, math.inf)
    weights = {fit.score.trial.number: fit.weights for fit in fits}
    if not all(weights.values()):
        raise OccamError("Training on all rows diverged. Lower space.lr, or add refit=false.")
    never_negative = tested.never_negative and bool(dataset.y.min() >= 0)
    refitted = _with_weights(tested, (weights[trial.number] for trial in trials))
    return replace(refitted, encoders=[encoder] * count, never_negative=never_negative)
