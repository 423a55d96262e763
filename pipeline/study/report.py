"""A study's report: made when its sweep concludes, and fetched from its record afterwards."""

import logging
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.reports.chart import MOST_DOTS, sampled
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.text import command, command_with_code
from pipeline.study.conclude import Conclusion
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.tracking.read import Record
from pipeline.tracking.store import Store

NAME = "report.html"
CURVE_POINTS = 240
MOST_CLASSIFIED = 5000

log = logging.getLogger(__name__)


def report_path(store: Store, study: str) -> Path:
    """A copy of the selection run's report, at a place that stays the same."""
    return store.study_folder(study) / NAME


def fetch_report(record: Record, destination: Path) -> None:
    with record.artifact(NAME) as stored:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(stored, destination)


def write_report(
    plan: Plan, conclusion: Conclusion, provenance: Mapping[str, str], folder: Path
) -> None:
    """Put the report in `folder`, and a copy at `report_path`."""
    from pipeline.reports.page import render

    copy = report_path(plan.store, plan.name)
    copy.unlink(missing_ok=True)
    try:
        page = render(_findings(plan, conclusion, provenance))
    except Exception:  # it runs users' own models, and a result is worth more than its picture
        log.exception("Study %s is recorded without a report, which failed:", plan.name)
        return
    for path in folder / NAME, copy:
        path.write_text(page, encoding="utf-8")


def _findings(plan: Plan, conclusion: Conclusion, provenance: Mapping[str, str]) -> Findings:
    data, store, model, tested = plan.dataset, plan.store, conclusion.model, conclusion.tested
    assert model and tested
    again = partial(command_with_code, answer=conclusion.answer, store=store.folder)
    commands = {
        again("reproduce"): "retrains it and compares",
        command("ui", plan.name, store.folder): "browses its trials in MLflow",
        f"{again('predict')} FILE -o OUT.csv": "predicts for new rows",
    }
    return Findings(
        answer=conclusion.answer,
        config=plan.config,
        space=plan.settings.space,
        fits=conclusion.fits,
        lam_path=conclusion.lam_path,
        target=data.schema.target,
        rows=data.rows,
        folds=len(plan.split.folds),
        notes=data.notes,
        fit=_curve(data, model) or _predictions(data, tested),
        provenance={**provenance, "data": data.fingerprint},
        commands=commands,
    )


def _curve(data: Dataset, model: Delivered) -> Curve | None:
    """For a regression on one number."""
    columns = data.schema.columns
    if data.schema.classes or [column.kind for column in columns] != ["numeric"]:
        return None
    known = np.flatnonzero(np.isfinite(data.x[:, 0]))
    x = np.linspace(data.x[known, 0].min(), data.x[known, 0].max(), CURVE_POINTS)[:, None]
    shown = known[sampled(len(known), MOST_DOTS)]
    truth = data.truth(x) if data.truth else None
    return Curve(
        columns[0].name, x[:, 0], model.outputs(x)[0], truth, data.x[shown, 0], data.y[shown]
    )


def _predictions(data: Dataset, model: Delivered) -> Predictions:
    classes = [str(label) for label in data.schema.classes]
    x, y = data.test_x[data.scored_test], data.test_y[data.scored_test]
    shown = sampled(len(y), MOST_CLASSIFIED if classes else MOST_DOTS)
    outputs = model.outputs(x[shown])
    predicted = outputs.argmax(axis=0) if classes else outputs[0]
    return Predictions(classes, y[shown], predicted, len(y))
