"""How far the reported errors are from the truth, on problems where the truth is known.

    python -m benchmarks.honesty [PROBLEMS] [overrides]

Each problem is a noisy Legendre target handed over as a table, with 50 test rows. The delivered
model's true E_out comes from quadrature.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss, legval

from benchmarks.harness import each_core, header, row
from benchmarks.untracked import study
from pipeline.selection.answer import answer, to_json


def trial(seed, overrides=(), signal=True):
    rng = np.random.default_rng([seed, 1])
    rows, order, noise = rng.choice([60, 100, 140]), rng.choice([3, 10, 20]), rng.choice([0.1, 0.5])
    a = signal * rng.normal(size=order + 1) / np.sqrt(np.sum(1 / (2 * np.arange(order + 1) + 1)))
    x = rng.uniform(-1, 1, rows + 50)
    table = pd.DataFrame({"x": x, "y": legval(x, a) + np.sqrt(noise) * rng.normal(size=len(x))})
    settings = ["data=table", "data.target=y", f"seed={seed}", *overrides]
    found = study(settings, {"data": table[:rows], "test": table[rows:]})
    nodes, weights = leggauss(400)
    predicted = found.model.predict(pd.DataFrame({"x": nodes})).prediction.to_numpy()
    misses = weights * (predicted - legval(nodes, a)) ** 2 / 2
    truth, seen = noise + misses.sum(), (x[:rows].min() < nodes) & (nodes < x[:rows].max())
    said = to_json(answer(found.result))
    final = said["final"]
    return {
        "truth": truth,
        "raw": found.result.evidence.raw - truth,
        "corrected": final["E_val_corrected"] - truth,
        "outside": misses[~seen].sum(),
        **{
            f"{key} covers": final[f"{key}_interval"][0] <= truth <= final[f"{key}_interval"][1]
            for key in ("E_out", "E_val_corrected")
        },
        "beats constant": said["baselines"]["constant"]["ours_is"] == "better",
    }


def main():
    count, overrides = int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:]
    header(
        *("Problems", "Mean true E_out", "Bias of E_val", "Bias of E_val_corrected"),
        "E_out from beyond the rows",
        *("E_out's interval covers", "E_val_corrected's covers", "Claims to beat the constant"),
    )
    for label, signal, problems in (
        ("with signal", True, count),
        ("of pure noise", False, count // 4),
    ):
        run = partial(trial, overrides=overrides, signal=signal)
        found = pd.DataFrame(each_core(run, list(range(1000, 1000 + problems))))
        biases = [f"{found[k].mean():+.4f} ± {found[k].sem():.4f}" for k in found.columns[1:4]]
        shares = [f"{share:.0%}" for share in found.iloc[:, 4:].mean()]
        row(f"{problems} {label}", found.truth.mean(), *biases, *shares)


if __name__ == "__main__":
    main()
