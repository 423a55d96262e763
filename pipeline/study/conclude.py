"""From a study's trials to its λ path, its result, its delivered model and its report."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.result import Copies, Delivery, Estimate, Evidence, Result, Target
from pipeline.core.scoring import Scorer, predicted_rows
from pipeline.core.trial import Fit, HeldOut
from pipeline.data.dataset import Dataset
from pipeline.data.sample import fingerprint
from pipeline.executors import Executor
from pipeline.model.links import threshold_of
from pipeline.model.model import Model
from pipeline.reports.advice import advise
from pipeline.reports.findings import Findings
from pipeline.selection.answer import result_of
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.by_metric import MetricEstimate, OutOfFold
from pipeline.selection.ensemble import Selected, ensemble_gain
from pipeline.selection.lam_path import path_runs
from pipeline.study.baselines import Baselines, only_constant
from pipeline.study.choose import Recorded, choose
from pipeline.study.deliver import deliver, out_of_fold, refit, temperature, with_more_copies
from pipeline.study.members import Chosen, assembled
from pipeline.study.path import train_path
from pipeline.study.plan import Plan
from pipeline.study.search import Kept

GAIN_ROWS = 2000
RECALL_ROWS = 5
log = logging.getLogger(__name__)


class Conclusion(NamedTuple):
    result: Result
    model: Model | None = None  # None where the user's own function did the training
    tested: Model | None = None  # the same before any refit, which E_out is of


def conclude(
    plan: Plan,
    executor: Executor,
    recorded: Recorded,
    baselines: Callable[[], Baselines] | None = None,
    deadline: float | None = None,
    kept: Kept | None = None,
) -> Conclusion:
    settings, data = plan.settings, plan.dataset
    fits = sorted(map(Fit.without_arrays, recorded()), key=lambda fit: fit.number)
    known = {"settings": plan.config, "fingerprint": data.fingerprint, "evidence": None}
    if not data.rows:
        return Conclusion(result_of(fits, [], target=None, **known))

    scorer, bootstrap = Scorer(plan.split), Bootstrap(plan.split.block_rows(), settings.seed)
    path = train_path(plan, executor, fits, recorded(), bootstrap, deadline)
    labels = [*map(str, data.schema.classes)]
    positive = labels[plan.split.positive] if len(labels) == 2 else None
    target = Target(data.schema.target, labels, positive)
    result = result_of(fits, [*map(Fit.without_arrays, path)], target=target, **known)
    simpler = baselines() if baselines else only_constant(plan)
    pool, selected, together = choose(
        plan, executor, result, path_runs(path), recorded, simpler, bootstrap
    )
    raw, best = selected.error, result.best
    model = assembled(plan, data, first := [own for own in pool if own.share])
    pool = with_more_copies(plan, executor, pool, deadline)
    chosen = [own for own in pool if own.share]
    copied = [b.fit.number for a, b in zip(first, chosen, strict=True) if a.fit is not b.fit]
    gain, tempered = 0.0, 1.0
    if model and copied:
        gain = _error(scorer, model, first) - _error(scorer, model, chosen)
    if model and plan.mixes and scorer.loss.kind == "log" and not scorer.measure:
        tempered, saved = temperature(scorer, out_of_fold(model, chosen))
        gain += saved
    selected = Selected(selected.shares, selected.error - gain, selected.held_out - gain)

    estimate = MetricEstimate(selected.held_out, selected.held_out, selected.error)
    if scorer.measure:
        estimate = OutOfFold([own.fit for own in pool], scorer, bootstrap).estimate(
            selected.shares, selected.error, selected.held_out, tune=model is not None
        )
    if model:
        model = deliver(plan, executor, chosen, kept or {})
        model = replace(model, factors=estimate.factors, temperature=tempered)
    averaging = _averaging(data, scorer, model, estimate.E_val)
    own = None if together else chosen[0].fit.final
    if model and plan.tests_whole and not settings.model.delivers_whole:
        model, own = refit(plan, executor, model, chosen, data), None
    others = {name: baseline.fits for name, baseline in simpler.items()}
    delivery = replace(
        _delivery(plan, scorer, model, chosen),
        baselines={name: [fit.params for fit in fits] for name, fits in others.items() if fits},
        copies=tuple(copied),
    )
    evidence = Evidence(
        best_trial=best.number,
        members={
            f.number: share for source, f, share in chosen if together and not source.baseline
        },
        raw=selected.error if together else raw,
        corrected=Estimate.of(estimate.losses),
        ensemble_gain=averaging,
        baselines=bootstrap.compare(estimate.errors, others, settings.metric.label),
        lam_range=None,
        test_copies=_copies(data, scorer, model),
        tested=_tested(data, scorer, model, own),
        metric=estimate.metric(averaging) if scorer.measure else None,
        threshold=threshold_of(estimate.factors),
        delivery=None if plan.earlier else delivery,
    )
    delivered = model
    if model and plan.everything:
        delivered = refit(plan, executor, model, chosen, plan.everything)
    return Conclusion(replace(result, evidence=evidence), delivered, model)


def _error(scorer: Scorer, model: Model, chosen: Sequence[Chosen]) -> float:
    return scorer.error(out_of_fold(model, chosen), scorer.val.take(predicted_rows(scorer.split)))


def _delivery(
    plan: Plan, scorer: Scorer, model: Model | None, chosen: Sequence[Chosen]
) -> Delivery:
    shares: dict[str, float] = {}
    for name, share in ((s.baseline, share) for s, _, share in chosen if s.baseline):
        shares[name] = round(shares.get(name, 0) + share, 12)
    data, classes, recalls = plan.dataset, plan.split.classes, []
    if classes and model and all(fit.predictions is not None for _, fit, _ in chosen):
        given = model.decisions(out_of_fold(model, chosen))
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
        shares=shares,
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
