"""Choosing between two models on K held-out rows makes the winner's E_val optimistic."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pipeline.core.settings.experiments import Validation
from pipeline.experiments.drawing import E_OUT, band, hypotheses, plain_log
from pipeline.experiments.monte_carlo import Batch, Estimate, average
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Table
from pipeline.model import Array
from pipeline.reports import style

# (E_val, E_out) by K, for H₂ against H₅ at Q_f = 3, σ² = 0.4 and N = 35.
PUBLISHED = {5: (0.439, 0.536), 10: (0.478, 0.553), 20: (0.605, 0.658)}


def simulate(s: Validation, batch: Batch) -> Array:
    """[runs, ks, 4]: the winner's E_val and E_out, its E_out once refitted, and its optimism."""
    problems = Problems.draw(batch, s.n, [(s.order, s.noise_variance)])
    models = []
    for order in s.simple, s.complex:
        fits = [problems.fit(order, rows=slice(k, None)) for k in s.k]
        E_val = np.concatenate(
            [problems.error(w, slice(k)) for w, k in zip(fits, s.k, strict=True)], 2
        )
        E_out = problems.E_out(np.concatenate(fits, 2))
        refit = np.broadcast_to(problems.E_out(problems.fit(order)), E_out.shape)
        models.append(np.stack([E_val, E_out, refit, E_out - E_val], axis=-1)[:, 0])
    simple, complex_ = models
    return np.where(simple[..., :1] <= complex_[..., :1], simple, complex_)


def run(s: Validation) -> Result:
    errors = average(partial(simulate, s), s.runs, s)
    as_published = (s.simple, s.complex, s.order, s.noise_variance, s.n) == (2, 5, 3, 0.4, 35)
    rows = []
    for i, k in enumerate(s.k):
        E_val, E_out = (PUBLISHED if as_published else {}).get(k, (None, None))
        rows.append(
            {"k": k, **errors[i, 0].columns("E_val"), "E_val_published": E_val}
            | {**errors[i, 1].columns("E_out"), "E_out_published": E_out}
            | errors[i, 2].columns("E_out_refit")
            | errors[i, 3].columns("optimism")
        )
    title = f"The winner of H{s.simple} and H{s.complex} on K of {s.n} rows, over {s.runs:,} runs"
    return Result({"rows": Table(title, ("k",), rows)}, {"validation": partial(_draw, s, errors)})


def _draw(s: Validation, errors: Estimate) -> Figure:
    figure, (axes,) = style.panels()
    refit = {"label": rf"{E_OUT} after refitting on $D_t \cup D_v$", **style.line(0)}
    looks = style.ERRORS["E_val"], style.ERRORS["E_out"], refit | {"linestyle": "--"}
    for i in 1, 0, 2:
        band(axes, s.k, errors[:, i], marker=style.MARKERS[i], **looks[i])
    if errors.value[:, 1].max() > 5 * errors.value[:, 1].min() > 0:
        plain_log(axes)
    axes.set(xlabel=f"validation rows K, of N = {s.n}", ylabel="expected error of the winner")
    axes.set_title(f"Choosing between {hypotheses(s.simple)} and {hypotheses(s.complex)}")
    axes.locator_params(axis="x", integer=True, steps=[1, 5, 10])
    axes.legend()
    return figure
