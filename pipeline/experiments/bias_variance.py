"""E_out = σ² + bias + variance, for the constant and the line fitted to sin(πx).

With ḡ the mean fit over data sets, bias = E_x[(ḡ − f)²] and variance = E_x E_D[(g − ḡ)²].
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.legendre import legvander

from pipeline.core.settings.experiments import BiasVariance
from pipeline.data import targets
from pipeline.experiments.drawing import X, legend_below
from pipeline.experiments.monte_carlo import Batch, Estimate, collect, mean
from pipeline.experiments.polynomials import resized
from pipeline.experiments.result import Result, Row, Table
from pipeline.learners.ridge import Ridge
from pipeline.model import Array
from pipeline.reports import style

# (bias, variance) by (model, λ), for two points without noise.
PUBLISHED = {("constant", 0): (0.50, 0.25), ("line", 0): (0.21, 1.69), ("line", 0.1): (0.23, 0.33)}
FITS_DRAWN = 150


def _simulate(s: BiasVariance, lams: list[float], batch: Batch) -> Array:
    """[runs, models, 2]: the intercept and slope of the constant, then of each line."""
    x, noise = batch.points(s.n)
    z, y = legvander(x, 1), targets.sine(x) + np.sqrt(s.noise_variance) * noise
    constant = resized(Ridge(z[..., :1], y).weights(np.zeros(1)), 1)
    return np.concatenate([constant, Ridge(z, y).weights(np.array(lams))], axis=1)


def _decompose(w: Array) -> tuple[Estimate, Estimate]:
    """Bias and variance from [runs, 2]. The bias takes its standard error from its slope in w̄."""
    nodes, weight = targets.quadrature()
    z, centre = legvander(nodes, 1), w.mean(axis=0)
    miss = z @ centre - targets.sine(nodes)
    bias = Estimate(weight @ miss**2, mean(w @ (2 * (weight * miss) @ z)).se)
    return bias, mean((w - centre) ** 2 @ targets.legendre_norms(1))


def run(s: BiasVariance) -> Result:
    lams = sorted({0.0, *s.lam})
    w = collect(partial(_simulate, s, lams), s.runs, s)
    published = PUBLISHED if (s.n, s.noise_variance) == (2, 0) else {}
    rows = []
    for i, (model, lam) in enumerate([("constant", 0.0), *(("line", lam) for lam in lams)]):
        bias, variance = _decompose(w[:, i])
        known = published.get((model, lam), (None, None))
        rows.append(
            {"model": model, "lam": lam, **bias.columns("bias"), "bias_published": known[0]}
            | {**variance.columns("variance"), "variance_published": known[1]}
            | {"E_out": float(s.noise_variance + bias.value + variance.value)}
        )
    table = Table(f"sin(πx) from {s.n} points, over {s.runs:,} runs", ("model", "lam"), rows)
    return Result({"rows": table}, {"bias_variance": partial(_draw, w, rows)})


def _draw(w: Array, rows: list[Row]) -> Figure:
    figure, panels = style.panels(min(len(rows), 4), -(-len(rows) // 4), sharey=True)
    z = legvander(X, 1)
    for i, (axes, row) in enumerate(zip(panels, rows, strict=False)):
        axes.plot(X, z @ w[:FITS_DRAWN, i].T, color=style.GREY, alpha=0.3, linewidth=0.8)
        axes.plot([], color=style.GREY, linewidth=0.8, label="fits to single data sets")
        centre = z @ w[:, i].mean(axis=0)
        spread = np.sqrt(((z @ np.cov(w[:, i].T)) * z).sum(axis=1))
        shade = {"color": style.ORANGE, "alpha": 0.3, "linewidth": 0, "zorder": 2}
        axes.fill_between(X, centre - spread, centre + spread, label="± 1 s.d.", **shade)
        axes.plot(X, centre, "--", color=style.RED, linewidth=3, label="mean fit")
        axes.plot(X, targets.sine(X), color=style.BLUE, linewidth=3, label="sin(πx)")
        name = row["model"].title() + (f", λ = {row['lam']:g}" if row["lam"] else "")
        axes.set_title(f"{name}\nbias {row['bias']:.2f}, variance {row['variance']:.2f}")
        axes.set(xlabel="x", xlim=(-1, 1), ylim=(-2.2, 2.2), xticks=[-1, 0, 1])
    for axes in panels[len(rows) :]:
        axes.set_visible(False)
    panels[0].set_ylabel("y")
    legend_below(figure)
    return figure
