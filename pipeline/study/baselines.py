"""The simpler models that a study's choice is compared with, on the same folds."""

import logging
import time
from typing import Any

from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.resources import free_memory
from pipeline.models.base import Recipe
from pipeline.models.constant import constant
from pipeline.models.linear import Linear
from pipeline.selection.lam_path import lam_of
from pipeline.settings.search import Stopping
from pipeline.study.plan import Plan
from pipeline.study.waves import train
from pipeline.training.penalties import L2
from pipeline.trial import Fit, Trial

RIDGE_LAMS = [float(f"{digits}e{power}") for power in range(-3, 5) for digits in (1, 10**0.5)][:-1]
DESCENT_LAMS = [0.01, 0.1, 1.0, 10.0, 100.0]
MOST_EXACT = 2e9  # multiplications in the factorisations, which cannot be interrupted
QUICK = 50_000  # cells, with which the baseline takes too little time to be worth skipping
log = logging.getLogger(__name__)


def baselines(
    plan: Plan, executor: Executor, deadline: float | None = None
) -> dict[str, list[Fit]]:
    """A constant, and ridge or logistic regression along λ if that fits in the time and memory."""
    found, features = {"constant": [constant(plan.split)]}, plan.split.sizes.features
    dataset, regression = plan.dataset, not plan.split.classes
    loo = regression and dataset.validation == "loo"
    work = len(plan.split.folds) * dataset.rows * features * min(dataset.rows, features)
    exact = loo or (regression and work < MOST_EXACT)
    deadline = deadline if dataset.rows * features > QUICK else None
    if deadline and time.time() > deadline:
        return found
    try:
        split, _ = dataset.split("standard", "float32", not loo, loo, free_memory())
    except InputError:
        log.warning("The linear baseline is left out, as it does not fit in memory.")
        return found
    solver: Any = "closed_form" if exact else "gradient"
    model = Linear(solver=solver, scaling="standard", schedule="cosine", batch_size=256)
    recipe = Recipe(model, L2(biases=False), Stopping(checkpoints=1), plan.settings.seed)
    # Adam moves every weight by about lr in each step, so many features need a lower one.
    descent = {"iterations": 300 if dataset.rows < 5000 else 1500, "lr": min(0.1, 10 / features)}
    lams = RIDGE_LAMS if exact else [lam * max(1, features / 100) for lam in DESCENT_LAMS]
    trials = [Trial(0, {"lam": lam, **descent}) for lam in lams]
    fits = train(executor, recipe, trials, split, deadline=deadline)
    return found | {"linear": sorted(fits, key=lam_of)}
