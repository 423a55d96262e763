"""From the chosen trials to the delivered model: its copies, its intervals, and any refit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from pipeline.core.scoring import Scorer, for_its_metric, predicted_rows
from pipeline.data.dataset import Dataset
from pipeline.errors import OccamError
from pipeline.executors import Executor
from pipeline.model import Array
from pipeline.model.encoder import Encoder
from pipeline.model.intervals import Intervals
from pipeline.model.model import Model
from pipeline.study.importance import importance
from pipeline.study.members import Chosen, assembled, for_its_steps
from pipeline.study.plan import Plan
from pipeline.study.search import Kept, train

TEMPERATURES = (1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 1.1, 1.2)
MOST_REFITS = 5  # networks in a refitted model, unless it has more trials than that


def with_more_copies(
    plan: Plan, executor: Executor, chosen: Sequence[Chosen], deadline: float | None
) -> list[Chosen]:
    """The search trains few copies of each network. Those that are delivered get more."""
    trials = [
        replace(fit.score.trial, params=params, thresholds=(), cut=None)
        for source, fit, share in chosen
        if not source.baseline and (not plan.replay or fit.number in plan.replay.copies)
        if (params := plan.settings.model.to_deliver(fit.params, share)) != fit.params
    ]
    fits = train(executor, plan.learner, trials, plan.split, math.inf, deadline)
    new = {fit.number: fit for fit in fits if fit.score.status == "complete"}
    return [
        own if own.source.baseline else own._replace(fit=new.get(own.fit.number, own.fit))
        for own in chosen
    ]


def out_of_fold(model: Model, chosen: Sequence[Chosen]) -> Array:
    return model.combined(np.array([fit.predictions for _, fit, _ in chosen]))


def temperature(scorer: Scorer, outputs: Array) -> tuple[float, float]:
    """The one with the lowest log loss out of fold, and what it should save on new rows.

    A mean of calibrated models is less sure than it could be. Fitting one number to n rows
    overstates the saving by about 1/n (Akaike, 1974).
    """
    rows = scorer.val.take(predicted_rows(scorer.split))
    losses = [scorer.mean_loss(scorer.loss.ensemble(outputs[None] / t), rows) for t in TEMPERATURES]
    return TEMPERATURES[int(np.argmin(losses))], max(losses[0] - min(losses) - 1 / len(rows), 0)


def deliver(plan: Plan, executor: Executor, chosen: Sequence[Chosen], kept: Kept) -> Model:
    """The store keeps few trials' weights. Training is exact, so any others can be had again."""
    chosen = [
        own._replace(fit=replace(own.fit, weights=own.fit.weights or kept.get(own.fit.number)))
        for own in chosen
    ]
    missing = [fit.score.trial for _, fit, _ in chosen if not fit.weights]
    again = {f.number: f for f in train(executor, plan.learner, missing, plan.split, math.inf)}
    whole = [own if own.fit.weights else own._replace(fit=again[own.fit.number]) for own in chosen]
    model, data = assembled(plan, plan.dataset, whole), plan.dataset
    assert model is not None
    model = replace(model, never_negative=data.never_negative)
    if not data.schema.classes:
        model = replace(model, intervals=_intervals(plan, model, chosen, data.x))
    return replace(model, importance=importance(plan, executor, model, chosen))


def _intervals(plan: Plan, model: Model, chosen: Sequence[Chosen], x: Array) -> Intervals | None:
    """`x` has the rows outside the test set, in the model's columns."""
    if any(fit.predictions is None for _, fit, _ in chosen):  # format 1 kept none
        return None
    encoder = Encoder(model.encoders[0].layout[slice(*model.members[0].features)])
    data, folds = plan.dataset, plan.split.scored
    outputs = out_of_fold(model, chosen)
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
    y, repeats = data.y[rows], len(rows) / len(np.unique(rows))
    return Intervals.fitted(encoder, x[rows], predicted, y, blocks, weight, repeats)


def refit(
    plan: Plan, executor: Executor, model: Model, chosen: Sequence[Chosen], data: Dataset
) -> Model:
    """Trains the members again on all of `data`, with its columns and classes.

    Each takes the steps that it took before, as no row is left to stop by.
    """
    ours, count = plan.split, max(1, min(len(plan.encoders), MOST_REFITS // len(chosen)))
    running = []
    for _, alike in groupby(chosen, lambda own: own.source.baseline):
        members = list(alike)
        source = members[0].source.on_all_of(data, count)
        trials = [for_its_steps(fit) for _, fit, _ in members]
        fits = train(executor, source.learner, trials, split := source.split, math.inf)
        running.append((source, fits, {fit.number: share for _, fit, share in members}))
    new = [
        Chosen(source, fit, shares[fit.number])
        for source, fits, shares in running
        for fit in sorted(fits, key=lambda fit: [*shares].index(fit.number))
    ]
    if not (all(fit.weights for _, fit, _ in new) and (fresh := assembled(plan, data, new))):
        raise OccamError("Training on all rows diverged. Lower space.lr.")

    factors, intervals, had = model.factors, model.intervals, plan.dataset
    if split.classes != ours.classes:
        factors = for_its_metric(replace(split, metric=ours.metric)).factors
    if intervals and data is not had:  # the test rows lie before any that the user gave as D_v
        later = 0 if had.own_val is None else had.own_val * (data.rows - had.rows)
        intervals = _intervals(
            plan,
            replace(fresh, never_negative=model.never_negative),
            chosen,
            data.x[np.arange(had.rows) + later],
        )
    kept: Any = {"importance": model.importance, "temperature": model.temperature}
    kept["never_negative"] = data.never_negative
    return replace(fresh, factors=factors, intervals=intervals, **kept)
