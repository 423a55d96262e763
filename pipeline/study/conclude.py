"""From a study's trials to its answer and its delivered model."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.result import Copies, Estimate, Evidence, Result, Target
from pipeline.core.scoring import Scorer
from pipeline.core.trial import Fit, HeldOut
from pipeline.data.dataset import Dataset
from pipeline.executors import Executor
from pipeline.model.model import Model
from pipeline.reports.advice import advise
from pipeline.reports.findings import Findings
from pipeline.selection import ensemble, lam_path
from pipeline.selection.answer import result_of
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.by_metric import MetricEstimate, OutOfFold
from pipeline.selection.ensemble import Selected
from pipeline.selection.evidence import compare, ensemble_gain
from pipeline.selection.rules import candidates, winner
from pipeline.study.deliver import deliver, refit, untrained
from pipeline.study.path import train_path
from pipeline.study.plan import Plan
from pipeline.study.search import Kept, train

GAIN_ROWS = 2000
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
    baselines: Callable[[], Mapping[str, Sequence[Fit]]],
    deadline: float | None = None,
    kept: Kept | None = None,
) -> Conclusion:
    settings, data = plan.settings, plan.dataset
    fits = sorted(map(Fit.without_arrays, recorded()), key=lambda fit: fit.score.trial.number)
    known = {"settings": plan.config, "fingerprint": data.fingerprint}
    if not data.rows:
        return Conclusion(result_of(fits, [], target=None, evidence=None, **known))

    scorer, bootstrap = Scorer(plan.split), Bootstrap(plan.split.block_rows(), settings.seed)
    path = train_path(plan, executor, fits, recorded(), bootstrap, deadline)
    best, runs = lam_path.choose(fits, path, settings.rule), lam_path.path_runs(path)
    pool = _pool(fits, best, runs, recorded)
    predicting = [fit for fit in pool if fit.predictions is not None]  # format 1 kept none
    if together := settings.deliver == "ensemble" and bool(predicting):
        pool = predicting
        selected = _ensemble(pool, runs, recorded, scorer, bootstrap)
    else:
        runs = [] if settings.rule == "min" else runs
        selected = _winner(pool, best, fits, runs, recorded, bootstrap)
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
        model = replace(model, threshold=estimate.threshold)
        model = deliver(plan, executor, model, chosen, kept or {})

    averaging = _averaging(data, scorer, model, estimate.E_val)
    numbers = [fit.score.trial.number for fit in chosen]
    evidence = Evidence(
        best.score.trial.number,
        dict(zip(numbers, shares, strict=True)) if together else {},
        selected.error,
        Estimate.of(estimate.losses),
        averaging,
        compare(estimate.errors, baselines(), bootstrap),
        None,
        _copies(data, scorer, model),
        _tested(data, scorer, model, None if together else best.final),
        estimate.metric(averaging) if scorer.measure else None,
        estimate.threshold,
    )
    target = Target(data.schema.target, [*map(str, data.schema.classes)])
    path = [fit.without_arrays() for fit in path]
    result = result_of(fits, path, target=target, evidence=evidence, **known)
    delivered = refit(plan, executor, model, chosen) if model and settings.refit else model
    return Conclusion(result, delivered, model)


def _pool(fits: Sequence[Fit], best: Fit, runs: Sequence[Fit], recorded: Recorded) -> list[Fit]:
    """The fits to choose among, with their arrays: contenders, the path's runs and `best`."""
    wanted = [*ensemble.contenders(fit.score for fit in fits), best.score]
    numbers = {score.trial.number for score in wanted}
    found = [fit for fit in recorded() if fit.score.trial.number in numbers]
    found = [*sorted(found, key=lambda fit: fit.score.trial.number), *runs]
    chosen = best.score.trial.number
    return [fit for fit in found if fit.predictions is not None or fit.score.trial.number == chosen]


def _ensemble(
    pool: Sequence[Fit],
    runs: Sequence[Fit],
    recorded: Recorded,
    scorer: Scorer,
    bootstrap: Bootstrap,
) -> Selected:
    """Adds the bias of preselecting the pool: the bootstrap error among all trials minus that
    among the pool."""
    selected = ensemble.select(pool, scorer, bootstrap)
    among_all, among_pool = (
        bootstrap.winners_errors(fit.block_losses for fit in these)
        for these in (chain(recorded(), runs), pool)
    )
    return replace(selected, held_out=selected.held_out + (among_all - among_pool))


def _winner(
    pool: Sequence[Fit],
    best: Fit,
    fits: Sequence[Fit],
    runs: Sequence[Fit],
    recorded: Recorded,
    bootstrap: Bootstrap,
) -> Selected:
    finished = {score.trial.number for score in candidates(fit.score for fit in fits)}
    searched = (fit for fit in recorded() if fit.score.trial.number in finished)
    return Selected(
        np.array([float(fit.score.trial.number == best.score.trial.number) for fit in pool]),
        min(fit.score.error for fit in (winner(fits, "min"), *runs)),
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
        found = scorer.held_out(outputs, model.threshold, by_class=True)
    if own and model.threshold is None and math.isclose(own.E_out, found.E_out, rel_tol=1e-6):
        return replace(own, metrics=dict(sorted((found.metrics | own.metrics).items())))
    return found


def _averaging(data: Dataset, scorer: Scorer, model: Model | None, E_val: float) -> float:
    """The loss saved by averaging the folds' models. It is 0 for time-ordered folds, whose models
    differ by their data and not by chance."""
    if model is None or len(model.encoders) == 1 or data.units.ordered:
        return 0.0
    rows = slice(None, None, -(-data.rows // GAIN_ROWS))
    folds = model.fold_outputs(model.encode(data.x[rows]))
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
    named = not plan.name.endswith(plan.identity[:8])
    return Findings(*conclusion, plan.dataset, len(plan.split.folds), plan.typed, named)
