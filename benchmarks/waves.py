"""The best value after 100 trials of an Optuna objective, by the wave's width, beside Optuna.

python -m benchmarks.waves [SEEDS]
"""

import sys
from collections import deque

import numpy as np
import optuna

from benchmarks.harness import each_core, header, row
from pipeline.config.compose import compose
from pipeline.executors.local import InProcess
from pipeline.study.plan import make_plan
from pipeline.study.search import waves

TRIALS, WORKERS, WAVES = 100, 2, (2, 4, 8)


def point(trial, size, low, high):
    return np.array([trial.suggest_float(f"x{i}", low, high) for i in range(size)])


def branin(trial):
    x, y = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15)
    valley = y - 5.1 * (x / 2 / np.pi) ** 2 + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(x) + 10


def rosenbrock(trial):
    x = point(trial, 4, -2, 2)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def ackley(trial):
    x = point(trial, 6, -15, 30)
    ripples = np.exp(np.cos(2 * np.pi * x).mean())
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - ripples


def plain(function, seed):
    """Optuna's defaults. A worker asks as soon as it is free, while the others still run."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, running = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)), deque()
    for _ in range(TRIALS):
        if len(running) == WORKERS:
            study.tell(*running.popleft())
        running.append((trial := study.ask(), function(trial)))
    return min(study.best_value, *(value for _, value in running))


def best_values(job):
    function, seed = job
    found = [plain(function, seed)]
    for wave in WAVES:
        values = {"objective": function, "trials": TRIALS, "seed": seed, "sampler.wave": wave}
        plan = make_plan(compose([], values), resume=False)
        found.append(min(fit.score.error for fits in waves(plan, InProcess()) for fit in fits))
    return found


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    header("Function", f"Optuna, {WORKERS} workers", *(f"Waves of {wave}" for wave in WAVES))
    for function in branin, rosenbrock, ackley:
        found = np.array(each_core(best_values, [(function, seed) for seed in range(seeds)]))
        errors = found.std(axis=0, ddof=1) / seeds**0.5
        cells = zip(found.mean(axis=0), errors, strict=True)
        row(function.__name__.title(), *(f"{mean:.3g} ± {error:.2g}" for mean, error in cells))
