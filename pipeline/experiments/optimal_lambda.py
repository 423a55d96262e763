"""Expected E_out against λ, for several amounts of stochastic and of deterministic noise."""

from functools import partial

from matplotlib.figure import Figure

from pipeline.core.settings.experiments import OptimalLambda
from pipeline.experiments.drawing import E_OUT, band, hypotheses, point
from pipeline.experiments.monte_carlo import Batch, Estimate, average
from pipeline.experiments.polynomials import Problems
from pipeline.experiments.result import Result, Table
from pipeline.model import Array
from pipeline.reports import style

# (λ*, E_out) by (Q_f, σ²), for H₁₅ and N = 30.
PUBLISHED: dict[tuple[int, float], tuple[float, float]] = {
    (15, 0): (0.0, 0.0),
    (15, 0.25): (0.59, 0.439),
    (15, 0.5): (1.18, 0.749),
    (30, 0): (0.55, 0.272),
}


def simulate(s: OptimalLambda, batch: Batch) -> Array:
    """E_out as [runs, cases, lams]."""
    problems = Problems.draw(batch, s.n, s.cases)
    return problems.E_out(problems.fit(s.model_order, s.lam))


def run(s: OptimalLambda) -> Result:
    E_out = average(partial(simulate, s), s.runs, s)
    published = PUBLISHED if (s.n, s.model_order) == (30, 15) else {}
    rows = []
    for case, (order, variance) in enumerate(s.cases):
        best = int(E_out.value[case].argmin())
        lam, error = published.get((order, variance), (None, None))
        rows.append(
            {"order": order, "noise_variance": variance, "lam": s.lam[best], "lam_published": lam}
            | E_out[case, best].columns("E_out")
            | {"E_out_published": error}
        )
    notes = []
    if any(row["lam"] in (s.lam[0], s.lam[-1]) and row["lam"] > 0 for row in rows):
        notes = ["A best λ is at the edge of those tried. Widen them, as in lam='range(0,20,0.1)'."]
    title = f"The best λ for H{s.model_order} at N = {s.n}, over {s.runs:,} runs"
    table = Table(title, ("order", "noise_variance"), rows)
    return Result({"rows": table}, {"optimal_lambda": partial(_draw, s, E_out)}, notes)


def _draw(s: OptimalLambda, E_out: Estimate) -> Figure:
    figure, (left, right) = style.panels(2, sharey=True)
    for axes, cases, label in (
        (left, s.stochastic, "σ² = {1:g}"),
        (right, s.deterministic, "$Q_f$ = {0}"),
    ):
        for i, case in reversed(list(enumerate(cases))):
            own, look = E_out[s.cases.index(case)], style.line(i)
            band(axes, s.lam, own, label=label.format(*case), **look)
            point(axes, s.lam[own.value.argmin()], own.value.min(), look["color"])
        axes.set_xlabel("λ")
        axes.legend(loc="upper right", ncols=3, columnspacing=1)
    left.set(title=f"Stochastic noise ($Q_f$ = {s.fixed_order})", ylabel=f"expected {E_OUT}")
    left.set_ylim(0, max(1.5 * E_out.value.min(axis=1).max(), 1.2 * E_out.value[:, -1].max(), 1e-3))
    right.set_title(f"Deterministic noise (σ² = {s.fixed_noise_variance:g})")
    figure.suptitle(f"{hypotheses(s.model_order)} on {s.n} points; a dot marks the best λ")
    return figure
