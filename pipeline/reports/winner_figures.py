"""Figures of the winner: through its training, and against the data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np

from pipeline.core.trial import ERRORS
from pipeline.learners.training.evaluation import CURVE_ROWS
from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import Curve, Findings, Predictions
from pipeline.reports.text import counted, errors_of, number

MOST_CLASSES = 10  # in a confusion matrix
MOST_BARS = 12


def error_axis(found: Findings, values: Sequence[float], label: str = "") -> Axis:
    """It stops at twice the error of a constant, so that a wild fit cannot flatten the rest."""
    answer, top = found.answer, np.inf
    if "constant" in answer.baselines:
        own = [found.winner.metrics[key] for key in errors_of(answer)]
        top = 2 * max(*own, answer.baselines["constant"].E_val)
    unit = answer.loss if answer.final else "value"
    return Axis(label or unit, np.minimum(values, top if top > 0 else np.inf), log=None)


def learning_curves(found: Findings) -> Figure | None:
    score, curves = found.winner.score, dict(found.winner.curves)
    if not found.answer.metric:
        curves.setdefault("E_val", tuple(map(found.shown, score.curve)))
    drawn = {k: curves[k] for k in ERRORS if k in curves and len(curves[k]) == len(score.steps)}
    if len(score.steps) < 2 or not drawn:
        return None
    errors = error_axis(found, [value for curve in drawn.values() for value in curve])
    chart = Chart(Axis("step", [0, *score.steps], whole=True), errors)
    for key, curve in drawn.items():
        chart.line(score.steps, curve, key, key)
    caption = "What the function reported as it trained."
    if found.fit:
        chart.rule(score.step, "winner", f"stops at step {score.step:,}")
        kept = "the last" if score.step == score.steps[-1] else f"step {score.step:,}"
        ran = counted(score.steps[-1], "step")
        caption = f"Training ran for {ran}, and the weights of {kept} were kept."
        if found.rows > CURVE_ROWS:
            caption += f" E_in and E_out here are of at most {CURVE_ROWS} rows each."
    return Figure("learning", "How the winner learnt", caption, chart)


def fit_figures(found: Findings) -> list[Figure]:
    fit, target = found.fit, found.answer.target.name if found.answer.target else ""
    if isinstance(fit, Predictions):
        figures = [_confusion(fit, target)] if fit.classes else _residuals(fit, target)
    else:
        figures = [_curve(fit, target)] if fit else []
    figures += [_columns(found.columns)] if len(found.columns) > 1 else []
    return [replace(figure, verbatim=True) for figure in figures]


def _columns(importance: Mapping[str, float]) -> Figure:
    ranked = sorted(importance.items(), key=lambda item: -item[1])
    caption = (
        "How much the validation loss rises when one column is shuffled. Columns that say the "
        "same thing stand in for each other, and each then seems to matter less."
    )
    if len(ranked) > MOST_BARS:
        caption += f" These are the first {MOST_BARS} of {len(ranked):,}."
    bars = [(name, max(rise, 0), f"{rise:+,.0%}") for name, rise in ranked[:MOST_BARS]]
    return Figure("columns", "Which columns matter", caption, bars=bars)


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
    """A matrix or, of more classes than fit in one, the commonest mistakes."""
    names, title = fit.classes, "What it mistakes for what"
    counts = Counter(zip(fit.actual.astype(int).tolist(), fit.predicted.tolist(), strict=True))
    right = int((fit.actual == fit.predicted).sum())
    caption = f"The delivered model gets {right:,} right, on {_tested(fit)}."
    if len(names) > MOST_CLASSES:
        wrong = [(i, j, n) for (i, j), n in counts.most_common() if i != j][:MOST_BARS]
        bars = [(f"{names[i]} → {names[j]}", n, f"{n:,}") for i, j, n in wrong]
        caption += " Its commonest mistakes are shown as actual → predicted." * bool(wrong)
        return Figure("confusion", title, caption, bars=bars)

    def cell(i: int, j: int) -> Cell:
        n, look = counts[i, j], "" if i == j else "wrong"
        return Cell(str(n), float(n / (fit.actual == i).sum()) ** 0.5, look) if n else Cell()

    places, columns = range(len(names)), names
    if len(names) * max(map(len, names)) > 30:  # too wide for a phone, so columns get letters
        columns = ascii_uppercase[: len(names)]
        names = [f"{letter}: {name}" for letter, name in zip(columns, names, strict=True)]
    rows = [(names[i], [cell(i, j) for j in places]) for i in places]
    grid = Grid(f"actual {target}", "predicted", columns, rows)
    return Figure("confusion", title, caption, grid=grid)
