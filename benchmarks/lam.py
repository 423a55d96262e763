"""How much of the best λ is luck, and how often its range holds the truly best λ.

    python -m benchmarks.lam [SEEDS] [overrides]

Steadiness is over seeds on twelve fixed tables. Truth is the exact E_out of a synthetic target.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legval
from sklearn.datasets import load_diabetes, make_friedman1

from benchmarks.harness import each_core, header, row
from benchmarks.untracked import study
from pipeline.selection.answer import answer
from pipeline.selection.lam_path import LOWEST, lam_of

LEGENDRE = [(50, 5, 0.1), (50, 10, 0.5), (100, 3, 0.5), (100, 10, 0.1), (100, 10, 0.5)]
LEGENDRE += [(100, 20, 0.1), (140, 10, 1.0), (200, 10, 0.1), (200, 20, 0.5), (300, 5, 0.5)]
RULES = ("min", "path", "one_se")


def table(number):
    """Rows to learn from, and test rows."""
    if number < len(LEGENDRE):
        (rows, order, noise), rng = LEGENDRE[number], np.random.default_rng([number, 2])
        a = rng.normal(size=order + 1) / np.sqrt(np.sum(1 / (2 * np.arange(order + 1) + 1)))
        x = rng.uniform(-1, 1, (rows + 1000, 1))
        y = legval(x[:, 0], a) + np.sqrt(noise) * rng.normal(size=len(x))
    elif number == len(LEGENDRE):
        rows, (x, y) = 300, load_diabetes(return_X_y=True)
    else:
        rows, (x, y) = 300, make_friedman1(1300, noise=1.0, random_state=0)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return {"data": frame[:rows], "test": frame[rows:]}


def chosen(job, overrides):
    number, seed = job
    found = study(["data=table", "data.target=y", f"seed={seed}", *overrides], table(number))
    rules = [answer(found.result).rules[rule] for rule in RULES]
    return np.log([[rule.params["lam"], rule.metrics["E_out"]] for rule in rules])


def covered(seed, overrides):
    rows, order, noise = LEGENDRE[seed % len(LEGENDRE)]
    data = f"data.n={rows}", f"data.order={order}", f"data.noise_variance={noise}"
    found = study([*data, f"seed={seed}", *overrides]).result
    path = [fit for fit in found.path if LOWEST in fit.metrics]
    truly, (low, high) = min(path, key=lambda fit: fit.metrics["E_out"]), answer(found).lam_range
    regret = found.best.metrics["E_out"] / truly.metrics["E_out"] - 1
    return low <= lam_of(truly) <= high, np.log10(high / low), regret


def main():
    seeds, overrides = int(sys.argv[1]) if sys.argv[1:] else 6, sys.argv[2:]
    jobs = [(number, seed) for number in range(len(LEGENDRE) + 2) for seed in range(seeds)]
    found = np.array(each_core(partial(chosen, overrides=overrides), jobs))
    lams, errors = found.reshape(-1, seeds, len(RULES), 2).T
    header("`rule`", "Median s.d. of log₁₀ λ", "Greatest", "E_out against `min`")
    for rule, own, error in zip(RULES, lams, errors, strict=True):
        spread = own.std(axis=0, ddof=1) / np.log(10)
        ratio = np.exp((error - errors[0]).mean())
        row(f"`{rule}`", f"{np.median(spread):.2f}", f"{spread.max():.2f}", f"{ratio:.3f}")
    held, width, regret = np.array(
        each_core(partial(covered, overrides=overrides), list(range(10 * seeds)))
    ).T
    print(
        f"\nThe range holds the λ of the lowest true E_out in {held.sum():.0f} of {len(held)} "
        f"problems. Its median width is {np.median(width):.1f} factors of ten. The chosen λ's "
        f"E_out is a median {np.median(regret):.1%} above that lowest."
    )


if __name__ == "__main__":
    main()
