"""Test error and processor time at default settings beside AutoGluon's, on twelve public tables.

python -m benchmarks.suite [SEEDS] [overrides]

Each sweep is a whole process on one core, as AutoGluon's recorded runs were.
"""

import resource
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, each_core, header, row, timed
from benchmarks.sets import PUBLIC

SUITE = PUBLIC / "suite"


def split(name, seed):
    frame = pd.read_csv(SUITE / f"{name}.csv.gz").sample(frac=1, random_state=seed)
    count = min(3000, 2 * len(frame) // 3)
    return frame[:count], frame[count:]


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(job, overrides):
    """RMSE or log loss, with probabilities clipped as for AutoGluon, and the sweep's seconds."""
    name, seed = job
    with TemporaryDirectory() as scratch:
        folder, (train, test) = Path(scratch), split(name, seed)
        train.to_csv(folder / "data.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        words = "data=table", "data.path=data.csv", "data.test_path=test.csv", "data.target=y"
        before = processor_seconds()
        timed([*OCCAM, "sweep", *words, f"seed={seed}", "workers=1", *overrides, "--json"], folder)
        seconds = processor_seconds() - before
        timed([*OCCAM, "predict", "test.csv", "-o", "out.csv", "--json"], folder)
        out = pd.read_csv(folder / "out.csv")
    if name.startswith("r_"):
        return np.sqrt(np.mean((out.prediction - test.y.to_numpy()) ** 2)), seconds
    chances = [out[f"probability_{label}"][i] for i, label in enumerate(test.y)]
    return -np.log(np.clip(chances, 1e-6, 1)).mean(), seconds


def main():
    seeds, overrides = int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:]
    runs = pd.read_csv(SUITE / "peers.csv").query(f"seed < {seeds}")
    jobs = list(zip(runs.set, runs.seed, strict=True))
    runs[["error", "seconds"]] = each_core(partial(measure, overrides=overrides), jobs)
    runs["log_ratio"] = np.log(runs.error / runs.autogluon)
    sets = runs.groupby("set").mean()
    header("Set", "AutoGluon", "Occam", "Ratio", "AutoGluon's core-seconds", "Occam's")
    for name, found in sets.iterrows():
        errors = (f"{error:.4g}" for error in (found.autogluon, found.error))
        seconds = (f"{time:.0f}" for time in (found.autogluon_seconds, found.seconds))
        row(name, *errors, f"{np.exp(found.log_ratio):.3f}", *seconds)
    print(
        f"\nError: geometric mean {np.exp(sets.log_ratio.mean()):.3f}, median "
        f"{np.exp(sets.log_ratio.median()):.3f}; higher on {(sets.log_ratio > 0).sum()} of "
        f"{len(sets)}. Time: {runs.seconds.sum() / runs.autogluon_seconds.sum():.2f} in all."
    )


if __name__ == "__main__":
    main()
