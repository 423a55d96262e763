"""Figures of the search: every trial at once."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid, sampled
from pipeline.reports.findings import SIZES, Findings
from pipeline.reports.importance import GROUPS, groups, importances
from pipeline.reports.path_figures import penalty_path
from pipeline.reports.text import counted, number, settings_line, symbol
from pipeline.reports.winner_figures import error_axis
from pipeline.selection.rules import candidates
from pipeline.settings.space import Interval
from pipeline.trial import Fit

FEWEST_FOR_IMPORTANCE = 12
MOST_CELLS = 6  # along each side of the map


def search_figures(found: Findings) -> list[Figure]:
    if len(found.measured) < 2:
        return []
    shares = importances([fit.score for fit in found.fits], found.swept)
    figures = [_size(found, list(shares)), _agreement(found), _progress(found)]
    if found.penalty in found.swept and len(penalty_path(found)) < 2:
        figures.insert(0, _along(found, str(found.penalty)))
    if len(shares) > 1 and len(found.fits) >= FEWEST_FOR_IMPORTANCE:
        figures.append(_importance(shares))
    return [figure for figure in figures if figure]


def _scatter(
    found: Findings,
    across: Axis,
    x: Callable[[Fit], float],
    error: str = "E_val",
    up: Axis | None = None,
) -> Chart:
    """Every trial's `error` against its `x`."""
    fits = found.measured
    chart = Chart(across, up or error_axis(found, [fit.metrics[error] for fit in fits], error))
    sample = [fits[i] for i in sampled(len(fits), MOST_DOTS)]
    trials = "trials" if len(sample) == len(fits) else f"a sample of the {len(fits):,} trials"
    for look, label, these in (
        ("row", "ended early", [fit for fit in sample if fit.score.status != "complete"]),
        ("row fitted", trials, [fit for fit in sample if fit.score.status == "complete"]),
        ("winner", "the best trial", [found.leader]),
    ):
        tips = [_tip(fit) for fit in these]
        chart.dots([*map(x, these)], [fit.metrics[error] for fit in these], look, label, tips)
    return chart


def _tip(fit: Fit) -> str:
    trial = fit.score.trial
    return f"Trial {trial.number} {settings_line(trial.params, brief=True)}".strip()


def _size(found: Findings, ranked: Sequence[str]) -> Figure | None:
    """Over the keys that set the model's size or, where it has none, those that matter most."""
    keys = [key for key in found.swept if key in SIZES]
    keys = (keys or [key for key in ranked if key != found.penalty])[:2]
    if len(keys) == 1 and not any(
        isinstance(fit.score.trial.params[keys[0]], str | bool) for fit in found.measured
    ):
        return _along(found, keys[0])
    return _map(found, keys) if keys else None


def _along(found: Findings, key: str) -> Figure:
    def value(fit: Fit) -> float:
        return float(fit.score.trial.params[key])

    values, dimension = [*map(value, found.measured)], found.space[key]
    log = dimension.log if isinstance(dimension, Interval) else None
    axis = Axis(symbol(key), values, log, whole=not any(v % 1 for v in values))
    caption = "Each dot is a trial. Their other settings differ too, so read the lower edge."
    return Figure(f"along-{key}", f"E_val by {symbol(key)}", caption, _scatter(found, axis, value))


def _map(found: Findings, keys: Sequence[str]) -> Figure:
    fits = found.measured
    sides = [groups([fit.score.trial.params[key] for fit in fits], MOST_CELLS) for key in keys]
    if len(keys) == 1:
        sides.append((np.zeros(len(fits), int), ["lowest E_val"]))
    (down, rows), (across, columns) = sides
    members: dict[tuple[int, int], list[Fit]] = {}
    for fit, i, j in zip(fits, down, across, strict=True):
        members.setdefault((i, j), []).append(fit)
    lowest = {at: min(fit.score.E_val for fit in these) for at, these in members.items()}
    order = sorted(lowest.values())

    def cell(at: tuple[int, int]) -> Cell:
        if at not in members:
            return Cell()
        strength = 1 - order.index(lowest[at]) / len(order)
        look = "won" if any(fit is found.leader for fit in members[at]) else ""
        return Cell(number(lowest[at]), strength, look, counted(len(members[at]), "trial"))

    cells = [(row, [cell((i, j)) for j in range(len(columns))]) for i, row in enumerate(rows)]
    names = [symbol(key) for key in keys]
    caption = (
        "The lowest E_val in each cell; darker is better, and the best is framed. A cell that "
        "the search visited often has had more chances."
    )
    grid = Grid(names[0], "".join(names[1:]), columns, cells)
    return Figure("map", f"E_val by {' × '.join(names)}", caption, grid=grid)


def _agreement(found: Findings) -> Figure:
    keys = ("E_val", "E_out")
    values = [fit.metrics[key] for fit in found.measured for key in keys]
    across, up = (error_axis(found, values, key) for key in keys)
    chart = _scatter(found, across, lambda fit: fit.score.E_val, "E_out", up)
    chart.diagonal("truth", "E_out = E_val")
    caption = (
        "Above the line, validation was too hopeful. E_out had no say in any choice; to pick a "
        "trial by it would spoil it as an estimate."
    )
    return Figure("agreement", "Does E_val foretell E_out?", caption, chart)


def _progress(found: Findings) -> Figure:
    last = found.fits[-1].score.trial.number
    across = Axis("trial", [0, last], whole=True)
    chart = _scatter(found, across, lambda fit: fit.score.trial.number)
    x: list[int] = []
    y: list[float] = []
    for score in candidates(fit.score for fit in found.fits):
        if not y or score.E_val < y[-1]:
            x += [score.trial.number] * (2 if y else 1)
            y += [*y[-1:], score.E_val]
    chart.line([*x, last], [*y, y[-1]], "E_val", "best so far")
    caption = f"The lowest E_val came at trial {x[-1]:,}, counting from 0 to {last:,}."
    if diverged := len(found.fits) - len(found.measured):
        caption += f" Not shown: {counted(diverged, 'trial')} that diverged."
    return Figure("progress", "The search's progress", caption, chart)


def _importance(shares: dict[str, float]) -> Figure:
    caption = (
        "The share of the variance in the trials' rank by E_val that each setting explains alone, "
        f"in up to {GROUPS} groups and less what chance would. Settings that the search moved "
        "together share the credit."
    )
    bars = [(symbol(key), share) for key, share in shares.items()]
    return Figure("importance", "Which settings matter", caption, bars=bars)
