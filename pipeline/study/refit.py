"""Training the chosen settings once more on every row, after all choices and estimates are made."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pipeline.errors import OccamError
from pipeline.executors import Executor
from pipeline.split import Fold, Scaling
from pipeline.study.delivered import Delivered, Part
from pipeline.study.plan import Plan
from pipeline.study.waves import train
from pipeline.trial import Score

MOST_MEMBERS = 5


def refit(
    plan: Plan,
    executor: Executor,
    chosen: Sequence[tuple[Score, float]],
    tested: Delivered,
) -> Delivered:
    """Each trial, with its share, takes the steps that it took: no row is left to stop by."""
    model, dataset = plan.settings.model, plan.dataset.with_test_rows()
    split, (encoder,) = dataset.split(cast(Scaling, model.scaling), model.dtype, False, True)
    rows = split.refit.train
    few = rows.take(slice(2))  # its errors mean nothing, so they need cost nothing
    count = max(1, min(len(plan.encoders), MOST_MEMBERS // len(chosen)))
    folds = (Fold(rows, few, split.refit.test, split.refit.val_block[:2]),) * count
    trials = [replace(s.trial, thresholds=(), cut=s.step, early=False) for s, _ in chosen]
    split = replace(split, folds=folds, whole=None, loss=plan.split.loss)
    fits = train(executor, plan.recipe, trials, split, math.inf)
    weights = {fit.score.trial.number: fit.weights for fit in fits}
    parts = [Part(s.trial.params, weights[s.trial.number] or {}, share) for s, share in chosen]
    if not all(part.weights for part in parts):
        raise OccamError("Training on all rows diverged. Lower space.lr, or add refit=false.")
    never_negative = tested.never_negative and bool(dataset.y.min() >= 0)
    return replace(tested, encoders=[encoder] * count, parts=parts, never_negative=never_negative)
