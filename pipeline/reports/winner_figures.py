"""Figures of the winner: along λ, through its training, and against the data."""

from collections.abc import Sequence

import numpy as np

from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.text import ERRORS, counted, number, symbol
from pipeline.selection.rules import choose
from pipeline.training.evaluation import CURVE_ROWS
from pipeline.trial import Fit

MOST_CLASSES = 12


def error_axis(found: Findings, values: Sequence[float], label: str = "") -> Axis:
    """It stops at twice the error of a constant, so that a wild fit cannot flatten the rest."""
    own = [found.winner.metrics[key] for key in ERRORS]
    top = 2 * max(*own, found.answer.baselines["constant"].E_val)
    return Axis(label or found.answer.loss, np.minimum(values, top), log=None)


def penalty_path(found: Findings) -> list[Fit]:
    """Fits that differ from the winner in the penalty alone, in its order."""
    key, params = found.penalty, found.winner.score.trial.params
    if key is None or found.lam_path:
        return list(found.lam_path)
    path = {
        float(fit.score.trial.params[key]): fit
        for fit in [*found.measured, found.winner]
        if fit.score.status == "complete" and fit.score.trial.params | {key: params[key]} == params
    }
    return [path[value] for value in sorted(path)]


def validation_curve(found: Findings) -> Figure | None:
    key, path = found.penalty, penalty_path(found)
    if key is None or len(path) < 2:
        return None
    name, x = symbol(key), [float(fit.score.trial.params[key]) for fit in path]
    errors = {error: np.array([fit.metrics[error] for fit in path]) for error in ERRORS}
    se = np.array([fit.score.E_val_se for fit in path])
    low, high = errors["E_val"] - se, errors["E_val"] + se
    spanned = np.concatenate([*errors.values(), high, np.maximum(low, errors["E_val"] / 2)])
    chart = Chart(Axis(name, x, log=True), error_axis(found, spanned.tolist()))
    chart.band(x, low, high, "E_val", "± 1 standard error")
    chart.rule(float(found.winner.score.trial.params[key]), "winner", "the winner")
    for error, values in errors.items():
        chart.line(x, values, error, error)
    chart.dots(x, errors["E_val"], "E_val small")
    lowest, simplest = (choose((fit.score for fit in path), rule) for rule in ("min", "one_se"))
    at = [float(score.trial.params[key]) for score in (lowest, simplest)]
    chart.dots([at[1]], [simplest.E_val], "one_se", "one-standard-error choice")
    chart.dots([at[0]], [lowest.E_val], "winner", "minimum")
    caption = (
        f"The winner's other settings, trained along {name}. E_val is lowest at {name} = "
        f"{number(at[0])}. The most regularised point within one standard error of that is "
        f"{name} = {number(at[1])}."
    )
    if lowest.E_val < found.winner.score.E_val and found.answer.rule == "min":
        caption += " This curve was drawn after the search, and has no say in the choice."
    return Figure("validation", f"The validation curve over {name}", caption, chart)


def learning_curves(found: Findings) -> Figure | None:
    score, curves = found.winner.score, found.winner.curves
    if len(score.steps) < 2:
        return None
    drawn = {key: curves[key] for key in ERRORS if key in curves}
    errors = error_axis(found, [value for curve in drawn.values() for value in curve])
    chart = Chart(Axis("step", [0, *score.steps], whole=True), errors)
    for key, curve in drawn.items():
        chart.line(score.steps, curve, key, key)
    chart.rule(score.step, "winner", f"stops at step {score.step:,}")
    caption = (
        f"Training ran for {counted(score.steps[-1], 'step')}, and the weights of step "
        f"{score.step:,} were kept."
    )
    if found.rows > CURVE_ROWS:
        caption += f" E_in and E_out here are of at most {CURVE_ROWS} rows each."
    return Figure("learning", "How the winner learnt", caption, chart)


def fit_figures(found: Findings) -> list[Figure]:
    if isinstance(found.fit, Curve):
        return [_curve(found.fit, found.target)]
    if found.fit.classes:
        return [_confusion(found.fit, found.target)]
    return _residuals(found.fit, found.target)


def _curve(fit: Curve, target: str) -> Figure:
    truth = fit.rows_y if fit.truth is None else fit.truth
    seen = np.concatenate([fit.rows_y, truth])
    reach = np.ptp(seen) / 4  # a polynomial may swing far beyond the data
    spanned = np.concatenate([seen, fit.fitted.clip(seen.min() - reach, seen.max() + reach)])
    chart = Chart(Axis(fit.input, fit.x), Axis(target, spanned))
    chart.dots(
        fit.rows_x,
        fit.rows_y,
        "row",
        "rows it learnt from" if len(fit.rows_x) < MOST_DOTS else "a sample of its rows",
    )
    if fit.truth is not None:
        chart.line(fit.x, fit.truth, "truth", "the true target")
    chart.line(fit.x, fit.fitted, "fitted", "the delivered model")
    return Figure("fit", "The fit", "What the delivered model predicts along its one input.", chart)


def _tested(fit: Predictions) -> str:
    every = counted(fit.test_rows, "test row")
    return f"the {every}" if len(fit.actual) == fit.test_rows else f"{len(fit.actual):,} of {every}"


def _residuals(fit: Predictions, target: str) -> list[Figure]:
    both, residuals = np.concatenate([fit.actual, fit.predicted]), fit.actual - fit.predicted
    ends = [both.min(), both.max()]
    against = Chart(Axis(f"predicted {target}", both), Axis(f"actual {target}", both))
    against.diagonal("truth", "a perfect prediction")
    against.dots(fit.predicted, fit.actual, "row fitted", "test rows")
    left = Chart(Axis(f"predicted {target}", fit.predicted), Axis("residual", [0, *residuals]))
    left.line(ends, [0, 0], "truth")
    left.dots(fit.predicted, residuals, "row fitted", "actual − predicted")
    miss = number(float(np.median(np.abs(residuals))))
    pattern = f"Half are within {miss} of zero. A bend or a funnel is a pattern that it missed."
    return [
        Figure("fit", "The fit", f"The delivered model on {_tested(fit)}.", against),
        Figure("residuals", "Its residuals", pattern, left),
    ]


def _confusion(fit: Predictions, target: str) -> Figure:
    names, actual = list(fit.classes), fit.actual.astype(np.intp)
    place = np.arange(len(names))
    if len(names) > MOST_CLASSES:
        common = np.argsort(-np.bincount(actual, minlength=len(names)), kind="stable")
        kept = np.sort(common[: MOST_CLASSES - 1])
        place[:], place[kept] = len(kept), np.arange(len(kept))
        names = [*(names[i] for i in kept), f"{len(names) - len(kept)} others"]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (place[actual], place[fit.predicted]), 1)
    rows = [
        (
            names[i],
            [
                Cell(f"{n:,}", float(n / sum(row)) ** 0.5, "" if i == j else "wrong")
                if n
                else Cell()
                for j, n in enumerate(row)
            ],
        )
        for i, row in enumerate(counts.tolist())
    ]
    right = int((actual == fit.predicted).sum())
    caption = f"The delivered model gets {right:,} right, on {_tested(fit)}."
    grid = Grid(f"actual {target}", "predicted", names, rows)
    return Figure("confusion", "What it mistakes for what", caption, grid=grid)
