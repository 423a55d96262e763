"""From a study's trials to its answer and its delivered model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pipeline.core.selection import candidates
from pipeline.executors import Executor
from pipeline.study import evidence
from pipeline.study.answer import Answer, answer, headline, winner
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.study.waves import light, train
from pipeline.trial import Fit


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    metrics: dict[str, float]  # of the selection run
    model: Delivered
    fits: list[Fit]
    lam_path: list[Fit]


def conclude(
    plan: Plan,
    executor: Executor,
    recorded: Callable[[], Iterable[Fit]],
    linear: Sequence[Fit],
    deadline: float | None = None,
) -> Conclusion:
    """`recorded` streams the study's fits with their arrays, and is called more than once."""
    settings = replace(plan.settings, name=plan.name)
    fits = sorted(map(light, recorded()), key=lambda fit: fit.score.trial.number)
    trial = winner(fits, settings.rule).score.trial
    best = next(fit for fit in recorded() if fit.score.trial.number == trial.number)
    weights = best.weights
    if weights is None:  # only a trial with the lowest E_val so far keeps its own
        (again,) = train(executor, plan.recipe, [trial], plan.split, keep_below=float("inf"))
        weights = again.weights
    assert weights is not None
    model = Delivered(plan.recipe, trial.params, plan.dataset.schema, plan.encoders, weights)

    pool = {score.trial.number for score in candidates(fit.score for fit in fits)}
    rivals = (fit for fit in recorded() if fit.score.trial.number in pool)
    if len(fits) < plan.trials:  # the timeout has left no time to train the λ path
        deadline = 0.0
    path = evidence.lam_path(plan, executor, best, recorded(), deadline)
    metrics = headline(best) | evidence.comparisons(plan, rivals, linear)
    metrics["corrected/raw"] = winner(fits, "min").score.E_val
    metrics["corrected/ensemble_gain"] = evidence.ensemble_gain(plan, model, best.score.E_val)
    metrics |= evidence.lam_range(plan, path)
    result = answer(settings, fits, metrics, settings.rule)
    metrics["final/E_val_corrected"] = result["final"]["E_val_corrected"]
    return Conclusion(result, metrics, model, fits, [light(fit) for fit in path])
