"""The simpler models that a study's choice is compared with, on the same folds."""

from pipeline.executors import Executor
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
LOGISTIC_LAMS = [0.01, 0.1, 1.0, 10.0, 100.0]


def baselines(plan: Plan, executor: Executor) -> dict[str, list[Fit]]:
    """A constant, and ridge or logistic regression on standardised features along λ."""
    dataset, regression = plan.dataset, plan.split.task == "regression"
    loo = regression and dataset.validation == "loo"
    split, _ = dataset.split("standard", "float32", folds=not loo, whole=loo)
    model = Linear(
        solver="closed_form" if regression else "gradient",
        scaling="standard",
        schedule="cosine",
        batch_size=256,
    )
    recipe = Recipe(model, L2(biases=False), Stopping(checkpoints=1), plan.settings.seed)
    descent = {"iterations": 300 if dataset.rows < 5000 else 1500, "lr": 0.1}
    trials = [
        Trial(0, {"lam": lam, **descent}) for lam in (RIDGE_LAMS if regression else LOGISTIC_LAMS)
    ]
    linear = sorted(train(executor, recipe, trials, split), key=lam_of)
    return {"constant": [constant(plan.split)], "linear": linear}
