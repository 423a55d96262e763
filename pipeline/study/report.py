"""A study's report: made when its sweep concludes, and fetched from its record afterwards."""

import json
import logging
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.errors import OccamError
from pipeline.reports.advice import Advice, advise
from pipeline.reports.chart import MOST_DOTS, sampled
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.terminal import answer_text
from pipeline.reports.text import display
from pipeline.reports.verdict import pattern
from pipeline.selection.answer import Answer
from pipeline.study.conclude import Conclusion
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.tracking.read import Record
from pipeline.tracking.store import Store

NAME, ADVICE = "report.html", "advice.json"
CURVE_POINTS = 240
MOST_CLASSIFIED = 5000
MOST_COMPARED = 1000  # rows, each with every other

log = logging.getLogger(__name__)


def report_path(store: Store, study: str) -> Path:
    """A copy of the selection run's report, at a place that stays the same."""
    return store.study_folder(study) / NAME


def fetch_report(record: Record, destination: Path) -> None:
    with record.artifact(NAME) as stored:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(stored, destination)


def summary(answer: Answer, record: Record, store: Store) -> str:
    """The answer for a terminal, with the advice that its sweep recorded, if it has any."""
    advice, report = None, report_path(store, answer.study)
    with suppress(OccamError, ValueError, TypeError, KeyError), record.artifact(ADVICE) as stored:
        advice = Advice.from_json(json.loads(stored.read_bytes()))
    if advice and advice.trial != answer.best.trial:  # it is of the winner by another rule
        advice = None
    return answer_text(answer, store, advice, report if report.exists() else None)


def write_report(
    plan: Plan, conclusion: Conclusion, provenance: Mapping[str, str], folder: Path
) -> None:
    """Put the report and its advice in `folder`, and a copy of the report at `report_path`."""
    from pipeline.reports.page import render

    copy = report_path(plan.store, plan.name)
    copy.unlink(missing_ok=True)
    try:
        found = findings(plan, conclusion)
        advice = advise(found)
        data = {"data": plan.dataset.fingerprint} if found.rows else {}
        page = render(found, advice, plan.store, {**provenance, **data})
    except Exception:  # it runs users' own models, and a result is worth more than its picture
        log.exception("Study %s is recorded without a report, which failed:", plan.name)
        return
    (folder / ADVICE).write_text(json.dumps(asdict(advice), indent=1))
    for path in folder / NAME, copy:
        path.write_text(page, encoding="utf-8")


def findings(plan: Plan, conclusion: Conclusion) -> Findings:
    found = Findings(
        answer=conclusion.answer,
        config=plan.config,
        space=plan.settings.space,
        fits=conclusion.fits,
        lam_path=conclusion.lam_path,
        shown=display(plan.settings.metric, plan.settings.direction == "maximize"),
        typed=plan.typed,
        named=not plan.name.endswith(plan.identity[:8]),
    )
    if conclusion.answer.final is None:
        return found
    data, model, tested = plan.dataset, conclusion.model, conclusion.tested
    found = replace(found, rows=data.rows, folds=len(plan.split.folds), notes=data.notes)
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


def _pattern(data: Dataset, model: Delivered) -> float:
    """Of the rows outside the test set."""
    rows = sampled(data.rows, MOST_COMPARED)
    x, y, classes = data.x[rows], data.y[rows], len(data.schema.classes)
    actual = y == np.arange(classes)[:, None] if classes else y
    residuals = actual - model.objective.link(model.outputs(x))
    return pattern(model.encoders[0].transform(x, "float64"), residuals)


def _curve(data: Dataset, model: Delivered) -> Curve | None:
    """For a regression on one number."""
    columns = data.schema.columns
    if data.schema.classes or [column.kind for column in columns] != ["numeric"]:
        return None
    known = np.flatnonzero(np.isfinite(data.x[:, 0]))
    x = np.linspace(data.x[known, 0].min(), data.x[known, 0].max(), CURVE_POINTS)[:, None]
    shown = known[sampled(len(known), MOST_DOTS)]
    fitted, truth = model.objective.link(model.outputs(x))[0], data.truth(x) if data.truth else None
    return Curve(columns[0].name, x[:, 0], fitted, truth, data.x[shown, 0], data.y[shown])


def _predictions(data: Dataset, model: Delivered) -> Predictions:
    classes = [str(label) for label in data.schema.classes]
    x, y = data.test_x[data.scored_test], data.test_y[data.scored_test]
    shown = sampled(len(y), MOST_CLASSIFIED if classes else MOST_DOTS)
    values = model.objective.link(model.outputs(x[shown]))
    predicted = values.argmax(axis=0) if classes else values[0]
    if model.threshold is not None:
        predicted = (values[1] > model.threshold).astype(int)
    return Predictions(classes, y[shown], predicted, len(y))
