"""Which weights to penalise: by order in a polynomial, and by size in a network."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import Regularizers
from pipeline.core.settings.search import Stopping
from pipeline.core.trial import Trial
from pipeline.experiments import networks
from pipeline.experiments.drawing import E_OUT, band, hypotheses, legend_below, point
from pipeline.experiments.monte_carlo import Batch, Estimate, average, mean
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Row, Table
from pipeline.learners.learner import Stack
from pipeline.learners.training.penalties import L2, Penalty, Tikhonov, WeightElimination
from pipeline.model import Array
from pipeline.reports import style

LAMS = np.geomspace(1e-4, 1e5, 91)
PENALTIES = {
    "uniform": (L2(), r"uniform, $\gamma_q = 1$"),
    "low_order": (Tikhonov(gamma="low_order"), r"favours low orders, $\gamma_q = 2^q$"),
    "high_order": (Tikhonov(gamma="high_order"), r"favours high orders, $\gamma_q = 2^{-q}$"),
}
ON_NETWORKS: dict[str, Penalty] = {
    "weight_decay": L2(biases=True),
    "weight_elimination": WeightElimination(biases=True),
}


def _simulate(s: Regularizers, batch: Batch) -> Array:
    """E_out as [runs, cases, penalties, lams]."""
    problems = Problems.draw(batch, s.n, [(order, s.noise_variance) for order in s.order])
    gammas = [penalty.factors(np.arange(s.model_order + 1)) for penalty, _ in PENALTIES.values()]
    ridges = [problems.ridge(s.model_order, gamma=gamma) for gamma in gammas]
    return np.stack([problems.E_out(ridge.weights(LAMS)) for ridge in ridges], axis=2)


def _train(s: Regularizers) -> Estimate:
    """[regularizers, lams, 2] of E_out and the share of weights eliminated."""
    net = s.network
    sets = [(rows, rows) for rows in networks.sine_sets(net, s.seed)]
    split = networks.sine_split(sets, net.noise_variance)
    model = replace(networks.PLAIN, schedule="cosine")  # at a constant rate no weight settles at 0
    learners = [model.learner(r, Stopping(checkpoints=16), s.seed) for r in ON_NETWORKS.values()]
    # All are trial 0, so that on each data set they all start from the same weights.
    trials = [Trial(0, networks.sine_params(net, lam) | {"beta": net.beta}) for lam in net.lam]
    jobs = [(Stack(learner, (trial,)), split) for learner in learners for trial in trials]
    test, found = split.folds[0].test, []
    for (stack, _), fits in zip(jobs, networks.train(jobs, s.workers), strict=True):
        (fit,) = networks.converged(fits, "network.lr")
        misses = (networks.predict(stack.learner, fit, test.x[:, 0]) - test.y) ** 2
        assert fit.weights is not None
        small = np.abs(fit.weights["weights"]) < net.threshold
        found.append([net.noise_variance + misses @ split.test_weight, small.mean(axis=1)])
    return mean(np.moveaxis(np.reshape(found, (len(learners), len(trials), 2, -1)), -1, 0))


def run(s: Regularizers) -> Result:
    E_out, trained = average(partial(_simulate, s), s.runs, s), _train(s)
    rows: list[Row] = []
    for case, order in enumerate(s.order):
        for i, name in enumerate(PENALTIES):
            best = E_out.value[case, i].argmin()
            row = {"model": "legendre", "order": order, "regularizer": name}
            row |= {"lam": float(LAMS[best]), **E_out[case, i, best].columns("E_out")}
            rows.append(row | {"eliminated_share": None, "eliminated_share_se": None})
    for i, name in enumerate(ON_NETWORKS):
        best = trained.value[i, :, 0].argmin()
        rows.append(
            {"model": "network", "order": None, "regularizer": name, "lam": s.network.lam[best]}
            | trained[i, best, 0].columns("E_out")
            | trained[i, best, 1].columns("eliminated_share")
        )
    title = (
        f"Each penalty at its best λ: H{s.model_order} over {s.runs:,} runs, and a network on "
        f"sin(πx) over {s.network.runs}"
    )
    return Result(
        {"rows": Table(title, ("model", "order", "regularizer"), rows)},
        {
            "regularizers_orders": partial(_draw_orders, s, E_out),
            "regularizers_network": partial(_draw_network, s, trained),
        },
    )


def _draw_orders(s: Regularizers, E_out: Estimate) -> Figure:
    figure, panels = style.panels(len(s.order), sharey=True)
    for case, (axes, order) in enumerate(zip(panels, s.order, strict=True)):
        for i, (_, label) in enumerate(PENALTIES.values()):
            own, look = E_out[case, i], style.line(i)
            band(axes, LAMS, own, label=label, **look)
            point(axes, LAMS[own.value.argmin()], own.value.min(), look["color"])
        title = f"{hypotheses(s.model_order)} on a target of order {order}"
        axes.set(title=title, xlabel="λ", xscale="log")
    limits = 0.9 * s.noise_variance, 1.5 * E_out.value[..., -1].max()
    panels[0].set(ylabel=f"expected {E_OUT}", ylim=limits)
    legend_below(figure)
    return figure


def _draw_network(s: Regularizers, trained: Estimate) -> Figure:
    figure, (errors, shares) = style.panels(2, sharex=True)
    net = s.network
    for i, label in enumerate(["weight decay", f"weight elimination, β = {net.beta:g}"]):
        for j, axes in enumerate((errors, shares)):
            band(
                axes,
                net.lam,
                trained[i, :, j],
                marker=style.MARKERS[i],
                label=label,
                **style.line(i),
            )
            axes.set(xlabel="λ", xscale="log")
    errors.set(title=f"A {net.depth} × {net.width} network on sin(πx)", ylabel=f"expected {E_OUT}")
    shares.set(title="Weights eliminated", ylabel=f"share with |w| < {net.threshold:g}")
    shares.set_ylim(0, 1.02)
    legend_below(figure)
    return figure
