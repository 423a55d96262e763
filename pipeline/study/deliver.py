"""From the chosen trials to the delivered model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.executors import Executor
from pipeline.objectives.scoring import predicted_rows
from pipeline.split import Array
from pipeline.study.delivered import Delivered, Part, floored
from pipeline.study.importance import importance
from pipeline.study.intervals import Intervals
from pipeline.study.plan import Plan
from pipeline.study.waves import Kept, train
from pipeline.trial import Fit


def deliver(
    plan: Plan,
    executor: Executor,
    chosen: Sequence[tuple[Fit, float]],
    kept: Kept,
    threshold: float | None = None,
) -> Delivered:
    """The store keeps few trials' weights. Training is exact, so any others can be had again."""
    weights = {f.score.trial.number: f.weights or kept.get(f.score.trial.number) for f, _ in chosen}
    missing = [fit.score.trial for fit, _ in chosen if not weights[fit.score.trial.number]]
    for fit in train(executor, plan.recipe, missing, plan.split, keep_below=math.inf):
        weights[fit.score.trial.number] = fit.weights
    parts = [Part(f.score.trial.params, weights[f.score.trial.number] or {}, w) for f, w in chosen]
    data, loss = plan.dataset, plan.settings.loss
    model = Delivered(plan.recipe, data.schema, plan.encoders, parts, loss, threshold)
    if not data.schema.classes:
        model = replace(model, never_negative=not data.synthetic and bool(data.y.min() >= 0))
        model = replace(model, intervals=_intervals(plan, model, [fit for fit, _ in chosen]))
    return replace(model, importance=importance(plan, executor, model))


def _intervals(plan: Plan, model: Delivered, fits: Sequence[Fit]) -> Intervals | None:
    if any(fit.predictions is None for fit in fits):  # format 1 kept none
        return None
    data, folds, objective = plan.dataset, plan.split.scored, model.objective
    shares = np.array([part.share for part in model.parts])
    outputs = objective.ensemble(np.array([fit.predictions for fit in fits]), shares)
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
    predicted = objective.link(floored(outputs, model.never_negative))[0]
    x, y, repeats = data.x[rows], data.y[rows], len(rows) / len(np.unique(rows))
    return Intervals.fitted(model.encoders[0], x, predicted, y, blocks, weight, repeats)
