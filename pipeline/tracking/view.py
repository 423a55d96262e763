"""How a study looks in MLflow's UI. The formats are its front end's own: a browser tests them."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any
from urllib.parse import quote, urlencode

from pipeline.core.result import Goal
from pipeline.core.trial import ERRORS, Fit
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.tracking.runs import title
from pipeline.tracking.sink import Experiment

KEY = "occam"  # of the saved view
MODE = "workflowType=machine_learning"  # or else MLflow shows its GenAI pages
MOST_LETTERS = 800  # in the keys that a view shows, each of which counts as at least 20
NAME_COLUMN = "attributes.`Run Name`"


def links(
    experiment: Experiment, selection: Run | None = None, winner: Run | None = None
) -> dict[str, str]:
    """The study's pages, relative to the server. Those of its result need its runs."""
    runs = f"#/experiments/{experiment.id}/runs"
    table = f"{runs}?{MODE}&viewStateShareKey={KEY}"
    found = {"table": table, "charts": f"{table}&compareRunsMode=CHART"}
    if selection:
        found["report"] = f"{runs}/{selection.id}/artifacts/report.html?{MODE}"
    if winner:
        found["winner"] = _curves_page(experiment, winner) or f"{runs}/{winner.id}?{MODE}"
    return found


def _curves_page(experiment: Experiment, run: Run) -> str | None:
    """Its learning curves in one chart, if it has any."""
    curves = [k for key in ERRORS if (k := fields.CURVE + key) in run.metrics | run.curves]
    if not (curves and run.metrics.get("steps_run")):
        return None
    query = {"runs": [run.id], "metric": curves[0], "experiments": [experiment.id]}
    query |= {"plot_metric_keys": curves}
    said = urlencode({key: json.dumps(value) for key, value in query.items()}, quote_via=quote)
    return f"#/metric?{said}&x_axis=step&{MODE}"


def views(experiment: Experiment, goal: Goal, fits: Sequence[Fit]) -> dict[str, str]:
    """The tags of the saved view: the runs, best first, with their charts."""
    scored = [fit for fit in fits if fit.metrics]
    figures = [k for k in goal.figures if not scored or any(k in fit.metrics for fit in scored)]
    stepped = not scored or any(fit.score.step or fit.curves for fit in scored)
    curves = [key for key in ERRORS if key in figures and stepped]
    of_model = {f"tags.`{fields.SHARE}`": 125, "attributes.`Models`": 100}
    widths = of_model if scored and scored[0].final else {}
    for key in figures:
        widths[_column("metric", key)] = _width(fit.metrics.get(key, "") for fit in scored)
    axes = {}
    for key in _that_fit(goal.swept):
        values = [fit.params[key] for fit in fits if key in fit.params]
        # MLflow sorts params as text, so numbers are shown from their copies among the metrics.
        numeric = fields.NUMBERS in experiment.tags and all(map(fields.is_number, values))
        kind, name = ("metric", fields.SPACE + key) if numeric else ("param", key)
        axes[key] = _axis(name, kind)
        widths[_column(kind, name)] = _width([*values, f"{name}  "])
    widths |= {"metrics.`step`": 90} if curves else {}
    widths |= {f"tags.`{fields.STATUS}`": 120}
    widths |= {f"tags.`{fields.CAUSE}`": 400} if any(fit.score.cause for fit in fits) else {}
    letters = max((len(title(fit, goal.swept)) for fit in fits), default=30)
    ordered = fields.ORDER in experiment.tags  # the runs of earlier formats have no such tag
    state = {
        "orderByKey": f"tags.`{fields.ORDER}`" if ordered else _column("metric", goal.by),
        "orderByAsc": ordered or not goal.higher_is_better,
        "selectedColumns": list(widths),
        "columnOrder": [NAME_COLUMN, *widths],
        "columnWidths": {NAME_COLUMN: min(110 + 7 * letters, 500)} | widths,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
    }
    positive = bool(scored) and all(fit.metrics["E_val"] > 0 for fit in scored)
    lines = [_line(key, log=positive and not goal.maximize) for key in curves]
    state |= _charts(_sections(goal, axes, figures, lines))
    text = json.dumps(state, separators=(",", ":"), ensure_ascii=False)
    view = {"name": f"Runs by {goal.by}", "createdAt": experiment.created, "state": text}
    return {
        f"mlflow.sharedViewState.{KEY}": json.dumps(view, ensure_ascii=False),
        "mlflow.experimentKind": "custom_model_development",
    }


def _column(kind: str, key: str) -> str:
    return f"{kind}s.`{fields.escape(key)}`"


def _axis(key: str, kind: str = "metric") -> dict[str, str]:
    return {"key": fields.escape(key), "type": kind.upper()}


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


def _charts(sections: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    sections = {name: charts for name, charts in sections.items() if charts}
    return {
        "compareRunSections": [
            {"uuid": str(s), "name": name, "display": True, "columns": min(len(charts), 3)}
            for s, (name, charts) in enumerate(sections.items())
        ],
        "compareRunCharts": [
            {"uuid": f"{s}.{c}", "metricSectionId": str(s), **chart}
            for s, charts in enumerate(sections.values())
            for c, chart in enumerate(charts)
        ],
    }


def _sections(
    goal: Goal, axes: dict[str, dict[str, str]], figures: Sequence[str], lines: list[dict[str, Any]]
) -> dict[str, list[dict[str, Any]]]:
    def scatters(across: dict[str, str], keys: Sequence[str]) -> list[dict[str, Any]]:
        return [{"type": "SCATTER", "xaxis": across, "yaxis": _axis(key)} for key in keys[:6]]

    if "lam" in axes:
        axes = {"log λ": _axis("log10_lam")} | {k: axis for k, axis in axes.items() if k != "lam"}
    sections = {"The objectives": scatters(_axis(goal.by), goal.objectives[1:])}
    if first := next(iter(axes), None):
        sections[f"Errors against {first}"] = scatters(axes[first], figures)
    params, metrics = (
        [axis["key"] for axis in axes.values() if axis["type"] == kind]
        for kind in ("PARAM", "METRIC")
    )
    parallel = {"selectedParams": params, "selectedMetrics": [*metrics, fields.escape(goal.by)]}
    settings = [{"type": "PARALLEL", "showAllRuns": True} | parallel]
    return sections | {"Learning curves": lines, "Settings": settings}


def _line(error: str, log: bool) -> dict[str, Any]:
    return {
        "type": "LINE",
        "metricKey": fields.CURVE + error,
        "selectedMetricKeys": [fields.CURVE + error],
        "displayName": error,
        "xAxisKey": "step",
        "scaleType": "log" if log else "linear",
        "lineSmoothness": 0,
        "displayPoints": False,
    }
