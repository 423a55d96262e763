"""How a study looks in MLflow's UI. The formats are its front end's own: a browser tests them."""

import json
from collections.abc import Sequence
from typing import Any

from pipeline.tracking import fields
from pipeline.tracking.read import Record

KEY = "occam"
VIEW = f"mlflow.sharedViewState.{KEY}"
DESCRIBED = "occam.description"
NAME_COLUMN = "attributes.`Run Name`"
ERRORS = ("E_in", "E_val", "E_out")


def links(record: Record, run_id: str | None) -> dict[str, str]:
    """The study's pages, relative to the server. `run_id` is that of its selection, if any."""
    runs = f"#/experiments/{record.experiment.experiment_id}/runs"
    kind = "workflowType=machine_learning"
    table = f"{runs}?{kind}&viewStateShareKey={KEY}"
    found = {"table": table, "charts": f"{table}&compareRunsMode=CHART"}
    return found | ({"report": f"{runs}/{run_id}/artifacts/report.html?{kind}"} if run_id else {})


def save_view(record: Record, swept: Sequence[str], curves: bool) -> None:
    """A table sorted by E_val with the errors and the `swept` params, and the charts beside it."""
    sections = _sections(swept, curves)
    columns = [
        *(f"metrics.`{key}`" for key in (*ERRORS, *(["step"] if curves else []))),
        *(f"params.`{key}`" for key in swept),
        f"tags.`{fields.STATUS}`",
    ]
    state = {
        "orderByKey": "metrics.`E_val`",
        "orderByAsc": True,
        "selectedColumns": columns,
        "columnOrder": [NAME_COLUMN, *columns],
        "columnWidths": {NAME_COLUMN: 270} | dict.fromkeys(columns, 95),
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": str(s), "name": name, "display": True, "columns": len(charts)}
            for s, (name, charts) in enumerate(sections.items())
        ],
        "compareRunCharts": [
            {"uuid": f"{s}.{c}", "metricSectionId": str(s), **chart}
            for s, charts in enumerate(sections.values())
            for c, chart in enumerate(charts)
        ],
    }
    view = {
        "name": "Trials by E_val",
        "createdAt": record.experiment.creation_time,
        "state": json.dumps(state, separators=(",", ":"), ensure_ascii=False),
    }
    _tag(record, VIEW, json.dumps(view, ensure_ascii=False))
    _tag(record, "mlflow.experimentKind", "custom_model_development")


def ensure_view(record: Record) -> None:
    """A study gets its view when it finishes. Until then, one of its trials says what to show."""
    if VIEW not in record.experiment.tags and (run := record.last_trial()):
        save_view(record, sorted(run.data.params), bool(run.data.metrics.get("steps_run")))


def describe(record: Record, text: str, run_id: str) -> None:
    """Set the study's description, and keep whatever its readers have added."""
    text = f"[Open the report.]({links(record, run_id)['report']}) {text}"
    tags = record.client.get_experiment(record.experiment.experiment_id).tags
    theirs = tags.get(fields.NOTE, "").replace(tags.get(DESCRIBED, ""), "").strip()
    if len(note := f"{text}\n\n{theirs}".strip()) <= fields.LONGEST:
        _tag(record, fields.NOTE, note)
        _tag(record, DESCRIBED, text)


def _tag(record: Record, key: str, value: str) -> None:
    record.client.set_experiment_tag(record.experiment.experiment_id, key, value)


def _sections(swept: Sequence[str], curves: bool) -> dict[str, list[dict[str, Any]]]:
    sections: dict[str, list[dict[str, Any]]] = {}
    lam = "lam" in swept
    if swept:
        x = {"key": "log10_lam", "type": "METRIC"} if lam else {"key": swept[0], "type": "PARAM"}
        sections[f"Errors against {'log λ' if lam else swept[0]}"] = [
            {"type": "SCATTER", "xaxis": x, "yaxis": {"key": key, "type": "METRIC"}}
            for key in ERRORS
        ]
    if curves:
        sections["Learning curves"] = [
            {
                "type": "LINE",
                "metricKey": f"curve/{key}",
                "displayName": key,
                "xAxisKey": "step",
                "scaleType": "log",
                "lineSmoothness": 0,
                "displayPoints": False,
            }
            for key in ERRORS
        ]
    sections["Settings"] = [
        {
            "type": "PARALLEL",
            "selectedParams": [key for key in swept if key != "lam"],
            "selectedMetrics": [*(["log10_lam"] if lam else []), "E_val"],
            "showAllRuns": True,
        }
    ]
    return sections
