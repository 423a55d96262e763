"""A line's two weights under wᵀw ≤ C, or wᵀw ≥ C. At the solution ∇E_in = −(2λ/N) w."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pipeline.core.settings.experiments import Constraint
from pipeline.experiments import drawing
from pipeline.experiments.drawing import E_IN, E_OUT
from pipeline.experiments.monte_carlo import Batch, Estimate, average
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Row, Table
from pipeline.model import Array
from pipeline.reports import style

SHARES = 2 ** (np.arange(-24, 13) / 6)
ALLOWED = "#FBE6D5"
WTW = r"$w^\mathsf{T} w$"


def _design(data: Problems) -> Array:
    return np.stack([np.ones_like(data.x), data.x], axis=-1)


def solve(data: Problems, shares: Array) -> tuple[Array, Array]:
    """λ and the weights with the least E_in on each sphere wᵀw = share · w_linᵀw_lin.

    wᵀw falls as λ grows from minus the least eigenvalue of ZᵀZ. Beyond w_lin, λ is negative.
    """
    ridge, z = data.ridge(1), _design(data)
    budget = shares * (data.fit(1) ** 2).sum(axis=-1)
    low = -np.linalg.eigvalsh(z.mT @ z)[:, None, :1]
    high = np.linalg.norm(data.y @ z, axis=-1, keepdims=True) / np.sqrt(budget)
    for _ in range(60):
        middle = (low + high) / 2
        over = (ridge.weights(middle) ** 2).sum(axis=-1) > budget
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    lam = np.where(shares == 1, 0, high)
    return lam, ridge.weights(lam)


def simulate(s: Constraint, shares: Array, batch: Batch) -> Array:
    """[runs, shares] of E_out."""
    data = Problems.draw(batch, s.n, [(s.order, s.noise_variance)])
    return data.E_out(solve(data, shares)[1])[:, 0]


def _rows(data: Problems, shares: Array) -> list[Row]:
    (lam, w), z = solve(data, shares), _design(data)[0]
    gradient = (2 * (w @ z.T - data.y) @ z / len(z)).round(12) + 0.0  # 0 at w_lin, and not -1e-16
    columns = {"share": shares, "C": (w**2).sum(axis=-1), "lam": lam}
    columns |= {f"w_{q}": w[..., q] for q in (0, 1)}
    columns |= {f"gradient_{q}": gradient[..., q] for q in (0, 1)}
    columns |= {"E_in": data.error(w), "E_out": data.E_out(w)}
    return [{key: float(v.flat[i]) for key, v in columns.items()} for i in range(len(shares))]


def run(s: Constraint) -> Result:
    data = Problems.typical(s.seed, s.n, (s.order, s.noise_variance), 1)
    shares = np.unique([*s.share, 1.0])
    expected = average(partial(simulate, s, np.r_[shares, SHARES]), s.runs, s)
    rows = {
        row["share"]: row | expected[i].columns("expected_E_out")
        for i, row in enumerate(_rows(data, shares))
    }
    title = f"A line on {s.n} points with wᵀw = C; expected_E_out is over {s.runs:,} data sets"
    geometry = partial(_draw_geometry, data, [rows[share] for share in s.share], rows[1])
    budget = partial(_draw_budget, _rows(data, SHARES), rows[1], expected[len(rows) :])
    return Result(
        {"rows": Table(title, ("share",), list(rows.values()))},
        {"constraint_geometry": geometry, "constraint_budget": budget},
        ["Share 1 is w_lin. Below it the constraint is wᵀw ≤ C, and above it wᵀw ≥ C."],
    )


def _vector(row: Row, name: str) -> Array:
    return np.array([row[f"{name}_0"], row[f"{name}_1"]])


def _draw_geometry(data: Problems, rows: list[Row], free: Row) -> Figure:
    lines = 1 + (len(rows) > 3)
    figure, panels = style.panels(-(-len(rows) // lines), lines, sharex=True, sharey=True)
    figure.set_figheight(1.3 + 4 * lines)  # room for square panels
    for spare in panels[len(rows) :]:
        spare.remove()
    reach, w_lin = np.sqrt(max(row["C"] for row in (*rows, free))), _vector(free, "w")
    grid = np.meshgrid(*np.linspace(-1.3, 1.3, 201) * reach + 0.3 * w_lin[:, None])
    E_in = data.error(np.stack(grid, -1).reshape(1, 1, -1, 2)).reshape(201, 201)
    levels = free["E_in"] + (E_in.max() - free["E_in"]) * np.linspace(0.08, 1, 10) ** 2
    for axes, row in zip(panels, rows, strict=False):
        w, small = _vector(row, "w"), row["share"] <= 1
        inside, outside = (ALLOWED, "white") if small else ("white", ALLOWED)
        axes.add_patch(Circle((0, 0), np.sqrt(row["C"]), fc=inside, ec=style.RED, lw=2))
        axes.fill([], [], fc=ALLOWED, ec=style.RED, label="allowed")
        axes.contour(*grid, E_in, levels, colors=style.GREY, linewidths=0.6)
        axes.contour(*grid, E_in, [row["E_in"]], colors=style.BLUE, linewidths=2)
        axes.plot([], [], color=style.BLUE, linewidth=2, label=f"equal {E_IN}")
        _arrow(axes, w, w, 0.4 * reach, style.RED, "w, normal to the circle")
        _arrow(axes, w, _vector(row, "gradient"), 0.27 * reach, style.GREEN, f"∇{E_IN}")
        drawing.point(axes, w_lin[0], w_lin[1], style.BLUE, "s", label=r"$w_\mathrm{lin}$")
        drawing.point(axes, w[0], w[1], style.BLACK, label=r"$w_\mathrm{reg}$")
        lam = f"{row['lam']:.3g}".replace("-", "−")
        axes.set_title(f"{WTW} {'≤' if small else '≥'} {row['C']:.3g}: λ = {lam}")
        axes.set(xlabel="$w_0$", ylabel="$w_1$", aspect="equal", facecolor=outside)
        axes.grid(False)
        axes.label_outer()
    drawing.legend_below(figure)
    return figure


def _arrow(axes: Any, start: Array, along: Array, length: float, color: str, label: str) -> None:
    if along.any():
        end = start + length * along / np.linalg.norm(along)
        look = {"arrowstyle": "-|>", "color": color, "linewidth": 2.4, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=look, annotation_clip=False)
        axes.plot([], [], ">-", color=color, label=label)


def _draw_budget(rows: list[Row], free: Row, expected: Estimate) -> Figure:
    figure, (lams, errors) = style.panels(2)
    budget, lam = (np.array([row[key] for row in rows]) for key in ("C", "lam"))
    lams.plot(budget, np.maximum(lam, 0), label=f"{WTW} ≤ C", **style.line(0))
    lams.plot(budget, np.minimum(lam, 0), label=f"{WTW} ≥ C", **style.line(1))
    lams.set(title="Each C that binds has one λ", xlabel="C", ylabel="λ")
    for i, side in enumerate((SHARES <= 1, SHARES >= 1)):
        drawing.band(errors, SHARES[side], expected[side], **style.line(i))
    errors.set(title="Demanding small weights, or large ones", ylabel=f"expected {E_OUT}")
    errors.set_xlabel(f"C / {WTW} of the unconstrained fit")
    for axes, at in (lams, free["C"]), (errors, 1):
        axes.axvline(at, color=style.BLACK, ls=":", lw=1.6, label="no constraint")
        drawing.plain_log(axes, "x")
    drawing.legend_below(figure)
    return figure
