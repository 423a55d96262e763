"""Which columns matter: how much shuffling each one raises the loss on validation rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.losses import LossFunction, loss_function
from pipeline.core.split import Fold, Rows
from pipeline.core.trial import Trial
from pipeline.data.splits import stream
from pipeline.executors import Executor
from pipeline.model import Array
from pipeline.model.model import Model
from pipeline.study.plan import Plan
from pipeline.study.search import train

WEIGHTS_A_SECOND = 5e10  # that a row passes through, on the machine of `Learner.cost`
CELL_WEIGHTS = 100  # copying one cell of a row takes as long as this many
LEAST_SECONDS, SHARE = 0.1, 0.01  # of what the search would take if no trial stopped early
LEAST_ROWS, MOST_ROWS, MOST_SHUFFLES = 32, 20_000, 5
LEAST_DONORS = 10  # a smaller fold takes the shuffled cells from its training rows
CELLS_AT_ONCE = 2**22
FOLDS = 5  # in place of leave-one-out


def importance(plan: Plan, executor: Executor, model: Model) -> dict[str, float]:
    """For each column, the rise as a share of the loss, largest first. Empty if it costs too much.

    Each fold's members are scored on that fold's held-out rows.
    """
    folds = plan.split.folds or _dealt(plan.split.every_row)
    if plan.split.whole:  # what a closed form delivers has seen every row
        split = replace(plan.split, folds=folds, whole=None)
        trials = [Trial(number, member.params) for number, member in enumerate(model.members)]
        fits = train(executor, plan.learner, trials, split, math.inf)
        weights = {fit.score.trial.number: fit.weights or {} for fit in fits}
        if not all(weights.values()):
            return {}
        members = [replace(m, weights=weights[i]) for i, m in enumerate(model.members)]
        model = replace(model, members=members)
    names, held = model.schema.inputs, sum(len(fold.val) for fold in folds)
    if (rows := min(_affordable_rows(plan, model), MOST_ROWS)) < LEAST_ROWS:
        return {}
    shuffles, rng = (
        min(max(rows // held, 1), MOST_SHUFFLES),
        stream(plan.settings.seed, "importance"),
    )
    drawn = [_drawn(fold, math.ceil(len(fold.val) * rows / held), shuffles, rng) for fold in folds]
    owners = np.array([i for i, c in enumerate(model.schema.columns) for _ in c.slots])
    owners = owners[[feature.slot for feature in model.encoders[0].layout]]
    shuffled = owners == np.arange(-1, len(names))[:, None]  # first no column, then each in turn
    pieces = math.ceil(len(shuffled) * sum(val.x.size for val, _ in drawn) / CELLS_AT_ONCE)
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
        losses = loss.losses(each, val.y)
        totals += (losses if val.weight is None else losses * val.weight).sum(axis=1)
    return totals
