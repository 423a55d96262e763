"""How much of the best λ is luck, how good it is, and how often its range holds the truly best λ.

    python -m benchmarks.lam [SEEDS] [overrides]

Twelve fixed tables are swept with several seeds each. The truth is the error on their test rows.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legval
from sklearn.datasets import make_friedman1, make_friedman2

from benchmarks.harness import each_core, header, row
from benchmarks.untracked import study
from pipeline.selection.answer import answer
from pipeline.selection.lam_path import CURVE, best_by_rule, lam_of, path_runs

# Rows, the target's order and σ². The curve's constants were chosen on other tables and seeds.
LEGENDRE = [(50, 6, 0.2), (70, 9, 0.3), (70, 14, 0.1), (90, 4, 0.6), (90, 12, 0.2)]
LEGENDRE += [(110, 7, 0.15), (130, 16, 0.5), (140, 10, 0.8), (180, 14, 0.3), (260, 8, 0.4)]
TABLES, TEST_ROWS, FIRST_SEED = len(LEGENDRE) + 2, 2000, 200
RULES = ("min", "path", "one_se", "path in 0.2")


def table(number):
    """Rows to learn from, and test rows."""
    if number < len(LEGENDRE):
        (rows, order, noise), rng = LEGENDRE[number], np.random.default_rng([number, 4])
        a = rng.normal(size=order + 1) / np.sqrt(np.sum(1 / (2 * np.arange(order + 1) + 1)))
        x = rng.uniform(-1, 1, (rows + TEST_ROWS, 1))
        y = legval(x[:, 0], a) + np.sqrt(noise) * rng.normal(size=len(x))
    elif number == len(LEGENDRE):
        rows, (x, y) = 120, make_friedman1(120 + TEST_ROWS, 7, noise=1.5, random_state=2)
    else:
        rows, (x, y) = 250, make_friedman2(250 + TEST_ROWS, noise=125, random_state=2)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return {"data": frame[:rows], "test": frame[rows:]}


def swept(job, overrides):
    number, seed = job
    return study(["data=table", "data.target=y", f"seed={seed}", *overrides], table(number)).result


def winner(result, rule):
    """Without its curve, a path chooses as release 0.2 did."""
    if rule in result.winners:
        return result.winners[rule]
    path = [
        replace(f, metrics={k: v for k, v in f.metrics.items() if k not in CURVE})
        for f in result.path
    ]
    return best_by_rule(result.trials, path, "path")


def true_curve(result):
    """log₁₀ λ and E_out along the path."""
    runs = path_runs(result.path)
    return np.log10([*map(lam_of, runs)]), np.array([fit.metrics["E_out"] for fit in runs])


def truly_best(results):
    """The log₁₀ λ with the lowest E_out over the seeds, whose paths may have other points."""
    curves = [*map(true_curve, results)]
    points = max((x for x, _ in curves), key=len)
    return points[np.mean([np.interp(points, x, np.log(e)) for x, e in curves], axis=0).argmin()]


def report(tables):
    header("`rule`", "Median s.d. of log₁₀ λ", "Greatest", "Median offset", "Mean regret", "Median")
    for rule in RULES:
        lams = np.log10([[lam_of(winner(result, rule)) for result in own] for own in tables])
        spread = lams.std(axis=1, ddof=1)
        offset = np.median(lams.mean(axis=1) - [*map(truly_best, tables)])
        regret = [
            winner(result, rule).metrics["E_out"] / true_curve(result)[1].min() - 1
            for own in tables
            for result in own
        ]
        figures = f"{np.median(spread):.2f}", f"{spread.max():.2f}", f"{offset:+.2f}"
        row(f"`{rule}`", *figures, f"{np.mean(regret):.1%}", f"{np.median(regret):.1%}")
    held, widths = [], []
    for result in (result for own in tables for result in own):
        (low, high), (x, errors) = np.log10(answer(result).lam_range), true_curve(result)
        held.append(low <= x[errors.argmin()] <= high)
        widths.append(high - low)
    print(
        f"\nThe range holds the path's λ of the lowest E_out in {sum(held)} of {len(held)} "
        f"studies. Its median width is {np.median(widths):.1f} factors of ten."
    )


def main():
    seeds, overrides = int(sys.argv[1]) if sys.argv[1:] else 6, sys.argv[2:]
    jobs = [(number, FIRST_SEED + seed) for seed in range(seeds) for number in range(TABLES)]
    results = each_core(partial(swept, overrides=overrides), jobs)
    report([results[number::TABLES] for number in range(TABLES)])


if __name__ == "__main__":
    main()
