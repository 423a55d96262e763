"""From a study's trials to its answer and its delivered model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.executors import Executor
from pipeline.selection import lam_path
from pipeline.selection.answer import Answer, answer
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.evidence import Copies, Evidence, compare, ensemble_gain
from pipeline.selection.lam_path import lam_of
from pipeline.selection.rules import candidates, winner
from pipeline.settings.space import is_swept
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.study.refit import refit
from pipeline.study.waves import light, train
from pipeline.trial import Fit

PATH_SECONDS = 2.0  # of one core, beyond the fewest points
FEWEST_POINTS, MOST_POINTS = 4, 24
GAIN_ROWS = 2000


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    evidence: Evidence
    best: Fit
    model: Delivered
    tested: Delivered  # the same before any refit, which E_out is of
    fits: list[Fit]
    lam_path: list[Fit]


def conclude(
    plan: Plan,
    executor: Executor,
    recorded: Callable[[], Iterable[Fit]],
    baselines: Mapping[str, Sequence[Fit]],
    deadline: float | None = None,
) -> Conclusion:
    """`recorded` streams the study's fits with their arrays, and is called more than once."""
    settings = plan.settings
    fits = sorted(map(light, recorded()), key=lambda fit: fit.score.trial.number)
    trial = winner(fits, settings.rule).score.trial
    best = next(fit for fit in recorded() if fit.score.trial.number == trial.number)
    weights = best.weights
    if weights is None:  # only a trial with the lowest E_val so far keeps its own
        (again,) = train(executor, plan.recipe, [trial], plan.split, keep_below=float("inf"))
        weights = again.weights
    assert weights is not None
    model = Delivered(plan.recipe, trial.params, plan.dataset.schema, plan.encoders, weights)
    delivered = refit(plan, executor, best.score) if settings.refit else model

    if len(fits) < plan.trials:  # the timeout has left no time to train the λ path
        deadline = 0.0
    path = _lam_path(plan, executor, best, recorded(), deadline)
    pool = {score.trial.number for score in candidates(fit.score for fit in fits)}
    rivals = (fit for fit in recorded() if fit.score.trial.number in pool)
    bootstrap = Bootstrap(plan.split.block_rows(), settings.seed)
    corrected, comparisons = compare(rivals, baselines, bootstrap)
    evidence = Evidence(
        trial.number,
        winner(fits, "min").score.E_val,
        corrected,
        _ensemble_gain(plan, model, best.score.E_val),
        comparisons,
        lam_path.lam_range(path, bootstrap),
        _copies(plan.dataset, model),
    )
    result = answer(settings.about, fits, evidence, settings.rule)
    return Conclusion(
        result, evidence, light(best), delivered, model, fits, [light(fit) for fit in path]
    )


def _ensemble_gain(plan: Plan, model: Delivered, E_val: float) -> float:
    """Time-ordered members differ in what they have seen, not by chance, and get no credit."""
    data = plan.dataset
    if len(model.encoders) == 1 or data.units.ordered:
        return 0.0
    rows = slice(None, None, -(-data.rows // GAIN_ROWS))
    return ensemble_gain(model.objective, model.members(data.x[rows]), data.y[rows], E_val)


def _copies(data: Dataset, model: Delivered) -> Copies | None:
    if data.test_is_new is None:
        return None
    E_out = model.objective.losses(model.outputs(data.test_x), data.test_y).mean()
    return Copies(float(np.mean(~data.test_is_new)), float(E_out))


def _lam_path(
    plan: Plan, executor: Executor, best: Fit, fits: Iterable[Fit], deadline: float | None
) -> list[Fit]:
    """Fits along λ at the winner's other settings. The study's own trials serve where they can."""
    dimension, trial = plan.settings.space.get("lam"), best.score.trial
    if dimension is None or not is_swept(dimension) or not plan.settings.lam_path:
        return []
    path = {
        lam_of(fit): fit
        for fit in fits
        if fit.score.status == "complete"
        and fit.score.trial.params | {"lam": lam_of(best)} == trial.params
    }
    path[lam_of(best)] = best
    learner = plan.recipe.learner
    affordable = PATH_SECONDS / learner.cost(trial.params, plan.split)
    count = int(np.clip(affordable, FEWEST_POINTS, MOST_POINTS if learner.exact else 10))
    # They share the winner's number, and so its random numbers: only λ differs.
    trials = [
        replace(trial, params=trial.params | {"lam": lam}, thresholds=())
        for lam in lam_path.points(dimension, lam_of(best), count)
        if lam not in path
    ]
    for fit in train(executor, plan.recipe, trials, plan.split, deadline=deadline):
        if fit.score.status == "timed_out":
            break
        if fit.score.status == "complete":
            path[lam_of(fit)] = fit
    return [path[lam] for lam in sorted(path)]
