"""Plain SGD on J = ‖ŷ − y‖² over the four corners of XOR, from many random starts."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import Xor
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params
from pipeline.core.split import Rows
from pipeline.core.trial import Fit, Trial
from pipeline.data import targets
from pipeline.experiments import networks
from pipeline.experiments.drawing import legend_below
from pipeline.experiments.monte_carlo import mean
from pipeline.experiments.result import Result, Row, Table
from pipeline.learners.learner import Stack, group
from pipeline.learners.training.penalties import L2
from pipeline.model import Array
from pipeline.reports import style

# By (depth, width): an independent computation in torch, from 30 and from 100 starts.
REFERENCE = {(4, 100): 1.0, (1, 2): 0.21}
CORNERS = 4  # the trainer's E_in is J / 4, so its learning rate is 4 times that on J
WIDE = 64
CURVES = 20
Shape = tuple[int, int]


def _train(s: Xor, shapes: list[Shape]) -> dict[Shape, list[Fit]]:
    """Every start of every shape. The first starts of the first and last shape have curves."""
    x = np.array(targets.XOR_CORNERS)
    rows = Rows(x, targets.xor(x))
    split = networks.as_split([(rows, rows)], rows, np.full(CORNERS, 1 / CORNERS), 0.0)
    model, jobs = replace(networks.PLAIN, optimizer="sgd"), []
    for depth, width in reversed(shapes):
        params: Params = {"depth": depth, "width": width, "iterations": s.iterations, "lam": 0.0}
        runs = s.runs if width < WIDE else min(s.runs, s.wide_runs)
        trials = [Trial(start, params | {"lr": CORNERS * s.lr}) for start in range(runs)]
        drawn = CURVES if (depth, width) in (shapes[0], shapes[-1]) else 0
        for checkpoints, some in (100, trials[:drawn]), (1, trials[drawn:]):
            learner = model.learner(L2(), Stopping(checkpoints=checkpoints), s.seed)
            jobs += [(Stack(learner, part, -np.inf), split) for part in group(learner, some, split)]
    fits: dict[Shape, list[Fit]] = {shape: [] for shape in shapes}
    for stack in networks.train(jobs, s.workers):
        params = stack[0].params
        fits[int(params["depth"]), int(params["width"])] += stack
    return fits


def _solved(s: Xor, fits: list[Fit]) -> Array:
    return np.array([CORNERS * fit.metrics.get("E_in", np.inf) < s.tolerance for fit in fits])


def run(s: Xor) -> Result:
    fits = _train(s, list(product(s.depth, s.width)))
    reference = REFERENCE if (s.iterations, s.lr, s.tolerance) == (2000, 0.01, 1e-6) else {}
    rows = [
        {"depth": depth, "width": width, "runs": len(own)}
        | mean(_solved(s, own)).columns("solved_share")
        | {"reference": reference.get((depth, width))}
        for (depth, width), own in fits.items()
    ]
    diverged = sum(fit.score.status == "diverged" for own in fits.values() for fit in own)
    notes = [f"{diverged} starts diverged, and count as unsolved. Lower lr."] if diverged else []
    if reference.keys() & fits.keys():
        notes.append("The reference is an independent computation in torch, of 30 to 100 starts.")
    title = f"The share of starts with J < {s.tolerance:g} after {s.iterations:,} steps"
    return Result(
        {"rows": Table(title, ("depth", "width"), rows)},
        {"xor_loss": partial(_draw_loss, s, fits), "xor_solved": partial(_draw_solved, s, rows)},
        notes,
    )


def _draw_loss(s: Xor, fits: dict[Shape, list[Fit]]) -> Figure:
    shapes = sorted({min(fits), max(fits)}, reverse=True)
    figure, panels = style.panels(len(shapes), sharey=True)
    for axes, (depth, width) in zip(panels, shapes, strict=True):
        own = fits[depth, width]
        drawn = [fit for fit in own if fit.number < CURVES and fit.curves]
        solved = _solved(s, drawn)
        for fit, done in zip(drawn, solved, strict=True):
            loss = np.maximum(CORNERS * np.array(fit.curves["E_in"]), 1e-15)
            look = style.line(0 if done else 1) | {"label": "solved" if done else "not solved"}
            axes.plot(fit.score.steps, loss, linewidth=1.4, alpha=0.8, **look)
        axes.axhline(s.tolerance, color=style.BLACK, ls=":", lw=1.6, label=f"J = {s.tolerance:g}")
        layers = f"{depth} hidden layer{'s' * (depth > 1)} of {width}"
        counts = f"{solved.sum():.0f} of these {len(drawn)} starts solve it"
        axes.set_title(f"{layers}\n{counts}, and {_solved(s, own).sum()} of all {len(own)}")
        axes.set(xlabel="iteration", yscale="log")
    panels[0].set_ylabel("loss J = ‖ŷ − y‖²")
    legend_below(figure)
    return figure


def _draw_solved(s: Xor, rows: list[Row]) -> Figure:
    figure, (axes,) = style.panels()
    shares = np.reshape([row["solved_share"] for row in rows], (len(s.depth), len(s.width)))
    axes.imshow(shares, cmap=style.SEQUENTIAL, vmin=0, vmax=1, origin="lower", aspect="auto")
    for (i, j), share in np.ndenumerate(shares):
        ink = "white" if share < 0.55 else style.BLACK
        axes.text(j, i, f"{100 * share:.3g}%", ha="center", va="center", color=ink, fontsize=18)
    axes.set_xticks(range(len(s.width)), s.width)
    axes.set_yticks(range(len(s.depth)), s.depth)
    axes.set(xlabel="width: units in a layer", ylabel="depth: hidden layers")
    axes.set_title(f"Random starts that solve XOR within {s.iterations:,} steps")
    axes.grid(False)
    return figure
