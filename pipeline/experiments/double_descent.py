"""Without a penalty, E_out peaks where a network can just fit its data. With one, it need not."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import DoubleDescent
from pipeline.core.settings.search import Stopping
from pipeline.core.split import Rows, Split
from pipeline.core.trial import ERRORS, Trial
from pipeline.data.splits import stream
from pipeline.experiments import networks
from pipeline.experiments.drawing import E_IN, E_OUT, legend_below
from pipeline.experiments.monte_carlo import Estimate, mean
from pipeline.experiments.result import Result, Table
from pipeline.learners.learner import Stack
from pipeline.learners.training.penalties import L2
from pipeline.reports import style

INPUTS = 10
TEST_POINTS = 2000


def _split(s: DoubleDescent, number: int) -> Split:
    """Each data set has test points of its own, so that the error bars include their luck."""
    rng = stream(s.seed, f"data {number}")
    x = rng.uniform(-1, 1, (s.n + TEST_POINTS, INPUTS))
    y = np.sin(x.sum(axis=1) / 2)
    y[: s.n] += np.sqrt(s.noise_variance) * rng.standard_normal(s.n)
    val, train, test = map(Rows, np.split(x, [s.k, s.n]), np.split(y, [s.k, s.n]))
    weight = np.full(TEST_POINTS, 1 / TEST_POINTS)
    return networks.as_split([(train, val)], test, weight, s.noise_variance)


def run(s: DoubleDescent) -> Result:
    lams, widths = sorted({0.0, *s.lam}), sorted(set(s.width))
    model = replace(networks.PLAIN, schedule="cosine")
    learner, jobs = model.learner(L2(), Stopping(checkpoints=1), s.seed), []
    for number in range(s.runs):
        split = _split(s, number)
        for width in widths:
            params = {"depth": 1, "width": width, "iterations": s.iterations, "lr": s.lr}
            trials = tuple(Trial(number, {**params, "lam": lam}) for lam in lams)
            jobs.append((Stack(learner, trials, -np.inf), split))
    stacks = [networks.converged(fits, "lr") for fits in networks.train(jobs, s.workers)]
    errors = [[[fit.metrics[key] for key in ERRORS] for fit in fits] for fits in stacks]
    E_in, E_val, E_out = np.reshape(errors, (s.runs, len(widths), len(lams), 3)).transpose(
        3, 0, 1, 2
    )
    chosen = E_val.argmin(axis=2)
    found = {
        "E_in": mean(E_in[..., 0]),
        "E_out": mean(E_out[..., 0]),
        "E_out_best_lam": mean(np.take_along_axis(E_out, chosen[..., None], 2)[..., 0]),
    }
    usual = np.quantile(np.take(lams, chosen), 0.5, axis=0, method="lower")
    rows = [
        {"width": width, "parameters": int(stacks[i][0].metrics["parameters"])}
        | {k: v for name, values in found.items() for k, v in values[i].columns(name).items()}
        | {"best_lam": float(usual[i])}
        for i, width in enumerate(widths)
    ]
    title = f"Without a penalty, and with the λ that D_v picks: means of {s.runs} data sets"
    figures = {"double_descent": partial(_draw, s, widths, found)}
    return Result({"rows": Table(title, ("width",), rows)}, figures, ["best_lam is a median."])


def _draw(s: DoubleDescent, widths: list[int], found: dict[str, Estimate]) -> Figure:
    figure, (axes,) = style.panels()
    looks = {
        "E_out": style.ERRORS["E_out"] | {"label": f"{E_OUT}, λ = 0"},
        "E_out_best_lam": style.ERRORS["E_val"] | {"label": f"{E_OUT}, best λ"},
        "E_in": style.ERRORS["E_in"] | {"label": f"{E_IN}, λ = 0"},
    }
    for name, look in looks.items():
        axes.errorbar(widths, found[name].value, 2 * found[name].se, capsize=4, **look)
    axes.axhline(s.noise_variance, color=style.GREY, linestyle=":", label="noise")
    axes.set(xscale="log", xlabel="width", ylabel="error", ylim=(0, None))
    axes.set_xticks(widths[:: -(-len(widths) // 12)], map(str, widths[:: -(-len(widths) // 12)]))
    axes.minorticks_off()
    axes.set_title(f"One hidden layer, trained on {s.n - s.k} points")
    legend_below(figure)
    return figure
