"""From a study's trials to its λ path, its result, its delivered model and its report."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.result import Copies, Delivery, Estimate, Evidence, Result, Target
from pipeline.core.scoring import Scorer, predicted_rows
from pipeline.core.settings.space import is_swept
from pipeline.core.trial import Fit, HeldOut, Trial
from pipeline.data.dataset import Dataset
from pipeline.data.sample import fingerprint
from pipeline.executors import Executor
from pipeline.learners.constant import constant
from pipeline.model.links import threshold_of
from pipeline.model.model import Model
from pipeline.reports.advice import advise
from pipeline.reports.findings import Findings
from pipeline.selection.answer import result_of
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.by_metric import MetricEstimate, OutOfFold
from pipeline.selection.ensemble import Selected, contenders, ensemble_gain, ever_contenders, select
from pipeline.selection.lam_path import lam_of, path_runs, points, with_metrics
from pipeline.selection.rules import finished, winner
from pipeline.study.deliver import deliver, refit, untrained
from pipeline.study.plan import Plan
from pipeline.study.search import Kept, train
from pipeline.study.settings import Settings

GAIN_ROWS = 2000
RECALL_ROWS = 5
PATH_SECONDS = 2.0  # of one core, that more than the fewest points may take
FEWEST_POINTS, MOST_POINTS = 7, 25
log = logging.getLogger(__name__)

Recorded = Callable[[], Iterable[Fit]]  # streams the study's fits with their arrays, each time


class Conclusion(NamedTuple):
    result: Result
    model: Model | None = None  # None where the user's own function did the training
    tested: Model | None = None  # the same before any refit, which E_out is of


def conclude(
    plan: Plan,
    executor: Executor,
    recorded: Recorded,
    baselines: Callable[[], Mapping[str, Sequence[Fit]]] | None = None,
    deadline: float | None = None,
    kept: Kept | None = None,
) -> Conclusion:
    settings, data = plan.settings, plan.dataset
    fits = sorted(map(Fit.without_arrays, recorded()), key=lambda fit: fit.number)
    known = {"settings": plan.config, "fingerprint": data.fingerprint, "evidence": None}
    if not data.rows:
        return Conclusion(result_of(fits, [], target=None, **known))

    scorer, bootstrap = Scorer(plan.split), Bootstrap(plan.split.block_rows(), settings.seed)
    path = _train_path(plan, executor, fits, recorded(), bootstrap, deadline)
    labels = [*map(str, data.schema.classes)]
    positive = labels[plan.split.positive] if len(labels) == 2 else None
    target = Target(data.schema.target, labels, positive)
    result = result_of(fits, [*map(Fit.without_arrays, path)], target=target, **known)
    best, runs = result.best, path_runs(path)
    pool = _pool(result, runs, recorded)
    predicting = [fit for fit in pool if fit.predictions is not None]  # format 1 kept none
    if together := settings.deliver == "ensemble" and bool(predicting):
        pool = predicting
        selected = _ensemble(pool, chain(recorded(), runs), scorer, bootstrap)
    else:
        runs = [] if settings.rule == "min" else runs
        selected = _winner(pool, result, runs, recorded, bootstrap)
    chosen = [fit for fit, share in zip(pool, selected.shares, strict=True) if share]
    shares = selected.shares[selected.shares > 0].tolist()
    model = untrained(plan, chosen, shares)

    estimate = MetricEstimate(selected.held_out, selected.held_out, selected.error)
    if scorer.measure:  # rule=one_se may choose a trial that kept no predictions
        missing = [fit.score.trial for fit in pool if fit.predictions is None]
        again = list(train(executor, plan.learner, missing, plan.split))
        pool = [again[0] if fit.predictions is None else fit for fit in pool]
        estimate = OutOfFold(pool, scorer, bootstrap).estimate(
            selected.shares, selected.error, selected.held_out, tune=model is not None
        )
    if model:
        model = replace(model, factors=estimate.factors)
        model = deliver(plan, executor, model, chosen, kept or {})

    averaging = _averaging(data, scorer, model, estimate.E_val)
    numbers, own = [fit.number for fit in chosen], None if together else best.final
    if model and plan.tests_whole and not settings.model.delivers_whole:
        model, own = refit(plan, executor, model, chosen, data), None
    simpler = baselines() if baselines else {"constant": [constant(plan.split)]}
    evidence = Evidence(
        best_trial=best.number,
        members=dict(zip(numbers, shares, strict=True)) if together else {},
        raw=selected.error,
        corrected=Estimate.of(estimate.losses),
        ensemble_gain=averaging,
        baselines=bootstrap.compare(estimate.errors, simpler),
        lam_range=None,
        test_copies=_copies(data, scorer, model),
        tested=_tested(data, scorer, model, own),
        metric=estimate.metric(averaging) if scorer.measure else None,
        threshold=threshold_of(estimate.factors),
        delivery=None if plan.earlier else _delivery(plan, scorer, model, chosen),
    )
    delivered = model
    if model and plan.everything:
        delivered = refit(plan, executor, model, chosen, plan.everything)
    return Conclusion(replace(result, evidence=evidence), delivered, model)


def _delivery(plan: Plan, scorer: Scorer, model: Model | None, chosen: Sequence[Fit]) -> Delivery:
    data, classes, recalls = plan.dataset, plan.split.classes, []
    if classes and model and all(fit.predictions is not None for fit in chosen):
        given = model.decisions(model.combined(np.array([fit.predictions for fit in chosen])))
        y = scorer.val.y[predicted_rows(plan.split)]
        right = (given[y == c] == c for c in range(classes))
        recalls = [float(own.mean()) if len(own) >= RECALL_ROWS else None for own in right]
    return Delivery(
        whole=plan.tests_whole,
        saw_test=plan.everything is not None,
        test_digest="" if data.synthetic else fingerprint([data.test_y[data.scored_test]]),
        factors=model.factors if model else None,
        class_rows=tuple(np.bincount(data.y.astype(int)).tolist()) if classes else (),
        recalls=tuple(recalls),
    )


def wants_path(settings: Settings) -> bool:
    return settings.lam_path and "lam" in settings.space and is_swept(settings.space["lam"])


def _train_path(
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


def _pool(result: Result, runs: Sequence[Fit], recorded: Recorded) -> list[Fit]:
    """The fits to choose among, with their arrays: contenders, the path's runs and the best."""
    best = result.best.number
    numbers = {best, *(s.trial.number for s in contenders(fit.score for fit in result.trials))}
    found = [fit for fit in recorded() if fit.number in numbers]
    found = [*sorted(found, key=lambda fit: fit.number), *runs]
    return [fit for fit in found if fit.predictions is not None or fit.number == best]


