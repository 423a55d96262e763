"""Training the λ path."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from pipeline.core.settings.space import is_swept
from pipeline.core.trial import Fit, Trial
from pipeline.executors import Executor
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.ensemble import ever_contenders
from pipeline.selection.lam_path import lam_of, points, with_metrics
from pipeline.selection.rules import winner
from pipeline.study.plan import Plan
from pipeline.study.search import train
from pipeline.study.settings import Settings

PATH_SECONDS = 2.0  # of one core, that more than the fewest points may take
FEWEST_POINTS, MOST_POINTS = 7, 25


def wants_path(settings: Settings) -> bool:
    return settings.lam_path and "lam" in settings.space and is_swept(settings.space["lam"])


def train_path(
    plan: Plan,
    executor: Executor,
    fits: Sequence[Fit],
    recorded: Iterable[Fit],
    bootstrap: Bootstrap,
    deadline: float | None,
) -> list[Fit]:
    """Its runs in the order of λ from 0, numbered on from the trials. A timeout leaves none."""
    settings, learner, best = plan.settings, plan.learner, winner(fits, "min").score.trial
    if not wants_path(settings) or len(fits) < plan.trials:
        return []
    dimension = settings.space["lam"]
    affordable = int(PATH_SECONDS / learner.cost(best.params, plan.split).seconds)
    lams = points(dimension, min(max(affordable, FEWEST_POINTS), MOST_POINTS))
    # A grid without early stopping has trained its path already, each run from its own start.
    trained = settings.stopping.kind == "none" and settings.sampler.kind == "grid"
    lams = lams if trained else sorted({0.0, *lams})
    trials = {
        lam: Trial(number, best.params | {"lam": lam}, early=False, like=best.number)
        for number, lam in enumerate(lams, fits[-1].number + 1)
    }
    path, predicting = [], ever_contenders((fit.score for fit in fits), settings.sampler.wave)
    for fit in recorded if trained else ():
        run, score = trials.get(lam_of(fit)), fit.score
        if run and run.params == score.trial.params and score.status == "complete":
            run = replace(trials.pop(lam_of(fit)), like=score.trial.number)
            kept = fit.predictions if score.trial.number in predicting else None
            path.append(replace(fit, score=replace(score, trial=run), predictions=kept))
    rest = train(executor, learner, [*trials.values()], plan.split, math.inf, deadline, False)
    with closing(rest):
        for fit in rest:
            if fit.score.status == "timed_out":
                return []
            path.append(fit)
    return with_metrics(sorted(path, key=lam_of), dimension, bootstrap, not plan.earlier)
