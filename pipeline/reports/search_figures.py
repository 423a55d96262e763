"""Figures of the search: every trial at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pipeline.core.settings.space import Interval, Value
from pipeline.core.trial import Fit, Score
from pipeline.model import Array
from pipeline.reports.chart import MOST_DOTS, Axis, Cell, Chart, Figure, Grid
from pipeline.reports.findings import SIZES, Findings, sampled
from pipeline.reports.text import counted, number, settings_line, short, symbol
from pipeline.reports.winner_figures import error_axis, penalty_path

FEWEST_FOR_IMPORTANCE = 12
GROUPS = 5  # of a setting's values, for its importance
MOST_CELLS = 5  # along each side of the map
Reader = Callable[[Fit], Any]  # of a number, or of None where a trial lacks it


def search_figures(found: Findings) -> list[Figure]:
    if len(found.measured) < 2:
        return []
    shares = importances([fit.score for fit in found.fits], found.swept)
    figures = [
        *(_pareto(found) if found.answer.front else ()),
        _size(found, list(shares)),
        _front(found),
        _agreement(found),
        _progress(found),
    ]
    if found.penalty in found.swept and len(penalty_path(found)) < 2:
        figures.insert(0, _along(found, str(found.penalty)))
    if len(shares) > 1 and len(found.fits) >= FEWEST_FOR_IMPORTANCE:
        figures.append(_importance(found, shares))
    return [figure for figure in figures if figure]


def _value(found: Findings, fit: Fit) -> float:
    """What the search went by."""
    return found.shown(fit.score.error)


def _scatter(
    found: Findings, across: Axis, x: Reader, up: tuple[Axis, Reader] | None = None
) -> Chart:
    """What the search went by, or else `up`, against `x`, for each trial that has both."""
    y = up[1] if up else partial(_value, found)
    fits = [fit for fit in found.measured if x(fit) is not None and y(fit) is not None]
    values = [_value(found, fit) for fit in fits]
    plain = Axis(found.by, values, None) if found.answer.metric else None
    chart = Chart(across, up[0] if up else plain or error_axis(found, values, found.by))
    sample = [fits[i] for i in sampled(len(fits), MOST_DOTS)]
    trials = "trials" if len(sample) == len(fits) else f"a sample of the {len(fits):,} trials"
    for look, label, these in (
        ("row", "ended early", [fit for fit in sample if fit.score.status != "complete"]),
        ("row fitted", trials, [fit for fit in sample if fit.score.status == "complete"]),
        ("winner", "the best trial", [fit for fit in fits if fit is found.leader]),
    ):
        chart.dots([*map(x, these)], [*map(y, these)], look, label, [*map(_tip, these)])
    return chart


def _records(found: Findings, chart: Chart, x: Reader, label: str) -> list[Fit]:
    """The finished trials that beat all those with a lower `x`, drawn as a staircase."""
    fits = [fit for fit in found.finished if x(fit) is not None]
    records: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: (x(fit), fit.score.error)):
        if not records or fit.score.error < records[-1].score.error:
            records.append(fit)
    if records:
        across = np.repeat([*map(x, records), max(map(x, fits))], 2)[1:-1]
        chart.line(across, np.repeat([_value(found, fit) for fit in records], 2), "E_val", label)
    return records


def _tip(fit: Fit) -> str:
    trial = fit.score.trial
    return f"Trial {trial.number} {settings_line(trial.params, brief=True)}".strip()


def _size(found: Findings, ranked: Sequence[str]) -> Figure | None:
    """Over the keys that set the model's size or, where it has none, those that matter most."""
    shared = [k for k in ranked if all(k in fit.params for fit in found.measured)]
    keys = [key for key in found.swept if key in SIZES and key in shared and found.model]
    keys = (keys or [key for key in shared if key != found.penalty])[:2]
    if len(keys) == 1 and not any(
        isinstance(fit.params[keys[0]], str | bool) for fit in found.measured
    ):
        return _along(found, keys[0])
    return _map(found, keys) if keys else None