def _ensemble(
    pool: Sequence[Fit], every: Iterable[Fit], scorer: Scorer, bootstrap: Bootstrap
) -> Selected:
    """Adds the bias of preselecting the pool: the bootstrap error among all trials minus that
    among the pool."""
    selected = select(pool, scorer, bootstrap)
    among_all = bootstrap.winners_errors(fit.block_losses for fit in every)
    among_pool = bootstrap.winners_errors(fit.block_losses for fit in pool)
    return replace(selected, held_out=selected.held_out + (among_all - among_pool))


def _winner(
    pool: list[Fit], result: Result, runs: list[Fit], recorded: Recorded, bootstrap: Bootstrap
) -> Selected:
    """The best fit alone, with the errors of choosing among the finished trials and `runs`."""
    numbers = {fit.number for fit in finished(result.trials)}
    searched = (fit for fit in recorded() if fit.number in numbers)
    return Selected(
        np.array([float(fit.number == result.best.number) for fit in pool]),
        min(fit.score.error for fit in (result.winners["min"], *runs)),
        bootstrap.winners_errors(fit.block_losses for fit in chain(searched, runs)),
    )


def _tested(data: Dataset, scorer: Scorer, model: Model | None, own: HeldOut | None) -> HeldOut:
    """The delivered model on the test rows. Where it is just one trial's, that trial's `own`
    figures stand, as the driver may round them otherwise."""
    if model is None:
        assert own is not None
        return own
    with np.errstate(all="ignore"):  # test rows may overflow
        outputs = model.outputs(data.test_x[data.scored_test])
        found = scorer.held_out(outputs, model.factors, by_class=True)
    if own and model.factors is None and math.isclose(own.E_out, found.E_out, rel_tol=1e-6):
        return replace(own, metrics=dict(sorted((found.metrics | own.metrics).items())))
    return found


def _averaging(data: Dataset, scorer: Scorer, model: Model | None, E_val: float) -> float:
    """The loss saved by averaging the folds' models. It is 0 for time-ordered folds, whose models
    differ by their data and not by chance."""
    if model is None or len(model.encoders) == 1 or data.units.ordered:
        return 0.0
    rows = slice(None, None, -(-data.rows // GAIN_ROWS))
    folds = np.concatenate([*model.in_pieces(data.x[rows])], axis=2)
    return ensemble_gain(scorer.loss, folds, data.y[rows], abs(E_val))


def _copies(data: Dataset, scorer: Scorer, model: Model | None) -> Copies | None:
    if model is None or data.test_is_new is None:
        return None
    losses = scorer.loss.losses(model.outputs(data.test_x), data.test_y)
    E_out = np.average(losses, weights=data.test_row_weight)
    return Copies(float(np.mean(~data.test_is_new)), float(E_out))


def report(plan: Plan, conclusion: Conclusion) -> tuple[str | None, dict[str, Any] | None]:
    """The page, and the advice as plain values. They need the data, so they are made now."""
    from pipeline.reports.page import render

    try:
        advice = advise(found := findings(plan, conclusion))
        return render(found, advice, plan.store), asdict(advice)
    except Exception:  # it runs users' own models, and a result is worth more than its picture
        log.exception("Study %s is recorded without a report, which failed:", plan.name)
        return None, None


def findings(plan: Plan, conclusion: Conclusion) -> Findings:
    named = plan.identity[:8] not in plan.name
    return Findings(*conclusion, plan.dataset, len(plan.split.folds), plan.typed, named)
