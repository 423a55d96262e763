"""How a study looks in MLflow's UI. The formats are its front end's own: a browser tests them."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

from pipeline.core.trial import ERRORS, Fit
from pipeline.store import fields
from pipeline.tracking.sink import Experiment

VIEW = "mlflow.sharedViewState."
TRIALS, WINNER = "occam", "occam-winner"  # the keys of the two views
MODE = "workflowType=machine_learning"  # or else MLflow shows its GenAI pages
MOST_LETTERS = 800  # in the keys that a view shows, each of which counts as at least 20
NAME_COLUMN = "attributes.`Run Name`"


def links(experiment: Experiment, run_id: str | None = None) -> dict[str, str]:
    """The study's pages, relative to the server. `run_id` is that of its selection, if any."""
    runs = f"#/experiments/{experiment.id}/runs"
    table, winner = (f"{runs}?{MODE}&viewStateShareKey={key}" for key in (TRIALS, WINNER))
    found = {"table": table, "charts": f"{table}&compareRunsMode=CHART"}
    if run_id:
        found["report"] = f"{runs}/{run_id}/artifacts/report.html?{MODE}"
        found["winner"] = f"{winner}&compareRunsMode=CHART"
    return found


def views(experiment: Experiment, swept: Sequence[str], fits: Sequence[Fit]) -> dict[str, str]:
    """The tags of two views: the trials, best first, with their charts; and the winner alone."""
    scored = [fit for fit in fits if fit.metrics]
    by = "score" if any(fit.score.metric is not None for fit in scored) else "E_val"
    errors = [key for key in ERRORS if not scored or any(key in fit.metrics for fit in scored)]
    curves = errors if any(fit.score.step or fit.curves for fit in scored) else []
    # MLflow sorts params as text, so numbers are shown from their copies among the metrics.
    copied = fields.NUMBERS in experiment.tags
    axes, widths = {}, {"attributes.`Models`": 100}
    if by == "score":
        widths["metrics.`score`"] = _width(fit.score.error for fit in scored)
    for key in errors:
        widths[f"metrics.`{key}`"] = _width(fit.metrics.get(key, "") for fit in scored)
    for key in _that_fit(swept):
        values = [fit.params[key] for fit in fits if key in fit.params]
        numeric = copied and all(map(fields.is_number, values))
        kind, name = ("metric", fields.SPACE + key) if numeric else ("param", key)
        axes[key] = {"key": fields.escape(name), "type": kind.upper()}
        widths[f"{kind}s.`{fields.escape(name)}`"] = _width([*values, f"{name}  "])
    widths |= {"metrics.`step`": 90} if curves else {}
    widths[f"tags.`{fields.STATUS}`"] = 120
    widths |= {f"tags.`{fields.CAUSE}`": 400} if any(fit.score.cause for fit in fits) else {}
    table = {
        "orderByKey": f"metrics.`{by}`",
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [NAME_COLUMN, *widths],
        "columnWidths": {NAME_COLUMN: 270} | widths,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
    }
    every = table | _charts(_sections(axes, errors, curves))
    together = {"Learning curves": [_lines(curves)]} if curves else {}
    only = {"searchFilter": f"tags.`{fields.WINNER}` = 'true'"}
    return {
        VIEW + TRIALS: _saved(experiment, f"Trials by {by}", every),
        VIEW + WINNER: _saved(experiment, "The winner", table | only | _charts(together)),
        "mlflow.experimentKind": "custom_model_development",
    }


def _that_fit(keys: Sequence[str]) -> list[str]:
    """The first keys, as many as the limit on a tag's length allows."""
    letters = accumulate(max(20, len(fields.escape(key))) for key in keys)
    return [key for key, used in zip(keys, letters, strict=True) if used <= MOST_LETTERS]


def _width(values: Iterable[Any]) -> int:
    """In pixels. MLflow prints every digit of a number, and would cut off its exponent."""
    texts = (
        f"{Decimal(str(value)):f}"
        if isinstance(value, float) and 1e-6 <= abs(value) < 1e21
        else value
        for value in values
    )
    return 26 + 8 * min(40, max((len(str(text)) for text in texts), default=22))


def _saved(experiment: Experiment, name: str, state: dict[str, Any]) -> str:
    text = json.dumps(state, separators=(",", ":"), ensure_ascii=False)
    view = {"name": name, "createdAt": experiment.created, "state": text}
    return json.dumps(view, ensure_ascii=False)


def _charts(sections: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    return {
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


def _sections(
    axes: dict[str, dict[str, str]], errors: Sequence[str], curves: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    sections: dict[str, list[dict[str, Any]]] = {}
    if "lam" in axes:
        others = {key: axis for key, axis in axes.items() if key != "lam"}
        axes = {"log λ": {"key": "log10_lam", "type": "METRIC"}} | others
    if first := next(iter(axes), None):
        sections[f"Errors against {first}"] = [
            {"type": "SCATTER", "xaxis": axes[first], "yaxis": {"key": key, "type": "METRIC"}}
            for key in errors
        ]
    if curves:
        sections["Learning curves"] = [_lines([key]) for key in curves]
    params, metrics = (
        [axis["key"] for axis in axes.values() if axis["type"] == kind]
        for kind in ("PARAM", "METRIC")
    )
    sections["Settings"] = [
        {
            "type": "PARALLEL",
            "selectedParams": params,
            "selectedMetrics": [*metrics, "E_val"],
            "showAllRuns": True,
        }
    ]
    return sections


def _lines(errors: Sequence[str]) -> dict[str, Any]:
    keys = [fields.CURVE + key for key in errors]
    return {
        "type": "LINE",
        "metricKey": keys[0],
        "selectedMetricKeys": keys,
        "displayName": ", ".join(errors),
        "xAxisKey": "step",
        "scaleType": "log",
        "lineSmoothness": 0,
        "displayPoints": False,
    }
