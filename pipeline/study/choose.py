"""Which fits are delivered, and what that choice costs on rows that had no say in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from pipeline.core.result import Result
from pipeline.core.scoring import Scorer
from pipeline.core.trial import Fit
from pipeline.executors import Executor
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.ensemble import Selected, contenders, select
from pipeline.selection.rules import finished, winner
from pipeline.study.baselines import Baselines
from pipeline.study.members import Chosen, Source
from pipeline.study.plan import Plan
from pipeline.study.search import train

Recorded = Callable[[], Iterable[Fit]]  # streams the study's fits with their arrays, each time


def choose(
    plan: Plan,
    executor: Executor,
    result: Result,
    runs: list[Fit],
    recorded: Recorded,
    simpler: Baselines,
    bootstrap: Bootstrap,
) -> tuple[list[Chosen], Selected, bool]:
    """The fits that were chosen among, with their shares; and whether that made an ensemble."""
    own, fits = Source.of(plan), _pool(result, runs, recorded)
    pool = [Chosen(own, fit) for fit in fits if fit.predictions is not None]  # format 1 kept none
    if together := plan.settings.deliver != "winner" and bool(pool):
        others = _of_baselines(simpler) if plan.mixes else []
        pool += others
        every = chain(recorded(), runs, (other.fit for other in others))
        selected = _ensemble([fit for _, fit, _ in pool], every, Scorer(plan.split), bootstrap)
    else:
        runs = [] if plan.settings.rule == "min" else runs
        selected = _winner(fits, result, runs, recorded, bootstrap)
        pool = [Chosen(own, _with_predictions(plan, executor, fit)) for fit in fits]
    shares = zip(pool, selected.shares.tolist(), strict=True)
    return [each._replace(share=share) for each, share in shares], selected, together


def _of_baselines(simpler: Baselines) -> list[Chosen]:
    """All the trees, and the best linear model, whose λ each resample chooses anew."""
    found = []
    for name in "boosting", "linear":
        fits, source = simpler.get(name, ([], None))
        if name == "linear" and fits:
            losses = np.concatenate([fit.block_losses for fit in fits])
            fits = [replace(winner(fits, "min"), block_losses=losses)]
        found += [Chosen(source, fit) for fit in fits if source]
    return found


def _with_predictions(plan: Plan, executor: Executor, fit: Fit) -> Fit:
    """rule=one_se may choose a trial that kept none. A metric needs them, and so do more copies."""
    more = plan.settings.model.to_deliver(fit.params, 1) != fit.params
    if fit.predictions is not None or not (more or plan.settings.metric.kind != "loss"):
        return fit
    (again,) = train(executor, plan.learner, [fit.score.trial], plan.split)
    return again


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
