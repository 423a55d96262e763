"""The default sweep of a 20,000-row table on one core and on all, and computed for 16.

    python -m benchmarks.cores

The computed time replays the measured trials, wave by wave, as the workers would share 16 cores.
The part of a trial outside the kernel, and all the time outside trials, get no faster.
"""

import math
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

from benchmarks.harness import OCCAM, header, row, timed
from benchmarks.speed import write_table
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training.compiled import trainer
from pipeline.study.plan import make_plan


def outside_kernel(plan, params):
    """That share of one trial's time."""
    kernel, inside = trainer.kernel(), []

    def clocked(*arguments):
        began = time.perf_counter()
        kernel(*arguments)
        inside.append(time.perf_counter() - began)

    with patch.object(trainer, "kernel", lambda: clocked):
        (fit,) = fit_stack(Stack(plan.learner, (Trial(0, params),)), plan.split)
    return 1 - sum(inside) / fit.seconds


def replayed(seconds, cores, members, serial):
    """The time for trials that start together, and share the cores evenly as long as they run."""
    left, now = sorted(seconds, reverse=True), 0.0
    while left:
        left, waiting = left[:cores], left[cores:]
        shares = [(cores + place) // len(left) for place in range(len(left))]
        paces = [serial + (1 - serial) * math.ceil(members / k) / members for k in shares]
        step = min(work * pace for work, pace in zip(left, paces, strict=True))
        left = [work - step / pace for work, pace in zip(left, paces, strict=True)]
        left, now = [work for work in left if work > 1e-9] + waiting, now + step
    return now


def main():
    with TemporaryDirectory() as scratch:
        folder, cores = Path(scratch), os.cpu_count()
        write_table(20_000, 8, folder)
        words = ["data=table", f"data.path={folder / 'data.csv'}", "data.target=y"]
        words.append(f"data.test_path={folder / 'test.csv'}")
        plan = make_plan(compose(words), resume=False)
        timed([*OCCAM, "sweep", "trials=1", "--json"], folder)  # compiles
        one = timed(["taskset", "-c", "0", *OCCAM, "sweep", *words, "store=1", "--json"], folder)
        every = timed([*OCCAM, "sweep", *words, "store=all", "--json"], folder)
        assert one.result == every.result
        alone = timed([*OCCAM, "sweep", *words, "workers=1", "store=alone", "--json"], folder)
        timed([*OCCAM, "export", "store=alone", "-o", "trials.csv", "--json"], folder)
        trials = pd.read_csv(folder / "trials.csv")
    serial = outside_kernel(plan, one.result["best"]["params"])
    members = len(plan.split.folds) * plan.settings.model.copies
    waves = (trials.trial // plan.settings.sampler.wave).where(trials.stage == "search", -1)
    rest = alone.seconds - trials.seconds.sum()
    computed = rest + sum(
        replayed(t, 16, members, serial) for _, t in trials.seconds.groupby(waves)
    )
    header("Cores", "Time", "Against one core")
    for label, seconds in (1, one.seconds), (cores, every.seconds), ("16, computed", computed):
        row(label, f"{seconds:.1f} s", f"{one.seconds / seconds:.2f}×")
    print(f"\nOutside trials: {rest:.1f} s. Of a trial, outside the kernel: {serial:.1%}.")


if __name__ == "__main__":
    main()
