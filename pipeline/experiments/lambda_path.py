"""One data set along λ. Each λ solves the soft constraint wᵀw ≤ C for the C that its fit has."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import SymmetricalLogLocator

from pipeline.core.settings.experiments import LambdaPath
from pipeline.experiments import drawing
from pipeline.experiments.drawing import E_OUT, X, curve, hypotheses
from pipeline.experiments.polynomials import Problems, resized
from pipeline.experiments.result import Result, Row, Table
from pipeline.model import Array
from pipeline.reports import style

LAMS = np.geomspace(1e-4, 1e3, 141)


def _path(data: Problems, order: int, lam: Array) -> dict[str, Array]:
    """The weights and what follows from them, each along `lam`."""
    ridge = data.ridge(order)
    w = ridge.weights(lam)
    budget, E_in = (w**2).sum(axis=-1), data.error(w)
    found = {
        "w": w,
        "C": budget,
        "effective_parameters": ridge.effective_parameters(lam),
        "E_in": E_in,
        "E_aug": E_in + lam / data.x.shape[1] * budget,
        "E_out": data.E_out(w),
    }
    return {"lam": lam} | {key: values[0, 0] for key, values in found.items()}


def _rows(constraint: str, path: dict[str, Array]) -> list[Row]:
    return [
        {"constraint": constraint} | {key: float(v[i]) for key, v in path.items() if key != "w"}
        for i in range(len(path["lam"]))
    ]


def run(s: LambdaPath) -> Result:
    data = Problems.typical(s.seed, s.n, (s.order, s.noise_variance), s.model_order)
    shown = _path(data, s.model_order, np.array(s.lam))
    hard = _path(data, s.hard_order, np.zeros(1))
    soft = _path(data, s.model_order, data.ridge(s.model_order).lam_for(hard["C"]).ravel())
    rows = _rows("soft", shown) + _rows("hard", hard) + _rows("soft at the same C", soft)
    title = f"H{s.model_order} on {s.n} points; the hard constraint makes it H{s.hard_order}"
    return Result(
        {"rows": Table(title, ("constraint", "lam"), rows)},
        {
            "lambda_fits": partial(_draw_fits, data, shown),
            "lambda_path": partial(_draw_path, _path(data, s.model_order, LAMS)),
            "lambda_constraints": partial(_draw_constraints, s, data, hard, soft),
        },
    )


def _scene(axes: Any, data: Problems, title: str) -> None:
    drawing.scene(axes, curve(data.target[0, 0]), data.x[0], data.y[0, 0], title)


def _draw_fits(data: Problems, path: dict[str, Array]) -> Figure:
    figure, panels = style.panels(len(path["lam"]), sharey=True)
    for axes, lam, w, E_out in zip(panels, path["lam"], path["w"], path["E_out"], strict=True):
        _scene(axes, data, f"λ = {lam:g}\n{E_OUT} = {E_out:,.2f}")
        axes.plot(X, curve(w), label=f"fit in {hypotheses(len(w) - 1)}", **style.line(1))
        axes.label_outer()
    drawing.legend_below(figure)
    return figure


def _draw_path(path: dict[str, Array]) -> Figure:
    figure, (weights, budget, errors) = style.panels(3, sharex=True)
    order = path["w"].shape[1] - 1
    shades = ScalarMappable(Normalize(0, order), colormaps[style.SEQUENTIAL])
    weights.set_prop_cycle(color=shades.to_rgba(np.arange(order + 1)))
    weights.semilogx(LAMS, path["w"], linewidth=1.8)
    weights.set(title="The weights shrink", ylabel="weight $w_q$")
    weights.set_yscale("asinh", linear_width=1)
    weights.yaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=1))
    weights.yaxis.set_major_formatter("{x:g}")
    bar = figure.colorbar(shades, ax=weights, ticks=[0, order], aspect=40, pad=0.02)
    bar.set_label("order q", labelpad=-14)
    budget.loglog(LAMS, path["C"], color=style.BLUE)
    budget.set(title="More λ is a smaller budget", ylabel=r"$C = w^\mathsf{T} w$")
    for key in "E_out", "E_aug", "E_in":
        errors.plot(LAMS, path[key], **style.ERRORS[key])
    best = int(path["E_out"].argmin())
    drawing.point(errors, LAMS[best], path["E_out"][best], style.RED)
    ends = {0: "More λ only hurts here", len(LAMS) - 1: "The most λ is best here"}
    drawing.plain_log(errors)
    errors.set(title=ends.get(best, "Overfit, then underfit"), ylabel="error")
    errors.legend()
    for axes in weights, budget, errors:
        axes.set(xlabel="λ", xticks=[1e-4, 1e-2, 1, 1e2])
    return figure


def _draw_constraints(
    s: LambdaPath, data: Problems, hard: dict[str, Array], soft: dict[str, Array]
) -> Figure:
    figure, (fits, bars) = style.panels(2)
    _scene(fits, data, "The two fits")
    orders = np.arange(s.model_order + 1)
    labels = (
        f"hard: $w_q$ = 0 for q > {s.hard_order}",
        rf"soft: $w^\mathsf{{T}} w$ ≤ {hard['C'][0]:.2g}",
    )
    for i, (path, label) in enumerate(zip((hard, soft), labels, strict=True)):
        w, look = resized(path["w"][0], s.model_order), style.line(i)
        fits.plot(X, curve(w), label=label, **look)
        fill = {"color": look["color"], "hatch": "//" * i, "edgecolor": "white"}
        bars.bar(orders + 0.4 * i - 0.2, w, 0.4, **fill)
    bars.axhline(0, color=style.BLACK, linewidth=1)
    bars.set(title="Their weights", xlabel="order q", ylabel="weight $w_q$")
    bars.locator_params(axis="x", integer=True)
    drawing.legend_below(figure)
    return figure
