"""From a study's trials to its answer and its delivered model."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.executors import Executor
from pipeline.objectives.scoring import Scorer
from pipeline.selection import ensemble, lam_path
from pipeline.selection.answer import Answer, Target, answer
from pipeline.selection.bootstrap import Bootstrap, Estimate
from pipeline.selection.by_metric import OutOfFold, Weighed
from pipeline.selection.ensemble import Selected
from pipeline.selection.evidence import Copies, Evidence, compare, ensemble_gain
from pipeline.selection.rules import candidates, winner
from pipeline.study.deliver import deliver
from pipeline.study.delivered import Delivered
from pipeline.study.path import train_path
from pipeline.study.plan import Plan
from pipeline.study.refit import refit
from pipeline.study.waves import Kept, light, train
from pipeline.trial import Fit, HeldOut

GAIN_ROWS = 2000

Recorded = Callable[[], Iterable[Fit]]  # streams the study's fits with their arrays, each time


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    evidence: Evidence | None  # None without data
    best: Fit
    model: Delivered | None  # None where the user's own function did the training
    tested: Delivered | None  # the same before any refit, which E_out is of
    fits: list[Fit]
    lam_path: list[Fit]


def conclude(
    plan: Plan,
    executor: Executor,
    recorded: Recorded,
    baselines: Callable[[], Mapping[str, Sequence[Fit]]],
    deadline: float | None = None,
    kept: Kept | None = None,
) -> Conclusion:
    settings, schema = plan.settings, plan.dataset.schema
    fits = sorted(map(light, recorded()), key=lambda fit: fit.score.trial.number)
    if not plan.dataset.rows:
        result = answer(settings.about(None), fits, [], None, settings.rule)
        return Conclusion(result, None, winner(fits, settings.rule), None, None, fits, [])

    scorer, bootstrap = Scorer(plan.split), Bootstrap(plan.split.block_rows(), settings.seed)
    path = train_path(plan, executor, fits, recorded(), bootstrap, deadline)
    best = lam_path.choose(fits, path, settings.rule)
    pool = _pool(fits, best, lam_path.rivals(path), recorded)
    predicting = [fit for fit in pool if fit.predictions is not None]  # format 1 kept none
    if together := settings.deliver == "ensemble" and bool(predicting):
        pool = predicting
        selected = _ensemble(pool, lam_path.rivals(path), recorded, scorer, bootstrap)
    else:
        rivals = [] if settings.rule == "min" else lam_path.rivals(path)
        selected = _winner(pool, best, fits, rivals, recorded, bootstrap)
    chosen = [(fit, w) for fit, w in zip(pool, selected.weights.tolist(), strict=True) if w]

    weighed = Weighed(selected.held_out, selected.held_out, selected.error)
    if scorer.measure:  # rule=one_se may choose a trial that kept no predictions
        missing = [fit.score.trial for fit in pool if fit.predictions is None]
        again = list(train(executor, plan.recipe, missing, plan.split))
        predicted = OutOfFold(
            [again[0] if f.predictions is None else f for f in pool], scorer, bootstrap
        )
        weighed = predicted.weigh(
            selected.weights, selected.error, selected.held_out, settings.delivers
        )
    threshold = weighed.threshold

    model = deliver(plan, executor, chosen, kept or {}, threshold) if settings.delivers else None
    tested = _tested(plan.dataset, scorer, model, None if together else best.final, threshold)
    averaging = _averaging(plan, model, weighed.E_val)
    evidence = Evidence(
        best.score.trial.number,
        {fit.score.trial.number: weight for fit, weight in chosen if together},
        selected.error,
        Estimate.of(weighed.losses),
        averaging,
        compare(weighed.errors, baselines(), bootstrap),
        None,
        _copies(plan.dataset, model),
        tested,
        weighed.metric(averaging) if scorer.measure else None,
        threshold,
    )
    about = settings.about(Target(schema.target, [*map(str, schema.classes)]))
    path, scores = [light(fit) for fit in path], [(fit.score, weight) for fit, weight in chosen]
    result = answer(about, fits, path, evidence, settings.rule)
    delivered = refit(plan, executor, scores, model) if model and settings.refit else model
    return Conclusion(result, evidence, light(best), delivered, model, fits, path)


def _pool(fits: Sequence[Fit], best: Fit, rivals: Sequence[Fit], recorded: Recorded) -> list[Fit]:
    """With their arrays: the contenders that kept their predictions, the path's runs and `best`."""
    wanted = [*ensemble.contenders(fit.score for fit in fits), best.score]
    numbers = {score.trial.number for score in wanted}
    found = [fit for fit in recorded() if fit.score.trial.number in numbers]
    found = [*sorted(found, key=lambda fit: fit.score.trial.number), *rivals]
    chosen = best.score.trial.number
    return [fit for fit in found if fit.predictions is not None or fit.score.trial.number == chosen]


