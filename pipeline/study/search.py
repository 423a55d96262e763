"""The search: ask for a wave, train it in stacks, record it, tell."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from pipeline.core.provenance import environment
from pipeline.core.settings.code import Custom
from pipeline.core.split import Split
from pipeline.core.trial import Fit, Score, Trial
from pipeline.executors import Executor
from pipeline.learners.learner import Learner, Limits, Stack, group
from pipeline.learners.training.stopping import as_ranked, own_thresholds, pruning_thresholds
from pipeline.model import Weights
from pipeline.selection.ensemble import CONTENDERS, contenders
from pipeline.selection.rules import candidates, choose
from pipeline.study.plan import Plan

SLOW_SAMPLING = 0.2  # of the time spent waiting for workers
PARTS = 4
KEPT_BYTES = 2**28
Kept = dict[int, Weights]  # the contenders' weights, in memory alone, to spare training them again


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    best: Score | None


Listener = Callable[[Progress], None]


class Clock:
    """Where a sweep's time goes."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def on(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[activity] += time.perf_counter() - start


def train(
    executor: Executor,
    learner: Learner,
    trials: Sequence[Trial],
    split: Split,
    keep_below: float = 0.0,
    deadline: float | None = None,
    needs_result: bool = False,
) -> Generator[Fit, None, None]:
    """Starts the trials, and yields their fits in the order that they finish."""
    learner.prepare()
    made_in = environment(learner.portable and not isinstance(split.loss, Custom), learner.device)
    limits = Limits(deadline, needs_result)
    stacks = [Stack(learner, part, keep_below, limits) for part in group(learner, trials, split)]
    if deadline is not None:  # the quickest first, so that as many as can be are finished
        stacks.reverse()
    results = executor.run(stacks, split)

    def stamped() -> Generator[Fit, None, None]:
        with closing(results):
            for fits in results:
                yield from (replace(fit, environment=made_in) for fit in fits)

    return stamped()


def waves(
    plan: Plan,
    executor: Executor,
    known: Sequence[Score] = (),
    deadline: float | None = None,
    listen: Listener = lambda progress: None,
    clock: Clock | None = None,
    kept: Kept | None = None,
) -> Iterator[list[Fit]]:
    """Each wave's new fits, in order. Trials in `known` are not trained again."""
    from pipeline.search.study import Search  # Optuna takes a tenth of a second to import

    settings, learner, clock = plan.settings, plan.learner, clock or Clock()
    search = Search(
        settings.space,
        settings.sampler,
        settings.seed,
        settings.when,
        settings.queue,
        len(plan.goal.directions),
    )
    scores = {score.trial.number: score for score in known}
    best = _best(known)
    for first in range(0, plan.trials, settings.sampler.wave):
        numbers = range(first, min(first + settings.sampler.wave, plan.trials))
        if any(number not in scores for number in numbers):
            earlier = [scores[number] for number in range(first)]
            learner = learner.after(earlier)
            thresholds = pruning_thresholds(earlier, settings.pruner, learner.stopping)
            leading = contenders(score for n, score in scores.items() if n < numbers.stop)
            worst = leading[-1].error if len(leading) == CONTENDERS else float("inf")
            alone = not (best and best.status == "complete")
            started: list[Generator[Fit, None, None]] = []
            for part in [numbers] if deadline else _parts(numbers, learner, clock):
                with clock.on("sampling"):
                    proposed = zip(part, search.ask(part), strict=True)
                    trials = [
                        Trial(n, own, own_thresholds(thresholds, own, learner.stopping))
                        for n, own in proposed
                        if n not in scores
                    ]
                started.append(train(executor, learner, trials, plan.split, worst, deadline, alone))
            fits: list[Fit] = []
            with clock.on("training"), closing(started[0]):
                for fit in chain(*started):
                    fits.append(fit)
                    best = _best([*filter(None, [best]), fit.score])
                    listen(Progress(len(scores) + len(fits), plan.trials, best))
                    overdue = deadline and time.time() > deadline
                    if best and (overdue or fit.score.status == "timed_out"):
                        break
            # Any trial but the best that was cut short is left to a later run.
            fits = [fit for fit in fits if fit.score.status != "timed_out" or fit.score is best]
            leading = contenders([*leading, *(fit.score for fit in fits)])
            _keep(kept if kept is not None else {}, fits, leading)
            if fits := _worth_keeping(fits, best, leading):
                scores |= {fit.number: fit.score for fit in fits}
                yield fits
            late = deadline is not None and time.time() > deadline
            if late or any(number not in scores for number in numbers):
                return
        with clock.on("sampling"):
            search.tell([as_ranked(scores[number], learner.stopping) for number in numbers])


def _parts(numbers: range, learner: Learner, clock: Clock) -> list[range]:
    """Where sampling is slow, a wave's first trials train while its later ones are proposed.

    Otherwise it is one part, so that its costliest trials go first. So it is on a GPU, where a
    trial's bits depend on its neighbours.
    """
    slow = clock.seconds["sampling"] > SLOW_SAMPLING * clock.seconds["training"]
    size = -(-len(numbers) // PARTS) if slow and learner.device == "cpu" else len(numbers)
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def _best(scores: Sequence[Score]) -> Score | None:
    return choose(scores, "min") if candidates(scores) else None


def _keep(kept: Kept, fits: Sequence[Fit], leading: Sequence[Score]) -> None:
    offered = kept | {fit.number: fit.weights for fit in fits if fit.weights}
    kept.clear()
    room = KEPT_BYTES
    for number in (score.trial.number for score in leading):
        if number in offered and (room := room - offered[number]["weights"].nbytes) >= 0:
            kept[number] = offered[number]


def _worth_keeping(fits: list[Fit], best: Score | None, leading: Sequence[Score]) -> list[Fit]:
    """Keeps only the best trial's weights and the contenders' predictions."""
    numbers = {score.trial.number for score in leading}
    return [
        replace(
            fit,
            weights=fit.weights if fit.score is best else None,
            predictions=fit.predictions if fit.number in numbers else None,
        )
        for fit in sorted(fits, key=lambda fit: fit.number)
    ]
