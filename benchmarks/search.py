"""What TPE, its wave size and pruning each buy on the default study: true E_out per second.

python -m benchmarks.search [SEEDS] [overrides]
"""

import sys
import time

import numpy as np

from benchmarks.harness import each_core, header, row
from pipeline.config.compose import compose
from pipeline.executors.local import InProcess
from pipeline.selection.rules import winner
from pipeline.study.plan import make_plan
from pipeline.study.search import waves

VARIANTS = {
    "random, no pruning": ["sampler=random", "pruner=none"],
    "random, pruning": ["sampler=random"],
    "TPE, no pruning": ["pruner=none"],
    "TPE, pruning (default)": [],
    "TPE, pruning, waves of 32": ["sampler.wave=32"],
}


def follow(overrides):
    """Processor seconds, E_val and true E_out, after a quarter of the trials and after all."""
    plan, fits, found = make_plan(compose(overrides)), [], []
    start = time.process_time()
    for wave in waves(plan, InProcess()):
        fits += wave
        if len(fits) in (plan.trials // 4, plan.trials):
            best = winner(fits, "min")
            found.append(
                (len(fits), time.process_time() - start, best.score.E_val, best.final.E_out)
            )
    return found


def main():
    seeds, extra = range(int(sys.argv[1]) if sys.argv[1:] else 20), sys.argv[2:]
    header("Search", "Trials", "Processor time", "E_val", "True E_out", "Against the first row")
    first = None
    for name, overrides in VARIANTS.items():
        jobs = [[*extra, *overrides, f"seed={seed}"] for seed in seeds]
        found = np.array(each_core(follow, jobs)).transpose(1, 2, 0)
        first = found[0, 3] if first is None else first
        for trials, seconds, E_val, E_out in found:
            change = 100 * np.log(E_out / first)
            against = f"{change.mean():+.1f}% ± {change.std(ddof=1) / len(change) ** 0.5:.1f}"
            row(
                name, int(trials[0]), f"{seconds.mean():.1f} s", E_val.mean(), E_out.mean(), against
            )


if __name__ == "__main__":
    main()
