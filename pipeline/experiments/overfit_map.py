"""The overfit measure E_out(H₁₀) − E_out(H₂), by the amount of data and of either noise."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from pipeline.core.settings.experiments import OverfitMap
from pipeline.experiments.drawing import E_OUT, hypotheses
from pipeline.experiments.monte_carlo import Batch, average
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Table
from pipeline.model import Array
from pipeline.reports import style

# By (N, Q_f, σ²), for H₂ against H₁₀.
PUBLISHED = {(120, 20, 0): -0.184, (120, 20, 1): -0.066, (120, 20, 2): 0.059, (100, 5, 0.1): -0.172}
CLIP = 0.2


def simulate(s: OverfitMap, batch: Batch) -> Array:
    """[runs, cases, sizes]."""
    problems = Problems.draw(batch, max(s.n), s.cases)

    def E_out(order: int) -> Array:
        return problems.E_out(np.concatenate([problems.fit(order, rows=slice(n)) for n in s.n], 2))

    return E_out(s.complex) - E_out(s.simple)


def run(s: OverfitMap) -> Result:
    overfit = average(partial(simulate, s), s.runs, s)
    published = PUBLISHED if (s.simple, s.complex) == (2, 10) else {}
    rows = [
        {"n": n, "order": order, "noise_variance": variance}
        | overfit[case, size].columns("overfit")
        | {"overfit_published": published.get((n, order, variance))}
        for case, (order, variance) in enumerate(s.cases)
        for size, n in enumerate(s.n)
    ]
    title = f"Mean E_out(H{s.complex}) − E_out(H{s.simple}) over {s.runs:,} runs a cell"
    table = Table(title, ("n", "order", "noise_variance"), rows)
    return Result({"rows": table}, {"overfit_map": partial(_draw, s, overfit.value)})


def _draw(s: OverfitMap, overfit: Array) -> Figure:
    figure, (left, right) = style.panels(2)
    left.set(title=f"Stochastic noise ($Q_f$ = {s.fixed_order})", ylabel="noise level σ²")
    right.set_title(f"Deterministic noise (σ² = {s.fixed_noise_variance:g})")
    right.set_ylabel("target order $Q_f$")
    right.set_yscale("asinh", linear_width=10)  # most happens at the low orders
    right.set_yticks([0, 2, 5, 10, 20, 50, 100, 200])
    right.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    maps = (left, s.noise_variance, s.stochastic), (right, s.order, s.deterministic)
    for axes, levels, cases in maps:
        cells = overfit[[s.cases.index(case) for case in cases]]
        colours = {"cmap": style.DIVERGING, "vmin": -CLIP, "vmax": CLIP}
        mesh = axes.pcolormesh(_edges(s.n), _edges(levels), cells, **colours)
        _outline(axes, _edges(s.n), _edges(levels), cells > 0)
        for axis, values in (axes.xaxis, s.n), (axes.yaxis, levels):
            if len(values) <= 8:
                axis.set_ticks(values)
        axes.set(xlabel="number of points N", ylim=_edges(levels)[[0, -1]])
        axes.grid(False)
    simple, complex_ = hypotheses(s.simple), hypotheses(s.complex)
    bar = figure.colorbar(mesh, ax=[left, right], extend="both", pad=0.02)
    bar.set_label(f"{E_OUT}({complex_}) − {E_OUT}({simple})")
    bar.set_ticks([-CLIP, 0, CLIP], labels=[f"−{CLIP}\n{complex_} wins", "0", f"{CLIP}\noverfit"])
    return figure


def _outline(axes: Any, x: Array, y: Array, overfit: Array) -> None:
    """Between cells of opposite sign. A contour would guess where in between the zero lies."""
    look = {"color": style.BLACK, "linewidth": 1.6, "capstyle": "projecting"}
    row, column = np.diff(overfit, axis=0).nonzero()
    axes.hlines(y[row + 1], x[column], x[column + 1], **look)
    row, column = np.diff(overfit, axis=1).nonzero()
    axes.vlines(x[column + 1], y[row], y[row + 1], **look)


def _edges(centres: tuple[float, ...]) -> Array:
    reach = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    return np.r_[centres[0] - reach[0], centres[:-1] + reach, centres[-1] + reach[-1]]
