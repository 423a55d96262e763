"""Whole-process time on a GPU, beside that on all of the same machine's cores.

python -m benchmarks.gpu [small] [medium] [large] [table]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import OCCAM, header, row, timed
from benchmarks.scale import TABLE, write_table
from benchmarks.speed import WORKLOADS
from pipeline.core.provenance import card


def prepared(name, folder):
    """Writes the data, and returns the sweep's overrides."""
    if name == "table":
        write_table(folder, 200_000, 20)
        return TABLE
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
