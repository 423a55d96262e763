"""How well E_in, E_aug and E_val stand in for E_out, and how little the VC bound says of it."""

import math
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr
from scipy.stats import rankdata

from pipeline.core.settings.experiments import Proxies
from pipeline.data import targets
from pipeline.experiments.drawing import (
    E_IN,
    E_OUT,
    band,
    hypotheses,
    legend_below,
    plain_log,
    point,
)
from pipeline.experiments.monte_carlo import Batch, Estimate, collect, mean, median, typical
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Table
from pipeline.model import Array
from pipeline.reports import style

PROXIES = ("E_in", "E_aug", "E_val", "E_out")  # the last is the oracle
NODES = 1024  # a classifier's error jumps, so quadrature needs many


def _candidates(s: Proxies, batch: Batch) -> Array:
    """[runs, proxies, fits], for every order and λ fitted to D_t."""
    problems = Problems.draw(batch, s.n, [(s.order, s.noise_variance)])
    train, scores = slice(s.k, None), []
    for order in s.model_order:
        w = problems.fit(order, s.lam, train)
        E_in = problems.error(w, train)
        E_aug = E_in + s.aug_lam / (s.n - s.k) * (w**2).sum(axis=-1)
        scores.append(np.hstack([E_in, E_aug, problems.error(w, slice(s.k)), problems.E_out(w)]))
    return np.concatenate(scores, axis=-1)


def _rank_correlation(scores: Array) -> Array:
    """[runs, proxies] of Spearman's correlation with E_out."""
    ranks = rankdata(scores, axis=-1)
    ranks -= ranks.mean(axis=-1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=-1, keepdims=True), 1e-12)
    return (ranks * ranks[:, -1:]).sum(axis=-1)


def vc_bound(order: int, n: int, delta: float) -> float:
    """√(8/N ln(4 m(2N) / δ)) for the signs of polynomials of this order.

    They change sign at most Q times, so their growth function is m(N) = 2 Σ_{i≤Q} C(N − 1, i).
    """
    growth = 2 * sum(math.comb(2 * n - 1, i) for i in range(order + 1))
    return math.sqrt(8 / n * (math.log(4 * growth) - math.log(delta)))


def _gaps(s: Proxies, orders: list[int], nodes: Array, weight: Array, batch: Batch) -> Array:
    """[runs, orders, sizes] of E_out − E_in for sign(fit) as a classifier of sign(y).

    The bound is a theorem about error rates, so this is the gap that it can be held against.
    """
    problems = Problems.draw(batch, max(s.bound_n), [(s.order, s.noise_variance)])
    f = problems.target[:, 0] @ legvander(nodes, s.order).T
    positive = ndtr(f / math.sqrt(s.noise_variance)) if s.noise_variance else (f > 0) * 1.0
    gaps = np.empty((batch.runs, len(orders), len(s.bound_n)))
    for i, order in enumerate(orders):
        for j, n in enumerate(s.bound_n):
            w = problems.fit(order, rows=slice(n))[:, 0, 0]
            wrong = (targets.legendre(w, problems.x[:, :n]) > 0) != (problems.y[:, 0, :n] > 0)
            E_out = np.where(w @ legvander(nodes, order).T > 0, 1 - positive, positive) @ weight
            gaps[:, i, j] = E_out - wrong.mean(axis=1)
    return gaps


def run(s: Proxies) -> Result:
    scores = collect(partial(_candidates, s), s.runs, s)
    chosen = np.take_along_axis(scores[:, -1], scores.argmin(axis=-1), axis=-1)
    correlation = mean(_rank_correlation(scores))
    rows = [
        {"proxy": proxy}
        | correlation[i].columns("rank_correlation")
        | median(chosen[:, i]).columns("E_out")
        | median(chosen[:, i] - chosen[:, -1]).columns("cost")
        for i, proxy in enumerate(PROXIES)
    ]
    orders = sorted({s.model_order[0], s.model_order[-1]})
    gaps = collect(partial(_gaps, s, orders, *targets.quadrature(NODES)), s.runs, s)
    gap, worst = mean(gaps), np.quantile(gaps, 1 - s.delta, axis=0)
    bound = [
        {"model_order": order, "n": n, **gap[i, j].columns("gap")}
        | {"gap_quantile": float(worst[i, j]), "vc_bound": vc_bound(order, n, s.delta)}
        for i, order in enumerate(orders)
        for j, n in enumerate(s.bound_n)
    ]
    choosing = f"Choosing among {scores.shape[-1]} fits by each proxy, over {s.runs:,} runs"
    bounding = f"E_out − E_in of sign(fit): its mean, its {1 - s.delta:g} quantile and its bound"
    example = scores[typical(chosen[:, 0] - chosen[:, -1])]
    return Result(
        {
            "rows": Table(choosing, ("proxy",), rows),
            "bound": Table(bounding, ("model_order", "n"), bound),
        },
        {
            "proxies": partial(_draw_proxies, example, correlation.value),
            "proxies_vc_bound": partial(_draw_bound, s, orders, gap),
        },
        ["A chosen fit's E_out, and its cost beyond the best fit's, are medians over the runs."],
    )


def _draw_proxies(scores: Array, correlation: Array) -> Figure:
    figure, panels = style.panels(3, sharey=True)
    scores = np.maximum(scores, 1e-12)  # an exact fit has no place on a log axis
    E_out = scores[-1]
    for i, axes in enumerate(panels):
        look, pick = style.ERRORS[PROXIES[i]], scores[i].argmin()
        axes.plot(scores[i], E_out, "o", color=style.BLUE, alpha=0.6, label="a fit")
        point(axes, scores[i, pick], E_out[pick], style.RED, "*", markersize=22, label="chosen")
        axes.axhline(E_out.min(), color=style.BLACK, ls=":", lw=1.6, label=f"the best {E_OUT}")
        axes.set(xlabel=look["label"], xscale="log")
        axes.set_title(f"Choosing by {look['label']}\nmean rank correlation {correlation[i]:.2f}")
        plain_log(axes, "x")
    plain_log(panels[0])
    panels[0].set_ylabel(f"{E_OUT} on one data set")
    legend_below(figure)
    return figure


def _draw_bound(s: Proxies, orders: list[int], gap: Estimate) -> Figure:
    figure, (axes,) = style.panels()
    for i, order in reversed(list(enumerate(orders))):
        look = {"color": style.COLOURS[i], "marker": style.MARKERS[i]}
        bounds = [vc_bound(order, n, s.delta) for n in s.bound_n]
        axes.plot(s.bound_n, bounds, "--", label=f"VC bound, {hypotheses(order)}", **look)
        band(axes, s.bound_n, gap[i], label=f"mean gap, {hypotheses(order)}", **look)
    axes.axhline(1, color=style.BLACK, ls=":", lw=1.6, label="largest possible gap")
    axes.set(xscale="log", yscale="log", xlabel="number of points N")
    plain_log(axes, "x")
    axes.set(ylabel=f"{E_OUT} − {E_IN}, as error rates", title="The VC bound and the real gap")
    figure.legend(loc="outside right center")
    return figure