def _along(found: Findings, key: str) -> Figure:
    def value(fit: Fit) -> Any:
        return fit.params.get(key)

    values, dimension = [v for v in map(value, found.measured) if v is not None], found.space[key]
    log = dimension.log if isinstance(dimension, Interval) else None
    axis = Axis(symbol(key), values, log, whole=not any(v % 1 for v in values))
    caption = "Each dot is a trial. Any other settings differ too, so go by the best at each value."
    title = f"{found.by} by {symbol(key)}"
    return Figure(f"along-{key}", title, caption, _scatter(found, axis, value))


def _map(found: Findings, keys: Sequence[str]) -> Figure:
    fits = found.measured
    sides = [groups([fit.params[key] for fit in fits], MOST_CELLS) for key in keys]
    if len(keys) == 1:
        sides.append((np.zeros(len(fits), int), ["best"]))
    (down, rows), (across, columns) = sides
    members: dict[tuple[int, int], list[Fit]] = {}
    for fit, i, j in zip(fits, down, across, strict=True):
        members.setdefault((i, j), []).append(fit)
    lowest = {at: min(fit.score.error for fit in these) for at, these in members.items()}
    order = sorted(lowest.values())

    def cell(at: tuple[int, int]) -> Cell:
        if at not in members:
            return Cell()
        strength = 1 - order.index(lowest[at]) / len(order)
        look = "won" if any(fit is found.leader for fit in members[at]) else ""
        tip = counted(len(members[at]), "trial")
        return Cell(short(found.shown(lowest[at])), strength, look, tip)

    cells = [(row, [cell((i, j)) for j in range(len(columns))]) for i, row in enumerate(rows)]
    names = [symbol(key) for key in keys]
    caption = (
        f"The best {found.by} in each cell; a stronger colour is better, and the best is framed. "
        "A cell that the search visited often has had more chances."
    )
    grid = Grid(names[0], "".join(names[1:]), columns, cells)
    return Figure("map", f"{found.by} by {' × '.join(names)}", caption, grid=grid)


def _metric(key: str) -> Reader:
    return lambda fit: fit.metrics.get(key)


def _front(found: Findings) -> Figure | None:
    size = _metric("parameters")
    sizes = sorted({*map(size, found.measured)} - {None})
    if len(sizes) < 2:
        return None
    chart = _scatter(found, Axis("parameters", sizes, None, whole=True), size)
    front = _records(found, chart, size, "the front")
    caption = "No smaller model does better than one on the front."
    near = found.leader.score.error + found.leader.score.error_se
    least = next((fit for fit in front if fit.score.error <= near), None)
    if least and least is not found.leader:
        caption += (
            f" The smallest within one standard error of the best is trial "
            f"{least.number}, with {counted(int(size(least)), 'parameter')}."
        )
    return Figure("front", f"{found.by} against size", caption, chart)


def _pareto(found: Findings) -> Iterator[Figure]:
    """Each of the other objectives against the first."""
    (first, across), *others = found.figures.items()
    front = found.result.on_front
    for key, up in others:
        x, y = (
            [fit.metrics[k] for fit in found.measured if k in fit.metrics] for k in (first, key)
        )
        chart = _scatter(
            found, Axis(across, x, None), _metric(first), (Axis(up, y, None), _metric(key))
        )
        x, y = ([fit.metrics[k] for fit in front] for k in (first, key))
        chart.dots(x, y, "E_out", "the Pareto front", [*map(_tip, front)])
        caption = "No trial beats one of the front on every objective."
        yield Figure(f"pareto-{key}", "The Pareto front", caption, chart)


