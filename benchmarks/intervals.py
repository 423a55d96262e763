"""How often 90% prediction intervals hold new rows, and how wide they are.

    python -m benchmarks.intervals [NAME ...] [--splits 5] [--trials 8]

`Even` intervals have one width for all rows, from the same residuals. `Quiet` and `noisy` are the
thirds of the new rows with the narrowest and the widest intervals.
"""

import argparse
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.harness import header, row
from benchmarks.sets import PUBLIC, Problem, problem
from pipeline import OccamRegressor
from pipeline.model import intervals

SYNTHETIC = ("even noise", "60 rows", "uneven noise", "skewed noise")
DRIFT = ("drift: inputs shift", "drift: noise doubles", "drift: target rises")
REAL = ("concrete", "yacht", "auto_mpg", "diabetes", "wine_quality", "r_insurance", "r_abalone")
LEVEL = 0.9


def synthetic(name, rng, new):
    rows = 5000 if new else 60 if name == "60 rows" else 1000
    x = rng.uniform(-1, 1, (rows, 5)) + 0.75 * (new and name.endswith("shift"))
    noise = rng.exponential(size=rows) - 1 if name == "skewed noise" else rng.normal(size=rows)
    noise *= 0.1 + np.abs(x[:, 2]) if name == "uneven noise" else 0.5
    noise *= 1 + (new and name.endswith("doubles"))
    y = np.sin(3 * x[:, 0]) + x[:, 1] + noise + 0.5 * (new and name.endswith("rises"))
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def drawn(name, split):
    rng = np.random.default_rng(split)
    if name not in REAL:
        return Problem(synthetic(name, rng, False), synthetic(name, rng, True), False)
    if not name.startswith("r_"):
        return problem(name, split)
    frame = pd.read_csv(PUBLIC / "suite" / f"{name}.csv.gz").sample(frac=1, random_state=split)
    return Problem(frame[len(frame) // 5 :], frame[: len(frame) // 5], False)


def measure(name, split, trials):
    given = drawn(name, split)
    model = OccamRegressor(trials=trials, random_state=split, n_jobs=1, settings=["refit=false"])
    with mock.patch.object(intervals.Intervals, "fitted", wraps=intervals.Intervals.fitted) as fit:
        uneven = model.fit(given.train.drop(columns="y"), given.train.y)._delivered
    with mock.patch.object(intervals, "ROUNDS", 0):
        even = replace(uneven, intervals=intervals.Intervals.fitted(*fit.call_args.args))
    ours, plain = (delivered.predict(given.test, LEVEL) for delivered in (uneven, even))
    widths = [found.high - found.low for found in (ours, plain)]
    quiet, _, noisy = np.array_split(np.argsort(widths[0].to_numpy()), 3)
    held = [given.test.y.between(found.low, found.high).to_numpy() for found in (ours, plain)]
    thirds = [inside[rows].mean() for inside in held for rows in (quiet, noisy)]
    return [held[0].mean(), *thirds, widths[0].mean(), widths[1].mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SYNTHETIC, *REAL, *DRIFT])
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--trials", type=int, default=8)
    args = parser.parse_args()
    header("Table", "Coverage", "Quiet", "Noisy", "Even: quiet", "Even: noisy", "Width", "Even")
    for name in args.names:
        found = np.mean([measure(name, split, args.trials) for split in range(args.splits)], axis=0)
        row(name, *(f"{share:.1%}" for share in found[:5]), *found[5:])


if __name__ == "__main__":
    main()
