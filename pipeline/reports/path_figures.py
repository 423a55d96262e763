"""Figures of the winner's other settings along λ."""

import numpy as np

from pipeline.core.trial import Fit
from pipeline.reports.chart import Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import Findings
from pipeline.reports.text import errors_of, rounded, short, symbol
from pipeline.reports.winner_figures import error_axis
from pipeline.selection.lam_path import lam_of

MAP_ROWS, MAP_COLUMNS = 9, 5


def penalty_path(found: Findings) -> list[Fit]:
    """Fits that differ from the winner in the penalty alone, in its order."""
    key, params = found.penalty, found.winner.score.trial.params
    if key is None or found.lam_path:
        return [fit for fit in found.lam_path if fit.metrics]
    path = {
        float(fit.score.trial.params[key]): fit
        for fit in [*found.measured, found.winner]
        if fit.score.status == "complete" and fit.score.trial.params | {key: params[key]} == params
    }
    return [path[value] for value in sorted(path)]


def _with_curves(found: Findings) -> list[Fit]:
    return [fit for fit in found.lam_path if fit.metrics and len(fit.score.steps) > 1]


def validation_curve(found: Findings) -> Figure | None:
    key, path = found.penalty, penalty_path(found)
    if key is None or len(path) < 2:
        return None
    name, x = symbol(key), [float(fit.score.trial.params[key]) for fit in path]
    errors = {
        error: np.array([fit.metrics[error] for fit in path]) for error in errors_of(found.answer)
    }
    se = np.array([fit.score.E_val_se for fit in path])
    low, high = errors["E_val"] - se, errors["E_val"] + se
    spanned = np.concatenate([*errors.values(), high, np.maximum(low, errors["E_val"] / 2)])
    # The steep wall of too much penalty may leave the chart, so that it does not flatten the dip.
    freer = errors["E_in"] <= found.winner.metrics["E_in"]
    top = 1.4 * np.array([*errors.values()])[:, freer].max(initial=np.quantile(high, 0.8))
    spanned = spanned.clip(None, top) if top > 0 else spanned
    chart = Chart(Axis(name, x, log=True), error_axis(found, spanned.tolist()))
    chart.band(x, low, high, "E_val", "± 1 standard error")
    caption = f"The winner's other settings, trained along {name}."
    if trained := _with_curves(found):
        for error in (error for error in errors if error in trained[0].curves):
            stopped = [fit.curves[error][np.argmin(fit.score.curve)] for fit in trained]
            label = "with early stopping" if error == "E_val" else ""
            chart.line([*map(lam_of, trained)], stopped, f"{error} early", label)
        caption += " Bold lines are of the last step, and faint ones of the best step."
    for error, values in errors.items():
        chart.line(x, values, error, error)
    chart.dots(x, errors["E_val"], "E_val small")
    chart.rule(float(found.winner.score.trial.params[key]), "winner", "the winner")
    caption += " A low E_in with a high E_val is overfitting; both high is underfitting."
    return Figure("validation", f"The validation curve over {name}", caption, chart)


def lam_and_steps(found: Findings) -> Figure | None:
    path = _with_curves(found)
    if len(path) < 2:
        return None
    shown = {*np.linspace(0, len(path) - 1, MAP_ROWS).round().tolist()}
    path = [fit for i, fit in enumerate(path) if i in shown or fit is found.winner]
    steps = path[0].score.steps
    columns = np.unique(np.linspace(len(steps) // 3, len(steps) - 1, MAP_COLUMNS).astype(int))
    errors = np.array([fit.score.curve for fit in path])[:, columns]
    strength = 1 - np.searchsorted(np.sort(errors, axis=None), errors) / errors.size
    rows = [
        (
            rounded(lam_of(fit)),
            [
                Cell(
                    short(found.shown(errors[i, j])),
                    float(strength[i, j]),
                    "won" if fit is found.winner and j == len(columns) - 1 else "",
                )
                for j in range(len(columns))
            ],
        )
        for i, fit in enumerate(path)
    ]
    caption = (
        f"{found.by} on the way to the last step; a deeper colour is better. Stopping early and "
        "a larger λ both hold a model back, so either can stand in for the other."
    )
    grid = Grid("λ", "step", [f"{steps[j]:,}" for j in columns], rows)
    return Figure("lam-steps", "λ against iterations", caption, grid=grid)
