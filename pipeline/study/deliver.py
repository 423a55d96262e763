"""From the chosen trials to the delivered model: its weights, intervals and columns' importance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from pipeline.core.losses import LossFunction, loss_function
from pipeline.core.scoring import judged_by, predicted_rows
from pipeline.core.split import Fold, Rows, Split
from pipeline.core.trial import Fit, Trial
from pipeline.data.dataset import Dataset
from pipeline.data.splits import stream
from pipeline.errors import OccamError
from pipeline.executors import Executor
from pipeline.model import Array, Weights
from pipeline.model.encoder import Encoder, Scaling
from pipeline.model.intervals import Intervals
from pipeline.model.model import Member, Model
from pipeline.study.plan import Plan
from pipeline.study.search import Kept, train

MOST_REFITS = 5  # networks in a refitted model, unless it has more trials than that
# For the columns' importance:
WEIGHTS_A_SECOND = 5e10  # that a row passes through, on the machine of `Learner.cost`
CELL_WEIGHTS = 100  # copying one cell of a row takes as long as this many
LEAST_SECONDS, SHARE = 0.1, 0.01  # of what the search would take if no trial stopped early
LEAST_ROWS, MOST_ROWS, MOST_SHUFFLES = 32, 20_000, 5
LEAST_DONORS = 10  # a smaller fold takes the shuffled cells from its training rows
CELLS_AT_ONCE = 2**22
COPIES = 4  # of a network on each fold, as most have
FOLDS = 5  # in place of leave-one-out


def deliver(
    plan: Plan, executor: Executor, model: Model, chosen: Sequence[Fit], kept: Kept
) -> Model:
    """Completes a model whose members are the `chosen` fits, and as yet have no weights.

    The store keeps few trials' weights. Training is exact, so any others can be had again.
    """
    weights = {f.number: f.weights or kept.get(f.number) for f in chosen}
    missing = [fit.score.trial for fit in chosen if not weights[fit.number]]
    for fit in train(executor, plan.learner, missing, plan.split, keep_below=math.inf):
        weights[fit.number] = fit.weights
    model, data = _with_weights(model, weights.values()), plan.dataset
    if not data.schema.classes:
        model = replace(model, never_negative=data.never_negative)
        model = replace(model, intervals=_intervals(plan, model, chosen, data.x, model.encoders[0]))
    return replace(model, importance=_importance(plan, executor, model))


def untrained(plan: Plan, chosen: Sequence[Fit], shares: Sequence[float]) -> Model | None:
    """The ensemble of these fits without its weights, or None if they leave no model."""
    members = []
    for fit, share in zip(chosen, shares, strict=True):
        params = fit.params
        if (predictor := plan.learner.predictor(params, plan.split.sizes)) is None:
            return None
        members.append(Member(params, predictor, {}, share))
    link = loss_function(plan.split.classes, plan.split.loss).link_name
    return Model(plan.dataset.schema, plan.encoders, members, link, plan.config["model"])


def _with_weights(model: Model, weights: Iterable[Weights | None]) -> Model:
    pairs = zip(model.members, weights, strict=True)
    return replace(model, members=[replace(member, weights=own or {}) for member, own in pairs])


def _retrained(
    plan: Plan, executor: Executor, model: Model, trials: Sequence[Trial], split: Split
) -> Model | None:
    """With the weights that its members' `trials` get on another split. None if one diverges."""
    fits = train(executor, plan.learner, trials, split, keep_below=math.inf)
    weights = {fit.number: fit.weights for fit in fits}
    if not all(weights.values()):
        return None
    return _with_weights(model, (weights[trial.number] for trial in trials))


def _intervals(
    plan: Plan, model: Model, fits: Sequence[Fit], x: Array, encoder: Encoder
) -> Intervals | None:
    """`x` has the rows outside the test set, in the columns that `encoder` reads."""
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
    y, repeats = data.y[rows], len(rows) / len(np.unique(rows))
    return Intervals.fitted(encoder, x[rows], predicted, y, blocks, weight, repeats)


