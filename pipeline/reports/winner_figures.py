"""Figures of the winner: along λ, through its training, and against the data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np

from pipeline.core.trial import ERRORS, Fit
from pipeline.data.dataset import Dataset
from pipeline.learners.training.evaluation import CURVE_ROWS
from pipeline.model import Array
from pipeline.model.model import Model
from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import Findings, sampled
from pipeline.reports.text import counted, number, rounded, short, symbol
from pipeline.selection.lam_path import EARLY, curve_of, lam_of, path_runs

MOST_CLASSES = 10  # in a confusion matrix
MOST_BARS = 12
MOST_CLASSIFIED = 5000
CURVE_POINTS = 240
MAP_ROWS, MAP_COLUMNS = 9, 5


def winner_figures(found: Findings) -> list[Figure]:
    figures = [_lam_curve(found), _validation_curve(found), *_of_model(found)]
    figures += [_learning(found), _lam_and_steps(found)]
    return [figure for figure in figures if figure]


def error_axis(found: Findings, values: Sequence[float], label: str = "") -> Axis:
    """It stops at twice the error of a constant, so that a wild fit cannot flatten the rest."""
    answer, top = found.answer, np.inf
    if "constant" in answer.baselines:
        own = [found.winner.metrics[key] for key in found.errors]
        top = 2 * max(*own, answer.baselines["constant"].E_val)
    unit = answer.loss if answer.final else "value"
    return Axis(label or unit, np.minimum(values, top if top > 0 else np.inf), log=None)


def penalty_path(found: Findings) -> list[Fit]:
    """Fits that differ from the winner in the penalty alone, in its order."""
    key, params = found.penalty, found.winner.params
    if key is None or found.lam_path:
        return [fit for fit in found.lam_path if fit.metrics]
    path = {
        float(fit.params[key]): fit
        for fit in [*found.measured, found.winner]
        if fit.score.status == "complete" and fit.params | {key: params[key]} == params
    }
    return [path[value] for value in sorted(path)]


def _with_curves(found: Findings) -> list[Fit]:
    return [fit for fit in found.lam_path if fit.metrics and len(fit.score.steps) > 1]


def _lam_curve(found: Findings) -> Figure | None:
    """The curve that the best λ and its range are read from, enlarged around its dip."""
    runs, span = path_runs(found.lam_path), found.answer.lam_range
    if len(runs) < 2 or not span:
        return None
    x, shown = [*map(lam_of, runs)], np.vectorize(found.shown, otypes=[float])
    errors = np.array([fit.score.error for fit in runs])
    _, curve, low, high = curve_of(runs)
    best = curve.argmin()
    top = max(np.quantile(high, 0.75), curve[best] + 3 * (high[best] - curve[best]))
    spanned = shown(np.minimum([errors, low, high], top))
    chart = Chart(Axis("λ", x, log=True), Axis(found.by, spanned, None))
    chart.band(x, shown(low), shown(high), "E_val", "its band")
    chart.line(x, shown(curve), "E_val", "the curve")
    chart.dots(x, shown(errors), "E_val", "runs")
    chart.line([x[0], x[-1]], shown(curve[[best, best]]), "truth", "the curve's best")
    chart.line(span, shown(curve[[best, best]]), "winner range", "the range")
    chart.rule(
        lam_of(found.result.winners["path"]),
        "winner",
        "the best λ" if found.answer.rule == "path" else "rule=path",
    )
    caption = (
        "Each dot is a run of the λ path, and the band is how far luck may have moved the curve. "
        f"The range, {rounded(span[0])} to {rounded(span[1])}, is the stretch around the best λ in "
        "which the band reaches the dashed line."
    )
    if runs[0].score.step:
        caption += " Where the curve is flat beside its band, the larger λ is taken."
    return Figure("lam", "How λ was chosen", caption, chart)


def _validation_curve(found: Findings) -> Figure | None:
    key, path = found.penalty, penalty_path(found)
    if key is None or len(path) < 2:
        return None
    name, x = symbol(key), [float(fit.params[key]) for fit in path]
    errors = {error: np.array([fit.metrics[error] for fit in path]) for error in found.errors}
    se = np.array([fit.score.E_val_se for fit in path])
    low, high = errors["E_val"] - se, errors["E_val"] + se
    spanned = np.concatenate([*errors.values(), high, np.maximum(low, errors["E_val"] / 2)])
    # The steep wall of too much penalty may leave the chart, so that it does not flatten the dip.
    freer = errors["E_in"] <= found.winner.metrics["E_in"]
    top = 1.4 * np.array([*errors.values()])[:, freer].max(initial=np.quantile(high, 0.8))
    # So may an E_in that falls by decades.
    least = min(values.min() for error, values in errors.items() if error != "E_in")
    spanned = spanned.clip(least / max(3, top / least), top) if least > 0 else spanned
    chart = Chart(Axis(name, x, log=True), error_axis(found, spanned.tolist()))
    chart.band(x, low, high, "E_val", "± 1 standard error")
    caption = f"The winner's other settings, trained along {name}."
    if trained := _with_curves(found):
        stopped = [fit.metrics[EARLY] for fit in trained]
        chart.line([*map(lam_of, trained)], stopped, "E_val early", "with early stopping")
        caption += " Bold lines are of the last step, and the faint one of the best step."
    for error, values in errors.items():
        chart.line(x, values, error, error)
    chart.dots(x, errors["E_val"], "E_val small")
    chart.rule(float(found.winner.params[key]), "winner", "the winner")
    caption += " A low E_in with a high E_val is overfitting; both high is underfitting."
    return Figure("validation", f"The validation curve over {name}", caption, chart)


def _lam_and_steps(found: Findings) -> Figure | None:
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
        f"{found.by} on the way to the last step; a stronger colour is better. Stopping early and "
        "a larger λ both hold a model back, so either can stand in for the other."
    )
    grid = Grid("λ", "step", [f"{steps[j]:,}" for j in columns], rows)
    return Figure("lam-steps", "λ against iterations", caption, grid=grid)


def _learning(found: Findings) -> Figure | None:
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
    if found.model:
        chart.rule(score.step, "winner", f"stops at step {score.step:,}")
        kept = "the last" if score.step == score.steps[-1] else f"step {score.step:,}"
        ran = counted(score.steps[-1], "step")
        caption = f"Training ran for {ran}, and the weights of {kept} were kept."
        if found.data.rows > CURVE_ROWS:
            caption += f" E_in and E_out here are of at most {CURVE_ROWS} rows each."
    return Figure("learning", "How the winner learnt", caption, chart)


def _of_model(found: Findings) -> list[Figure]:
    data, model, tested = found.data, found.model, found.tested
    if not (model and tested):
        return []
    if data.schema.classes:
        figures = [_confusion(data, tested)]
    elif [column.kind for column in data.schema.columns] == ["numeric"]:
        figures = [_curve(data, model if model.schema.inputs == tested.schema.inputs else tested)]
    else:
        figures = _residuals(data, tested)
    figures += [_columns(model.importance)] if len(model.importance) > 1 else []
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


def _curve(data: Dataset, model: Model) -> Figure:
    """For a regression on one number."""
    known = np.flatnonzero(np.isfinite(data.x[:, 0]))
    x = np.linspace(data.x[known, 0].min(), data.x[known, 0].max(), CURVE_POINTS)
    shown = known[sampled(len(known), MOST_DOTS)]
    fitted = model.values(model.outputs(x[:, None]))[0]
    truth = data.truth(x[:, None]) if data.truth else None
    seen = data.y[shown] if truth is None else np.concatenate([data.y[shown], truth])
    reach = np.ptp(seen) / 4  # a polynomial may swing far beyond the data
    spanned = np.concatenate([seen, fitted.clip(seen.min() - reach, seen.max() + reach)])
    chart = Chart(Axis(data.schema.columns[0].name, x), Axis(data.schema.target, spanned))
    label = "rows it learnt from" if len(shown) < MOST_DOTS else "a sample of its rows"
    chart.dots(data.x[shown, 0], data.y[shown], "row", label)
    if truth is not None:
        chart.line(x, truth, "truth", "the true target")
    chart.line(x, fitted, "fitted", "the delivered model")
    return Figure("fit", "The fit", "What the delivered model predicts along its one input.", chart)


def _test_sample(data: Dataset, model: Model, most: int) -> tuple[Array, Array, str]:
    """The actual and the predicted values of at most `most` test rows, and words for those rows."""
    x, y = data.test_x[data.scored_test], data.test_y[data.scored_test]
    shown, every = sampled(len(y), most), counted(len(y), "test row")
    rows = f"the {every}" if len(shown) == len(y) else f"{len(shown):,} of {every}"
    return y[shown], model.decisions(model.outputs(x[shown])), rows


def _residuals(data: Dataset, model: Model) -> list[Figure]:
    actual, predicted, rows = _test_sample(data, model, MOST_DOTS)
    both, residuals = np.concatenate([actual, predicted]), actual - predicted
    ends, target = [both.min(), both.max()], data.schema.target
    against = Chart(Axis(f"predicted {target}", both), Axis(f"actual {target}", both))
    against.diagonal("truth", "a perfect prediction")
    against.dots(predicted, actual, "row fitted", "test rows")
    left = Chart(Axis(f"predicted {target}", predicted), Axis("residual", [0, *residuals]))
    left.line(ends, [0, 0], "truth")
    left.dots(predicted, residuals, "row fitted", "actual − predicted")
    miss = number(float(np.median(np.abs(residuals))))
    pattern = f"Half are within {miss} of zero. A bend or a funnel is a pattern that it missed."
    return [
        Figure("fit", "The fit", f"The delivered model on {rows}.", against),
        Figure("residuals", "Its residuals", pattern, left),
    ]


def _confusion(data: Dataset, model: Model) -> Figure:
    """A matrix or, of more classes than fit in one, the commonest mistakes."""
    actual, predicted, tested = _test_sample(data, model, MOST_CLASSIFIED)
    names, title = [*map(str, data.schema.classes)], "What it mistakes for what"
    counts = Counter(zip(actual.astype(int).tolist(), predicted.tolist(), strict=True))
    right = int((actual == predicted).sum())
    caption = f"The model that was tested gets {right:,} right, on {tested}."
    if len(names) > MOST_CLASSES:
        wrong = [(i, j, n) for (i, j), n in counts.most_common() if i != j][:MOST_BARS]
        names = [f"\u2068{name}\u2069" for name in names]  # or right-to-left ones would swap sides
        bars = [(f"{names[i]} → {names[j]}", n, f"{n:,}") for i, j, n in wrong]
        caption += " Its commonest mistakes are shown as actual → predicted." * bool(wrong)
        return Figure("confusion", title, caption, bars=bars)

    def cell(i: int, j: int) -> Cell:
        n, look = counts[i, j], "" if i == j else "wrong"
        return Cell(str(n), float(n / (actual == i).sum()) ** 0.5, look) if n else Cell()

    places, columns = range(len(names)), names
    if len(names) * max(map(len, names)) > 30:  # too wide for a phone, so columns get letters
        columns = list(ascii_uppercase[: len(names)])
        names = [f"{letter}: {name}" for letter, name in zip(columns, names, strict=True)]
    rows = [(names[i], [cell(i, j) for j in places]) for i in places]
    grid = Grid(f"actual {data.schema.target}", "predicted", columns, rows)
    return Figure("confusion", title, caption, grid=grid)
