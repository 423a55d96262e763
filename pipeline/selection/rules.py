"""The rules that choose a trial."""

from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.core.result import Rule
from pipeline.core.settings.space import Params
from pipeline.core.trial import Fit, Score
from pipeline.errors import OccamError


def candidates(scores: Iterable[Score]) -> list[Score]:
    """Finished trials or, if there is none, those that the timeout cut short."""
    usable = [score for score in scores if np.isfinite(score.error)]
    return [score for score in usable if score.status == "complete"] or usable


def finished(fits: Sequence[Fit]) -> list[Fit]:
    """The fits whose scores are `candidates`."""
    numbers = {score.trial.number for score in candidates(fit.score for fit in fits)}
    return [fit for fit in fits if fit.number in numbers]


def choose(scores: Iterable[Score], rule: Rule) -> Score:
    """The lowest E_val, or the most regularised trial within one standard error of it."""
    pool = candidates(scores)
    best = min(pool, key=lambda score: (score.error, score.values, score.trial.number))
    if rule != "one_se":
        return best
    close = [score for score in pool if score.error <= best.error + best.error_se]
    return min(close, key=lambda s: (*_complexity(s.trial.params), s.error, s.trial.number))


def _complexity(params: Params) -> tuple[float, ...]:
    values = (params.get(key, 0) for key in ("lam", "C", "order", "depth", "width"))
    lam, *sizes = (0.0 if isinstance(value, str) else float(value) for value in values)
    return -lam, *sizes


def winner(fits: Sequence[Fit], rule: Rule) -> Fit:
    if not any(fit.metrics for fit in fits):
        for score in (fit.score for fit in fits if fit.score.cause):
            raise OccamError(f"Every trial failed. In trial {score.trial.number}, {score.cause}")
        if not fits:
            raise OccamError("No trial finished within the timeout. Raise it, or leave it out.")
        if all(fit.score.status == "pruned" for fit in fits):
            raise OccamError(f"All {len(fits)} trials pruned themselves before they had an E_val.")
        raise OccamError(
            f"All {len(fits)} trials diverged: their errors overflowed. Lower space.lr or, with "
            "model.optimizer=sgd, space.lam; or scale the inputs with model.scaling=robust."
        )
    chosen = choose((fit.score for fit in fits), rule)
    return next(fit for fit in fits if fit.score is chosen)
