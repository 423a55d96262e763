"""Whether bfloat16 products change E_out or the chosen λ by more than a change of seed does.

python -m benchmarks.precision [SEEDS]
"""

import sys

import numpy as np

from benchmarks.harness import each_core, header, row
from benchmarks.speed import Workload
from benchmarks.untracked import study
from pipeline.selection.answer import answer

WORKLOAD = Workload(3000, 8, [128], 4, 256, 1000)
SPACE = ["space.depth=3", "space.lam=0.01,0.1,0.3,1,3,10"]


def run(job):
    precision, seed = job
    overrides = [*WORKLOAD.overrides, *SPACE, f"model.precision={precision}", f"seed={seed}"]
    said = answer(study(overrides, WORKLOAD.frames()).result)
    return said.best.params["lam"], said.final.E_out


def main():
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 6)
    header("Precision", "Chosen λ by seed", "E_out: mean ± s.d. over seeds")
    for precision in "float32", "mixed":
        lams, errors = zip(*each_core(run, [(precision, seed) for seed in seeds]), strict=True)
        spread = f"{np.mean(errors):.4f} ± {np.std(errors, ddof=1):.4f}"
        row(precision, ", ".join(f"{lam:g}" for lam in lams), spread)


if __name__ == "__main__":
    main()