def _agreement(found: Findings) -> Figure | None:
    keys = ("E_val", "E_out")
    values = [f.metrics[key] for f in found.measured if "E_out" in f.metrics for key in keys]
    if not values:
        return None
    across, up = (error_axis(found, values, key) for key in keys)
    chart = _scatter(found, across, _metric("E_val"), (up, _metric("E_out")))
    chart.diagonal("truth", "E_out = E_val")
    side = "Below" if found.answer.maximize and not found.answer.metric else "Above"
    caption = (
        f"{side} the line, validation was too hopeful. E_out had no say in any choice; to pick a "
        "trial by it would spoil it as an estimate."
    )
    return Figure("agreement", "Does E_val foretell E_out?", caption, chart)


def _progress(found: Findings) -> Figure:
    def place(fit: Fit) -> int:
        return fit.number

    last = place(found.fits[-1])
    chart = _scatter(found, Axis("trial", [0, last], whole=True), place)
    best = _records(found, chart, place, "best so far")[-1]
    caption = f"The best {found.by} came at trial {place(best):,}, counting from 0 to {last:,}."
    if broken := len(found.fits) - len(found.measured):
        caption += f" Not shown: {counted(broken, 'trial')} that diverged or failed."
    return Figure("progress", "The search's progress", caption, chart)


def _importance(found: Findings, shares: dict[str, float]) -> Figure:
    caption = (
        f"The share of the variance in the trials' rank by {found.by} that each setting explains "
        f"alone, in up to {GROUPS} groups and less what chance would. Settings that the search "
        "moved together share the credit."
    )
    bars = [(symbol(key), share, f"{share:.0%}") for key, share in shares.items()]
    return Figure("importance", "Which settings matter", caption, bars=bars)


def groups(values: Sequence[Value], most: int) -> tuple[Array, list[str]]:
    """Each value's group, and the groups' names. Numbers fall into at most `most` quantiles."""
    if any(isinstance(value, str | bool) for value in values):
        names, index = np.unique([number(value) for value in values], return_inverse=True)
        return index, names.tolist()
    given = np.array(values)
    edges = np.unique(given)
    if len(edges) > most:
        edges = np.unique(np.quantile(given, np.arange(1, most + 1) / most, method="lower"))
    index = np.searchsorted(edges, given)
    ends = [(given[index == i].min().item(), top) for i, top in enumerate(edges.tolist())]
    labels = _brief({end for pair in ends for end in pair})
    return index, [number(a) if a == b else f"{labels[a]} to {labels[b]}" for a, b in ends]


def _brief(values: set[float]) -> dict[float, str]:
    """With as few digits as tell them apart, and a minus sign at which no line breaks."""
    for digits in range(2, 18):
        labels = {
            v: f"{v:.{digits}g}" if round(abs(v)) < 10**digits else f"{v:.0f}" for v in values
        }
        if len(set(labels.values())) == len(values):
            break
    return {value: text.replace("e-0", "e−").replace("-", "−") for value, text in labels.items()}


def importances(scores: Sequence[Score], keys: Sequence[str]) -> dict[str, float]:
    """The share of the variance in the error's rank that each key explains alone, greatest first.

    It is Kruskal and Wallis's effect size (H − k + 1) / (n − k) over k groups of the key's
    values, whose mean is 0 for a key without effect. Diverged trials rank last.
    """
    found = dict.fromkeys(keys, 0.0)
    for key in keys:
        if not (having := [score for score in scores if key in score.trial.params]):
            continue
        errors = np.array([score.error for score in having])
        ranks = np.add(*(np.searchsorted(np.sort(errors), errors, s) for s in ("left", "right")))
        index, names = groups([score.trial.params[key] for score in having], GROUPS)
        if ranks.var() > 0 and len(ranks) > len(names):
            means = np.bincount(index, ranks) / np.bincount(index)
            within = ((ranks - means[index]) ** 2).sum() / (len(ranks) - len(names))
            found[key] = max(0.0, float(1 - within / ranks.var(ddof=1)))
    return dict(sorted(found.items(), key=lambda item: -item[1]))
