"""How far a metric's corrected estimate is from the truth.

    python -m benchmarks.metrics [PROBLEMS]

Each problem has 200 rows of five inputs, and 20,000 test rows that stand for the truth. Sweeps have
16 trials. For classes, a fifth of the rows are positive.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import each_core, header, row
from benchmarks.untracked import study
from pipeline.core.metrics import FOR_CLASSES, MEASURES
from pipeline.selection.answer import answer

QUICK = ["trials=16", "space.iterations=300", "space.width=16", "model.copies=1"]


def trial(metric, seed):
    rng = np.random.default_rng([seed, 2])
    x = rng.normal(size=(20_200, 5))
    y = rng.uniform(0.3, 1.5) * (x[:, 0] + np.sin(2 * x[:, 1])) + rng.logistic(size=len(x)) / 2
    y = (y > np.quantile(y, 0.8)).astype(int) if metric in FOR_CLASSES else y
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    words = ["data=table", "data.target=y", f"metric={metric}", f"seed={seed}", *QUICK]
    found = study(words, {"data": table[:200], "test": table[200:]})
    said = answer(found.result)
    result, final = said.metric, said.final
    low, high = result.corrected_interval
    return {
        "truth": result.out,
        "raw": MEASURES[metric].show(found.result.evidence.raw) - result.out,
        "corrected": result.corrected - result.out,
        "E_val_corrected": final.E_val_corrected - final.E_out,
        "covers": low <= result.out <= high,
    }


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    header("Metric", "Mean truth", "Raw bias", "Corrected", "Bias of E_val_corrected", "Covers")
    for metric in "mae", "r2", "auc", "balanced_error", "f1":
        found = pd.DataFrame(each_core(partial(trial, metric), list(range(count))))
        biases = [f"{found[k].mean():+.3f} ± {found[k].sem():.3f}" for k in found.columns[1:4]]
        row(f"`{metric}`", found.truth.mean(), *biases, f"{found.covers.mean():.0%}")


if __name__ == "__main__":
    main()
