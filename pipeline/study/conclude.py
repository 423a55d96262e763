"""From a study's trials to its answer and its delivered model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.executors import Executor
from pipeline.objectives.scoring import Scorer
from pipeline.selection import ensemble, lam_path
from pipeline.selection.answer import Answer, Target, answer
from pipeline.selection.bootstrap import Bootstrap, Estimate
from pipeline.selection.evidence import Copies, Ensemble, Evidence, compare, ensemble_gain
from pipeline.selection.rules import candidates, winner
from pipeline.study.deliver import deliver
from pipeline.study.delivered import Delivered
from pipeline.study.path import train_path
from pipeline.study.plan import Plan
from pipeline.study.refit import refit
from pipeline.study.waves import Kept, light
from pipeline.trial import Fit

GAIN_ROWS = 2000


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
    recorded: Callable[[], Iterable[Fit]],
    baselines: Callable[[], Mapping[str, Sequence[Fit]]],
    deadline: float | None = None,
    kept: Kept | None = None,
) -> Conclusion:
    """`recorded` streams the study's fits with their arrays, and is called more than once."""
    settings, bootstrap = plan.settings, Bootstrap(plan.split.block_rows(), plan.settings.seed)
    fits = sorted(map(light, recorded()), key=lambda fit: fit.score.trial.number)
    lowest = winner(fits, "min")
    path = train_path(plan, executor, fits, recorded(), bootstrap, deadline)
    best = lam_path.choose(fits, path, settings.rule)
    rivals = [fit for fit in path if lam_path.LOWEST in fit.metrics]
    numbers = {score.trial.number for score in ensemble.contenders(fit.score for fit in fits)}
    numbers.add(best.score.trial.number)
    whole = {fit.score.trial.number: fit for fit in recorded() if fit.score.trial.number in numbers}
    whole = dict(sorted(whole.items())) | {fit.score.trial.number: fit for fit in rivals}
    pool = [fit for fit in whole.values() if fit.predictions is not None]  # format 1 kept none

    if together := settings.deliver == "ensemble" and bool(pool):
        selected = ensemble.select(pool, plan.split, bootstrap)
        # The pool was itself chosen on all rows. What that is worth shows in how much worse a
        # resample's single winner does when it must come from all the trials.
        among_all, among_pool = (
            bootstrap.winners_errors(fit.block_losses for fit in these)
            for these in (chain(recorded(), rivals), pool)
        )
        raw, held_out = selected.E_val, selected.held_out + (among_all - among_pool)
        chosen = [(fit, w) for fit, w in zip(pool, selected.weights.tolist(), strict=True) if w]
    else:
        finished = {score.trial.number for score in candidates(fit.score for fit in fits)}
        searched = (fit for fit in recorded() if fit.score.trial.number in finished)
        rivals = [] if settings.rule == "min" else rivals
        held_out = bootstrap.winners_errors(fit.block_losses for fit in chain(searched, rivals))
        raw = min(fit.score.E_val for fit in (lowest, *rivals))
        chosen = [(whole[best.score.trial.number], 1.0)]
    model = deliver(plan, executor, chosen, kept or {})
    test = plan.dataset.test_x[plan.dataset.scored_test]
    members = {fit.score.trial.number: weight for fit, weight in chosen}
    evidence = Evidence(
        best.score.trial.number,
        Ensemble(members, Scorer(plan.split).held_out(model.outputs(test))) if together else None,
        raw,
        Estimate.of(held_out),
        _ensemble_gain(plan, model, raw),
        compare(held_out, baselines(), bootstrap),
        None,
        _copies(plan.dataset, model),
    )
    target = Target(plan.dataset.schema.target, [*map(str, plan.dataset.schema.classes)])
    path, scores = [light(fit) for fit in path], [(fit.score, weight) for fit, weight in chosen]
    result = answer(settings.about(target), fits, path, evidence, settings.rule)
    delivered = refit(plan, executor, scores) if settings.refit else model
    return Conclusion(result, evidence, light(best), delivered, model, fits, path)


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
