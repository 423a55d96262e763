"""From the chosen trials to the delivered model."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.executors import Executor
from pipeline.study import delivered
from pipeline.study.delivered import Delivered, Part
from pipeline.study.plan import Plan
from pipeline.study.waves import Kept, train
from pipeline.tracking.model import save_model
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
    schema, loss = plan.dataset.schema, plan.settings.loss
    return Delivered(plan.recipe, schema, plan.encoders, parts, loss, threshold)


def write_model(model: Delivered, folder: Path) -> None:
    """As an MLflow model."""
    with TemporaryDirectory() as scratch:
        model.save(data := Path(scratch, "occam"))
        save_model(folder, data, delivered.__name__, delivered.REQUIREMENTS)
