"""Test error and processor time at default settings beside AutoGluon's, on public tables.

python -m benchmarks.suite [suite|full] [SEEDS] [release] [overrides]

Each sweep is a whole process on one core, as AutoGluon's recorded runs were. `release` runs
Occam 0.2 instead, whose times on AutoGluon's processor are known.
"""

import resource
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, ROOT, each_core, header, row, timed
from benchmarks.release import RELEASE, checked_out

PUBLIC = ROOT.parent / "shared" / "data"


def split(folder, name, seed):
    frame = pd.read_csv(PUBLIC / folder / f"{name}.csv.gz")
    count = len(frame) * 4 // 5
    if folder == "suite":
        frame, count = frame.sample(frac=1, random_state=seed), min(3000, 2 * len(frame) // 3)
    return frame[:count], frame[count:]


def autogluon(folder):
    runs = pd.read_csv(PUBLIC / folder / "peers.csv")
    if folder == "suite":
        return runs
    names = {"error": "autogluon", "seconds": "autogluon_seconds"}
    return runs.query("peer == 'autogluon'").rename(columns=names).assign(seed=0)


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(job, tables, overrides, variables):
    """RMSE or log loss, with probabilities clipped as for AutoGluon; the sweep's seconds; and the
    seconds to predict for 50,000 rows."""
    name, seed = job
    with TemporaryDirectory() as scratch:
        folder, (train, test) = Path(scratch), split(tables, name, seed)
        train.to_csv(folder / "data.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        test.iloc[np.arange(50_000) % len(test)].to_csv(folder / "new.csv", index=False)
        words = "data=table", "data.path=data.csv", "data.test_path=test.csv", "data.target=y"
        sweep = "sweep", *words, f"seed={seed}", "workers=1", *overrides
        clock = [processor_seconds()]
        for command in sweep, ("predict", "new.csv", "-o", "out.csv"):
            timed([*OCCAM, *command, "--json"], folder, variables)
            clock.append(processor_seconds())
        out, seconds = pd.read_csv(folder / "out.csv", nrows=len(test)), np.diff(clock)
    if name.startswith("r_"):
        return np.sqrt(np.mean((out.prediction - test.y.to_numpy()) ** 2)), *seconds
    chances = [out[f"probability_{label}"][i] for i, label in enumerate(test.y)]
    return -np.log(np.clip(chances, 1e-6, 1)).mean(), *seconds


def main():
    words = sys.argv[1:]
    tables, seeds = "full" if "full" in words else "suite", next(filter(str.isdigit, words), 3)
    runs, overrides = autogluon(tables).query(f"seed < {seeds}"), [w for w in words if "=" in w]
    jobs = list(zip(runs.set, runs.seed, strict=True))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        variables = {"PYTHONPATH": str(checked_out(RELEASE, folder))} if "release" in words else {}
        timed([*OCCAM, "sweep", "trials=1", "--json"], folder, variables)  # compiles
        run = partial(measure, tables=tables, overrides=overrides, variables=variables)
        runs[["error", "seconds", "predict"]] = each_core(run, jobs)
    runs["log_ratio"] = np.log(runs.error / runs.autogluon)
    sets = runs.groupby("set").mean(numeric_only=True)
    header(
        "Set", "AutoGluon", "Occam", "Ratio", "AutoGluon's core-seconds", "Occam's", "Predicting"
    )
    for name, found in sets.iterrows():
        errors = (f"{error:.4g}" for error in (found.autogluon, found.error))
        seconds = (f"{time:.0f}" for time in (found.autogluon_seconds, found.seconds))
        row(name, *errors, f"{np.exp(found.log_ratio):.3f}", *seconds, f"{found.predict:.1f}")
    print(f"\nMeans by seed:\n{runs.groupby('seed')[['seconds', 'predict']].mean().round(2)}")
    print(
        f"\nError: geometric mean {np.exp(sets.log_ratio.mean()):.3f}, median "
        f"{np.exp(sets.log_ratio.median()):.3f}; higher on {(sets.log_ratio > 0).sum()} of "
        f"{len(sets)}. Time: {runs.seconds.sum() / runs.autogluon_seconds.sum():.2f} in all, "
        f"{runs.seconds.mean():.1f} s a sweep. Predicting: {runs.predict.mean():.2f} s."
    )


if __name__ == "__main__":
    main()