def refit(
    plan: Plan, executor: Executor, model: Model, chosen: Sequence[Fit], data: Dataset
) -> Model:
    """Trains the members again on all of `data`, with its columns and classes.

    Each takes the steps that it took before, as no row is left to stop by.
    """
    family, ours = plan.settings.model, plan.split
    count = max(1, min(len(plan.encoders), MOST_REFITS // len(chosen)))
    split, encoder = data.undivided(cast(Scaling, family.scaling), family.dtype, count)
    split = replace(split, loss=ours.loss)
    there = replace(plan, dataset=data, split=split, encoders=[encoder] * count)
    fresh = untrained(there, chosen, [member.share for member in model.members])
    trials = [replace(f.score.trial, thresholds=(), cut=f.score.step, early=False) for f in chosen]
    if not (fresh := fresh and _retrained(plan, executor, fresh, trials, split)):
        raise OccamError("Training on all rows diverged. Lower space.lr.")

    factors, intervals, had = model.factors, model.intervals, plan.dataset
    if split.classes != ours.classes:
        factors = judged_by(split, ours.loss, ours.metric, ours.maximize).factors
    if intervals and data is not had:  # the test rows lie before any that the user gave as D_v
        later = 0 if had.own_val is None else had.own_val * (data.rows - had.rows)
        intervals = _intervals(plan, model, chosen, data.x[np.arange(had.rows) + later], encoder)
    kept: Any = {"importance": model.importance, "never_negative": data.never_negative}
    return replace(fresh, factors=factors, intervals=intervals, **kept)


def _importance(plan: Plan, executor: Executor, model: Model) -> dict[str, float]:
    """How much shuffling each column raises the loss, as a share of it, largest first.

    Each fold's members are scored on that fold's held-out rows. Empty if that costs too much.
    """
    folds = plan.split.folds or _dealt(plan.split.every_row)
    if plan.split.whole:  # what a closed form delivers has seen every row
        split = replace(plan.split, folds=folds, whole=None)
        trials = [Trial(number, member.params) for number, member in enumerate(model.members)]
        on_folds = _retrained(plan, executor, model, trials, split)
        if on_folds is None:
            return {}
        model = on_folds
    names, held = model.schema.inputs, sum(len(fold.val) for fold in folds)
    if (rows := min(_affordable_rows(plan, model), MOST_ROWS)) < LEAST_ROWS:
        return {}
    shuffles = min(max(rows // held, 1), MOST_SHUFFLES)
    rng = stream(plan.settings.seed, "importance")
    drawn = [_drawn(fold, math.ceil(len(fold.val) * rows / held), shuffles, rng) for fold in folds]
    owners = np.array([i for i, c in enumerate(model.schema.columns) for _ in c.slots])
    owners = owners[[feature.slot for feature in model.encoders[0].layout]]
    shuffled = owners == np.arange(-1, len(names))[:, None]  # first no column, then each in turn
    outputs = plan.split.sizes.outputs * (len(model.members) + COPIES)
    cells = sum(val.x.size + len(val) * outputs for val, _ in drawn)
    pieces = math.ceil(len(shuffled) * cells / CELLS_AT_ONCE)
    batches = np.array_split(shuffled, min(pieces, len(shuffled)))
    loss = loss_function(plan.split.classes, plan.split.loss)
    plain, *others = np.concatenate([_losses(model, loss, drawn, masks) for masks in batches])
    rises = (np.array(others) - plain) / (abs(plain) or 1)
    ranked = np.argsort(-rises, kind="stable")
    return {names[i]: float(rises[i]) for i in ranked if np.isfinite(rises[i])}


def _affordable_rows(plan: Plan, model: Model) -> int:
    costs = [plan.learner.cost(m.params, plan.split).seconds for m in model.members]
    search = min(plan.trials * sum(costs) / len(costs), plan.settings.timeout or math.inf)
    seconds = max(LEAST_SECONDS, SHARE * search)
    row = sum(
        p.weights["weights"][0].size + CELL_WEIGHTS * plan.split.sizes.outputs
        for p in model.members
    )
    row += CELL_WEIGHTS * plan.split.sizes.features
    return int(seconds * WEIGHTS_A_SECOND / row / (len(model.schema.columns) + 1))


def _dealt(whole: Fold) -> tuple[Fold, ...]:
    parts = whole.val_block % FOLDS
    return tuple(
        Fold(whole.train.take(~own), whole.train.take(own), whole.test, whole.val_block[own])
        for own in parts == np.unique(parts)[:, None]
    )


def _drawn(fold: Fold, most: int, shuffles: int, rng: np.random.Generator) -> tuple[Rows, Array]:
    """Some of a fold's validation rows, and the rows whose cells each one gets."""
    taken = np.tile(rng.permutation(len(fold.val))[:most], shuffles)
    donors = fold.val.x if len(fold.val) >= LEAST_DONORS else fold.train.x
    order = [
        np.resize(rng.permutation(len(donors)), len(taken) // shuffles) for _ in range(shuffles)
    ]
    return fold.val.take(taken), donors[np.concatenate(order)]


def _losses(
    model: Model, loss: LossFunction, drawn: Sequence[tuple[Rows, Array]], masks: Array
) -> Array:
    """The total loss with the features of each mask shuffled."""
    longest, totals = max(len(val) for val, _ in drawn), np.zeros(len(masks))
    inputs = []
    for val, donors in drawn:  # folds are predicted together, so the shorter are padded
        rows = np.arange(longest) % len(val)
        inputs.append(np.vstack([np.where(mask, donors[rows], val.x[rows]) for mask in masks]))
    for (val, _), outputs in zip(drawn, model.fold_outputs(inputs), strict=True):
        each = outputs.reshape(len(outputs), len(masks), longest)[..., : len(val)].swapaxes(0, 1)
        losses = loss.losses(model.floored(each), val.y)
        totals += (losses if val.weight is None else losses * val.weight).sum(axis=1)
    return totals
