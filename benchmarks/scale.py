"""Time and memory of each command, on small and large studies and tables.

python -m benchmarks.scale [studies] [million]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, header, row, timed


def show(folder, label, *words):
    run = timed([*OCCAM, *words, "--json"], folder)
    row(label, f"{run.seconds:.1f} s", f"{run.gigabytes:.2f} GB")
    return run


def studies(folder):
    rng = np.random.default_rng(0)
    for count in 10, 1_000_000:
        pd.DataFrame({"x": rng.uniform(-1, 1, count)}).to_csv(folder / f"{count}.csv", index=False)
    for trials in 128, 200, 2000:
        store = f"store={trials}"
        show(folder, f"`sweep trials={trials}`", "sweep", f"trials={trials}", store)
        if trials != 200:
            for verb in "select", "report", "studies":
                show(folder, f"then `{verb}`", verb, store)
            for count in 10, 1_000_000:
                label = f"then `predict`, {count:,} rows"
                show(folder, label, "predict", f"{count}.csv", "-o", "out.csv", store)


def million(folder):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_000, 50))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=len(x))
    pd.DataFrame(x).add_prefix("x").assign(y=y).round(5).to_csv(folder / "big.csv", index=False)
    table = "data=table", "data.path=big.csv", "data.target=y"
    run = show(folder, "`sweep timeout=60`, 1,000,000 × 50 CSV", "sweep", *table, "timeout=60")
    show(folder, "then `predict` on that file", "predict", "big.csv", "-o", "out.csv")
    print(f"\n{run.result['trials']} trials; E_out {run.result['final']['E_out']:.4f} at σ² = 0.25")


def main():
    header("Command", "Time", "Peak memory")
    for name in sys.argv[1:] or ["studies", "million"]:
        with TemporaryDirectory() as folder:
            {"studies": studies, "million": million}[name](Path(folder))


if __name__ == "__main__":
    main()
