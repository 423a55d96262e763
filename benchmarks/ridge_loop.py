"""The computation of `occam experiment optimal_lambda`, beside loops over scikit-learn's Ridge.

    python -m benchmarks.ridge_loop [key=value ...]

Every method gets one thread, draws the same data sets and must find the same errors. A loop is
timed on the first few of the experiment's runs, since all of them would take hours.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial.legendre import legvander
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from pipeline.config.experiment import compose_experiment
from pipeline.core.settings.experiments import OptimalLambda
from pipeline.experiments import optimal_lambda
from pipeline.experiments.monte_carlo import Batch
from pipeline.experiments.polynomials import Problems
from pipeline.model import Array
from pipeline.reports.text import table

Solve = Callable[[Array, Array, Array], Array]  # z, [cases, n], lams → [cases, lams, weights]


def each_fit(z: Array, y: Array, lams: Array) -> Array:
    return np.array([[Ridge(lam, fit_intercept=False).fit(z, v).coef_ for lam in lams] for v in y])


def each_data_set(z: Array, y: Array, lams: Array) -> Array:
    """The most that one call can do: every case and λ as a target of its own."""
    ridge = Ridge(np.tile(lams, len(y)), fit_intercept=False, solver="svd")
    return ridge.fit(z, np.repeat(y, len(lams), axis=0).T).coef_.reshape(len(y), len(lams), -1)


def loop(s: OptimalLambda, solve: Solve, batch: Batch) -> Array:
    problems = Problems.draw(batch, s.n, s.cases)
    sets = zip(legvander(problems.x, s.model_order), problems.y, strict=True)
    return problems.E_out(np.array([solve(z, y, np.array(s.lam)) for z, y in sets]))


def timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    s = compose_experiment("optimal_lambda", sys.argv[1:])
    assert isinstance(s, OptimalLambda)
    penalised = np.array(s.lam) > 0  # at λ = 0 scikit-learn's normal equations lose their digits
    with threadpool_limits(1):
        ours = timed(partial(optimal_lambda.run, replace(s, workers=1))) / s.runs
        rows = [["Occam", s.runs, 1000 * ours, ours * s.runs, "-"]]
        for name, solve, runs in (
            ("Ridge, a call for each fit", each_fit, 20),
            ("Ridge, a call for each data set", each_data_set, 1000),
        ):
            check = Batch(s.seed, runs=3)  # warms the loop up as well
            found, expected = loop(s, solve, check), optimal_lambda.simulate(s, check)
            np.testing.assert_allclose(found[..., penalised], expected[..., penalised], rtol=1e-6)
            theirs = timed(partial(loop, s, solve, Batch(s.seed, runs=runs))) / runs
            rows.append([name, runs, 1000 * theirs, theirs * s.runs, f"{theirs / ours:,.1f}×"])
    print(f"A run is {len(s.cases)} cases × {len(s.lam)} values of λ. CPU time, one thread:")
    header = ["", "runs timed", "ms a run", f"s for {s.runs:,} runs", "Occam's speed-up"]
    print(table([header, *rows]))


if __name__ == "__main__":
    main()
