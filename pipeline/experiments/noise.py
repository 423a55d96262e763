"""A complex model overfits a noisy simple target, and a noiseless complex one just as well."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import BATCH, Noise
from pipeline.experiments.drawing import E_IN, E_OUT, X, curve, hypotheses, legend_below, scene
from pipeline.experiments.monte_carlo import Batch, batches, collect, mean, median, typical
from pipeline.experiments.polynomials import Problems, resized
from pipeline.experiments.result import Result, Table
from pipeline.model import Array
from pipeline.reports import style

TARGETS = ("noisy", "noiseless")
Example = tuple[Problems, int]  # a batch, and a run in it


def _cases(s: Noise) -> list[tuple[int, float]]:
    return [(s.low_order, s.noise_variance), (s.high_order, 0.0)]


def _simulate(s: Noise, batch: Batch) -> Array:
    """[runs, cases, models, 3] of E_in, E_out and the deterministic noise."""
    problems = Problems.draw(batch, s.n, _cases(s))
    models = []
    for order in s.simple, s.complex:
        w, beyond = problems.fit(order), problems.deterministic_noise(order)[..., None]
        models.append(np.stack([problems.error(w), problems.E_out(w), beyond], axis=-1))
    return np.concatenate(models, axis=2)


def run(s: Noise) -> Result:
    found = collect(partial(_simulate, s), s.runs, s)
    E_in, E_out, beyond = np.moveaxis(found, -1, 0)
    wins = E_out < E_out[..., ::-1]
    rows = [
        {"target": TARGETS[case], "order": order, "model_order": model, "noise_variance": variance}
        | mean(beyond[:, case, i]).columns("deterministic_noise")
        | median(E_in[:, case, i]).columns("E_in")
        | median(E_out[:, case, i]).columns("E_out")
        | mean(wins[:, case, i]).columns("win_share")
        for case, (order, variance) in enumerate(_cases(s))
        for i, model in enumerate((s.simple, s.complex))
    ]
    examples = []
    for case in range(2):
        batch, run = divmod(typical(E_out[:, case, 1] - E_out[:, case, 0]), BATCH)
        examples.append((Problems.draw(batches(s.runs, s.seed)[batch], s.n, _cases(s)), run))
    table = Table(f"Fits to {s.n} points, over {s.runs:,} runs", ("target", "model_order"), rows)
    figures = {"noise_fits": _draw_fits, "noise_kinds": _draw_kinds}
    return Result(
        {"rows": table},
        {name: partial(draw, s, examples) for name, draw in figures.items()},
        ["E_in and E_out are medians: a few wild fits would decide a mean."],
    )


def _scenes(examples: list[Example], titles: list[str]) -> Figure:
    figure, panels = style.panels(2)
    for case, (problems, run) in enumerate(examples):
        target = curve(problems.target[run, case])
        scene(panels[case], target, problems.x[run], problems.y[run, case], titles[case])
    return figure


def _draw_fits(s: Noise, examples: list[Example]) -> Figure:
    titles = [
        f"Noisy target of order {s.low_order} (σ² = {s.noise_variance:g})",
        f"Noiseless target of order {s.high_order}",
    ]
    figure = _scenes(examples, titles)
    for case, (axes, (problems, run)) in enumerate(zip(figure.axes, examples, strict=True)):
        for i, order in enumerate((s.simple, s.complex)):
            w = problems.fit(order)
            E_in, E_out = (e[run, case, 0] for e in (problems.error(w), problems.E_out(w)))
            label = f"{hypotheses(order)}:  {E_IN} = {E_in:.2g},  {E_OUT} = {E_out:,.2f}"
            axes.plot(X, curve(w[run, case, 0]), label=label, **style.line(i))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, columnspacing=1)
    return figure


def _draw_kinds(s: Noise, examples: list[Example]) -> Figure:
    titles = ["Stochastic noise: y − f(x)", "Deterministic noise: f(x) − h*(x)"]
    figure = _scenes(examples, titles)
    left, right = figure.axes
    shade: dict[str, Any] = {"color": style.ORANGE, "label": "noise"}
    problems, run = examples[0]
    x, y = problems.x[run], problems.y[run, 0]
    left.vlines(x, np.interp(x, X, curve(problems.target[run, 0])), y, linewidth=3.5, **shade)
    problems, run = examples[1]
    target = problems.target[run, 1]
    best = curve(resized(target, s.complex))
    right.fill_between(X, best, curve(target), alpha=0.7, linewidth=0, **shade)
    right.plot(X, best, label=f"h*, the best in {hypotheses(s.complex)}", **style.line(0))
    legend_below(figure)
    return figure
