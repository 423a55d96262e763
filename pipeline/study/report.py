"""A study's report and advice, which need its data and so are made when it concludes."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.model.model import Model
from pipeline.reports.advice import advise
from pipeline.reports.chart import MOST_DOTS, sampled
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.verdict import pattern
from pipeline.study.conclude import Conclusion
from pipeline.study.plan import Plan

CURVE_POINTS = 240
MOST_CLASSIFIED = 5000
MOST_COMPARED = 1000  # rows, each with every other

log = logging.getLogger(__name__)


def report(plan: Plan, conclusion: Conclusion) -> tuple[str | None, dict[str, Any] | None]:
    """The page, and the advice as plain values."""
    from pipeline.reports.page import render

    try:
        advice = advise(found := findings(plan, conclusion))
        return render(found, advice, plan.store), asdict(advice)
    except Exception:  # it runs users' own models, and a result is worth more than its picture
        log.exception("Study %s is recorded without a report, which failed:", plan.name)
        return None, None


def findings(plan: Plan, conclusion: Conclusion) -> Findings:
    (result, model, tested), data = conclusion, plan.dataset
    named = not plan.name.endswith(plan.identity[:8])
    found = Findings(result, plan.typed, named, data.rows, len(plan.split.folds), data.notes)
    if not (model and tested):
        return found
    return replace(
        found,
        fit=_curve(data, model) or _predictions(data, tested),
        pattern=_pattern(data, tested) if _residuals_tell(plan) else 0.0,
        columns=model.importance,
    )


def _residuals_tell(plan: Plan) -> bool:
    """Where a good model aims at the plain mean, and rows do not share their noise."""
    data = plan.dataset
    independent = data.settings.group is None and not data.units.ordered
    return plan.settings.loss.kind == "auto" and data.weight is None and independent


def _pattern(data: Dataset, model: Model) -> float:
    """Of the rows outside the test set."""
    rows = sampled(data.rows, MOST_COMPARED)
    x, y, classes = data.x[rows], data.y[rows], len(data.schema.classes)
    actual = y == np.arange(classes)[:, None] if classes else y
    residuals = actual - model.values(model.outputs(x))
    return pattern(model.encoders[0].transform(x, "float64"), residuals)


def _curve(data: Dataset, model: Model) -> Curve | None:
    """For a regression on one number."""
    columns = data.schema.columns
    if data.schema.classes or [column.kind for column in columns] != ["numeric"]:
        return None
    known = np.flatnonzero(np.isfinite(data.x[:, 0]))
    x = np.linspace(data.x[known, 0].min(), data.x[known, 0].max(), CURVE_POINTS)[:, None]
    shown = known[sampled(len(known), MOST_DOTS)]
    fitted, truth = model.values(model.outputs(x))[0], data.truth(x) if data.truth else None
    return Curve(columns[0].name, x[:, 0], fitted, truth, data.x[shown, 0], data.y[shown])


def _predictions(data: Dataset, model: Model) -> Predictions:
    classes = [str(label) for label in data.schema.classes]
    x, y = data.test_x[data.scored_test], data.test_y[data.scored_test]
    shown = sampled(len(y), MOST_CLASSIFIED if classes else MOST_DOTS)
    return Predictions(classes, y[shown], model.decisions(model.outputs(x[shown])), len(y))
