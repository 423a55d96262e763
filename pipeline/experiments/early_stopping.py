"""A network far larger than its data overfits as it trains, and D_v shows when to stop."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import EarlyStopping
from pipeline.core.settings.search import Stopping
from pipeline.core.split import Rows, Split
from pipeline.core.trial import ERRORS, Fit, Trial
from pipeline.data import targets
from pipeline.experiments import networks
from pipeline.experiments.drawing import X, point, scene
from pipeline.experiments.monte_carlo import median, typical
from pipeline.experiments.result import Result, Table
from pipeline.learners.learner import Stack
from pipeline.learners.training.penalties import L2
from pipeline.model import Array
from pipeline.reports import style

CHECKPOINTS = 150
STOPS = ("validation", "best", "last")


def _stops(fit: Fit) -> Array:
    """[stops, 4] of the step and the three errors there."""
    curves = np.column_stack([fit.score.steps, *(fit.curves[key] for key in ERRORS)])
    return curves[[fit.score.steps.index(fit.score.step), int(curves[:, 3].argmin()), -1]]


def run(s: EarlyStopping) -> Result:
    # With this much patience training goes on to the end, and then returns to the best E_val.
    stopping = Stopping(kind="early", checkpoints=CHECKPOINTS, patience=CHECKPOINTS)
    learner, jobs = networks.PLAIN.learner(L2(), stopping, s.seed), []
    for number, data in enumerate(networks.sine_sets(s, s.seed)):
        parts = Rows(data.x[s.k :], data.y[s.k :]), Rows(data.x[: s.k], data.y[: s.k])
        stack = Stack(learner, (Trial(number, networks.sine_params(s, lam=0.0)),), -np.inf)
        jobs.append((stack, networks.sine_split([parts], s.noise_variance)))
    fits = networks.converged([fit for (fit,) in networks.train(jobs, s.workers)], "lr")
    stops = np.array([_stops(fit) for fit in fits])
    found, rows = median(stops), []
    for i, stop in enumerate(STOPS):
        columns = [found[i, j].columns(key) for j, key in enumerate(("step", *ERRORS))]
        rows.append({"stop": stop} | {key: v for column in columns for key, v in column.items()})
    shown = typical(stops[:, 2, 3] - stops[:, 0, 3])
    title = f"Stopping where D_v says, at the truly best step, or never: medians of {s.runs} runs"
    figures = {"early_stopping": partial(_draw, s, *jobs[shown], fits[shown])}
    return Result({"rows": Table(title, ("stop",), rows)}, figures)


def _draw(s: EarlyStopping, stack: Stack, split: Split, fit: Fit) -> Figure:
    figure, (curves, fits) = style.panels(2)
    picked, best, _ = _stops(fit)
    for key in ERRORS:
        curves.plot(fit.score.steps, fit.curves[key], **style.ERRORS[key])
    point(curves, picked[0], picked[2], style.GREEN, label=f"$D_v$ picks step {picked[0]:.0f}")
    point(curves, best[0], best[3], style.RED, "*", markersize=19, label=f"best step {best[0]:.0f}")
    curves.set(xlabel="iteration", xscale="log", ylabel="error", ylim=(0, None))
    curves.set_title(f"A {s.depth} × {s.width} network on {s.n - s.k} points")

    train = split.folds[0].train
    scene(fits, targets.sine(X), train.x[:, 0], train.y, "What it has learnt")
    # Training is exact, so a second pass gives the weights at either stop.
    learners = stack.learner, replace(stack.learner, stopping=Stopping(checkpoints=CHECKPOINTS))
    again = networks.train(
        [(Stack(learner, stack.trials), split) for learner in learners], s.workers
    )
    looks: tuple[dict[str, Any], ...] = (
        {"label": "stopped early", "color": style.SKY, "linewidth": 3.5},
        {"label": "trained to the end", "color": style.PURPLE, "linestyle": "--"},
    )
    for (kept,), look in zip(again, looks, strict=True):
        fits.plot(X, networks.predict(stack.learner, kept, X)[0], **look)
    for axes in curves, fits:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    return figure
