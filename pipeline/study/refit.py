"""Training the chosen settings once more on every row, after all choices and estimates are made."""

from dataclasses import replace
from typing import cast

from pipeline.errors import OccamError
from pipeline.executors import Executor
from pipeline.split import Fold, Rows, Scaling
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.study.waves import train
from pipeline.trial import Score

MOST_MEMBERS = 5


def refit(plan: Plan, executor: Executor, chosen: Score) -> Delivered:
    """It takes the winner's steps, since no row is left to stop by."""
    model, dataset = plan.settings.model, plan.dataset.with_test_rows()
    split, (encoder,) = dataset.split(cast(Scaling, model.scaling), model.dtype, False, True)
    rows = split.refit.train
    few = Rows(rows.x[:2], rows.y[:2])  # its errors mean nothing, so they need cost nothing
    count = min(len(plan.encoders), MOST_MEMBERS)
    folds = (Fold(rows, few, split.refit.test, split.refit.val_block[:2]),) * count
    recipe = replace(plan.recipe, stopping=replace(plan.recipe.stopping, kind="none"))
    trial = replace(chosen.trial, thresholds=(), cut=chosen.step)
    (fit,) = train(executor, recipe, [trial], replace(split, folds=folds, whole=None), float("inf"))
    if fit.weights is None:
        raise OccamError("The winner diverged on all rows. Lower space.lr, or add refit=false.")
    return Delivered(plan.recipe, trial.params, dataset.schema, [encoder] * count, fit.weights)
