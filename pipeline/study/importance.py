"""How much each column matters to the delivered model."""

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
from pipeline.study.members import Chosen
from pipeline.study.plan import Plan
from pipeline.study.search import train

WEIGHTS_A_SECOND = 5e10  # that a row passes through, on the machine of `Learner.cost`
CELL_WEIGHTS, LEAF_WEIGHTS = 100, 15  # that take as long as copying a cell, and as a tree's leaf
LEAST_SECONDS, SHARE = 0.1, 0.01  # of what the search would take if no trial stopped early
LEAST_ROWS, MOST_ROWS, MOST_SHUFFLES = 32, 20_000, 5
LEAST_DONORS = 10  # a smaller fold takes the shuffled cells from its training rows
CELLS_AT_ONCE = 2**22
COPIES = 4  # of a network on each fold, as most have
FOLDS = 5  # in place of leave-one-out


def importance(
    plan: Plan, executor: Executor, model: Model, chosen: Sequence[Chosen]
) -> dict[str, float]:
    """How much shuffling each column raises the loss, as a share of it, largest first.

    Each fold's members are scored on that fold's held-out rows. Empty if that costs too much.
    """
    splits = {own.source.has_own_features: own.source.split for own in chosen}.values()
    views = [*zip(*(split.folds or _dealt(split.every_row) for split in splits), strict=True)]
    folds = tuple(view[0] for view in views)
    if plan.split.whole:  # what a closed form delivers has seen every row
        split = replace(plan.split, folds=folds, whole=None)
        trials = [Trial(number, member.params) for number, member in enumerate(model.members)]
        fits = {f.number: f.weights for f in train(executor, plan.learner, trials, split, math.inf)}
        if not all(fits.values()):
            return {}
        members = [replace(m, weights=fits[i] or {}) for i, m in enumerate(model.members)]
        model = replace(model, members=members)

    names, held = model.schema.inputs, sum(len(fold.val) for fold in folds)
    if (rows := min(_affordable_rows(plan, model, chosen), MOST_ROWS)) < LEAST_ROWS:
        return {}
    shuffles = min(max(rows // held, 1), MOST_SHUFFLES)
    rng = stream(plan.settings.seed, "importance")
    drawn = [_drawn(view, rows / held, shuffles, rng) for view in views]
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


def _affordable_rows(plan: Plan, model: Model, chosen: Sequence[Chosen]) -> int:
    costs = [source.learner.cost(fit.params, source.split).seconds for source, fit, _ in chosen]
    search = min(plan.trials * sum(costs) / len(costs), plan.settings.timeout or math.inf)
    seconds = max(LEAST_SECONDS, SHARE * search)
    row = sum(
        p.weights["weights"][0].size * (LEAF_WEIGHTS if "leaf" in p.weights else 1)
        + CELL_WEIGHTS * plan.split.sizes.outputs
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


def _drawn(
    view: Sequence[Fold], share: float, shuffles: int, rng: np.random.Generator
) -> tuple[Rows, Array]:
    """A share of a fold's validation rows, and the rows whose cells each one gets.

    `view` has the fold in each scaling that the model reads.
    """
    val = view[0].val
    taken = np.tile(rng.permutation(len(val))[: math.ceil(len(val) * share)], shuffles)
    donors = np.hstack([f.val.x if len(val) >= LEAST_DONORS else f.train.x for f in view])
    order = [
        np.resize(rng.permutation(len(donors)), len(taken) // shuffles) for _ in range(shuffles)
    ]
    x = np.hstack([fold.val.x[taken] for fold in view])
    return replace(val.take(taken), x=x), donors[np.concatenate(order)]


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