def _ensemble(
    pool: Sequence[Fit],
    rivals: Sequence[Fit],
    recorded: Recorded,
    scorer: Scorer,
    bootstrap: Bootstrap,
) -> Selected:
    """The pool was itself chosen on all rows. What that is worth shows in how much worse a
    resample's single winner does when it must come from all the trials."""
    selected = ensemble.select(pool, scorer, bootstrap)
    among_all, among_pool = (
        bootstrap.winners_errors(fit.block_losses for fit in these)
        for these in (chain(recorded(), rivals), pool)
    )
    return replace(selected, held_out=selected.held_out + (among_all - among_pool))


def _winner(
    pool: Sequence[Fit],
    best: Fit,
    fits: Sequence[Fit],
    rivals: Sequence[Fit],
    recorded: Recorded,
    bootstrap: Bootstrap,
) -> Selected:
    finished = {score.trial.number for score in candidates(fit.score for fit in fits)}
    searched = (fit for fit in recorded() if fit.score.trial.number in finished)
    return Selected(
        np.array([float(fit.score.trial.number == best.score.trial.number) for fit in pool]),
        min(fit.score.error for fit in (winner(fits, "min"), *rivals)),
        bootstrap.winners_errors(fit.block_losses for fit in chain(searched, rivals)),
    )


def _tested(
    data: Dataset,
    scorer: Scorer,
    model: Delivered | None,
    own: HeldOut | None,
    threshold: float | None,
) -> HeldOut:
    """The delivered model on the test rows. Where it is just one trial's, that trial's `own`
    figures stand, as the driver may round them otherwise."""
    if model is None:
        assert own is not None
        return own
    with np.errstate(all="ignore"):  # test rows may overflow
        outputs = model.outputs(data.test_x[data.scored_test])
        found = scorer.held_out(outputs, threshold, by_class=True)
    if own and threshold is None and math.isclose(own.E_out, found.E_out, rel_tol=1e-6):
        return replace(own, metrics=dict(sorted((found.metrics | own.metrics).items())))
    return found


def _averaging(plan: Plan, model: Delivered | None, E_val: float) -> float:
    """What averaging the folds' members gains. Time-ordered ones differ in what they have seen,
    not by chance, and get no credit."""
    data = plan.dataset
    if model is None or len(model.encoders) == 1 or data.units.ordered:
        return 0.0
    rows = slice(None, None, -(-data.rows // GAIN_ROWS))
    return ensemble_gain(model.objective, model.members(data.x[rows]), data.y[rows], abs(E_val))


def _copies(data: Dataset, model: Delivered | None) -> Copies | None:
    if model is None or data.test_is_new is None:
        return None
    losses = model.objective.losses(model.outputs(data.test_x), data.test_y)
    E_out = np.average(losses, weights=data.test_row_weight)
    return Copies(float(np.mean(~data.test_is_new)), float(E_out))
