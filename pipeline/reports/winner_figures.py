"""Figures of the winner: through its training, and against the data."""

from collections.abc import Sequence

import numpy as np

from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.text import ERRORS, counted, number
from pipeline.training.evaluation import CURVE_ROWS

MOST_CLASSES = 12


def error_axis(found: Findings, values: Sequence[float], label: str = "") -> Axis:
    """It stops at twice the error of a constant, so that a wild fit cannot flatten the rest."""
    own = [found.winner.metrics[key] for key in ERRORS]
    top = 2 * max(*own, found.answer.baselines["constant"].E_val)
    return Axis(label or found.answer.loss, np.minimum(values, top), log=None)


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
    kept = "the last" if score.step == score.steps[-1] else f"step {score.step:,}"
    caption = (
        f"Training ran for {counted(score.steps[-1], 'step')}, and the weights of {kept} were kept."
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
