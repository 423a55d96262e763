"""Whole-process time on a GPU, beside that on all of the same machine's cores.

python -m benchmarks.gpu [small] [medium] [large] [table]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, header, row, timed
from benchmarks.speed import WORKLOADS
from pipeline.core.provenance import card


def prepared(name, folder):
    """Writes the data, and returns the sweep's overrides."""
    if name == "table":
        rng = np.random.default_rng(0)
        x = rng.normal(size=(200_000, 20))
        y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=len(x))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y).round(5)
        frame.to_csv(folder / "table.csv", index=False)
        return "data=table", "data.path=table.csv", "data.target=y"
    WORKLOADS[name].write(folder)
    return "data.path=data.csv", "data.test_path=test.csv", *WORKLOADS[name].overrides


def main(names):
    print(f"{card()}; {os.cpu_count()} cores")
    header("Workload", "CPU", "GPU", "Best E_val on each")
    with TemporaryDirectory() as scratch:
        folder, sweep = Path(scratch), [*OCCAM, "sweep", "--json"]
        timed([*sweep, "trials=1", "space.iterations=1"], folder)  # compiles
        for name in names:
            words = prepared(name, folder)
            runs = [timed([*sweep, *words, f"device={on}"], folder) for on in ("cpu", "cuda")]
            errors = ", ".join(f"{run.result['best']['E_val']:.4f}" for run in runs)
            row(name, *(f"{run.seconds:.1f} s" for run in runs), errors)


if __name__ == "__main__":
    main(sys.argv[1:] or ["small", "medium", "large", "table"])
