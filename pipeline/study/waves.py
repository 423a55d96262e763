"""The search: ask for a wave, train it in stacks, record it, tell."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from pipeline.executors import Executor
from pipeline.models.base import Recipe, Stack
from pipeline.models.stacks import group
from pipeline.selection.ensemble import CONTENDERS, contenders
from pipeline.selection.rules import candidates, choose
from pipeline.settings.code import Custom
from pipeline.split import Split
from pipeline.study.plan import Plan
from pipeline.study.settings import Settings
from pipeline.tracking.provenance import environment
from pipeline.training.stopping import pruning_thresholds
from pipeline.trial import Fit, Score, Trial, Weights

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
    recipe: Recipe,
    trials: Sequence[Trial],
    split: Split,
    keep_below: float = 0.0,
    deadline: float | None = None,
    needs_result: bool = False,
) -> Generator[Fit, None, None]:
    """Sets the trials going, and gives their fits in the order that they finish."""
    recipe.learner.prepare()
    made_in = environment(
        recipe.learner.portable and not isinstance(split.loss, Custom), recipe.device
    )
    stacks = [
        Stack(recipe, part, keep_below, deadline, needs_result)
        for part in group(recipe, trials, split)
    ]
    if deadline is not None:  # the quickest first, so that as many as can be are finished
        stacks.reverse()
    results = executor.run(stacks, split)

    def stamped() -> Generator[Fit, None, None]:
        with closing(results):
            for fits in results:
                yield from (replace(fit, environment=made_in) for fit in fits)

    return stamped()


def light(fit: Fit) -> Fit:
    """Without the arrays, so that memory stays flat however long the study."""
    return replace(fit, block_losses=None, predictions=None, weights=None)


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

    settings, clock = plan.settings, clock or Clock()
    search = Search(settings.space, settings.sampler, settings.seed, settings.when, settings.queue)
    scores = {score.trial.number: score for score in known}
    best = _best(known)
    for first in range(0, plan.trials, settings.sampler.wave):
        numbers = range(first, min(first + settings.sampler.wave, plan.trials))
        if any(number not in scores for number in numbers):
            with clock.on("sampling"):
                earlier = [scores[number] for number in range(first)]
                stopping = settings.stopping if settings.delivers else None
                thresholds = pruning_thresholds(earlier, settings.pruner, stopping)
                proposed = zip(numbers, search.ask(numbers), strict=True)
                trials = [Trial(n, params, thresholds) for n, params in proposed if n not in scores]
            leading = contenders(scores.values())
            worst = leading[-1].error if len(leading) == CONTENDERS else float("inf")
            alone = not (best and best.status == "complete")
            fits: list[Fit] = []
            with (
                clock.on("training"),
                closing(
                    train(executor, plan.recipe, trials, plan.split, worst, deadline, alone)
                ) as results,
            ):
                for fit in results:
                    fits.append(fit)
                    best = _best([*filter(None, [best]), fit.score])
                    listen(Progress(len(scores) + len(fits), plan.trials, best))
                    overdue = not settings.delivers and deadline and time.time() > deadline
                    if best and (overdue or fit.score.status == "timed_out"):
                        break
            # Any trial but the best that was cut short is left to a later run.
            fits = [fit for fit in fits if fit.score.status != "timed_out" or fit.score is best]
            leading = contenders([*leading, *(fit.score for fit in fits)])
            _keep(kept if kept is not None else {}, fits, leading)
            if fits := _worth_keeping(fits, best, leading):
                scores |= {fit.score.trial.number: fit.score for fit in fits}
                yield fits
            late = deadline is not None and time.time() > deadline
            if late or any(number not in scores for number in numbers):
                return
        with clock.on("sampling"):
            search.tell([_as_told(scores[number], settings) for number in numbers])


def _as_told(score: Score, settings: Settings) -> Score:
    """What a function reports need not compare with what it returns, so a pruned one ranks last."""
    return (
        score if settings.delivers or score.status == "complete" else Score(score.trial, "pruned")
    )


def _best(scores: Sequence[Score]) -> Score | None:
    return choose(scores, "min") if candidates(scores) else None


def _keep(kept: Kept, fits: Sequence[Fit], leading: Sequence[Score]) -> None:
    offered = kept | {fit.score.trial.number: fit.weights for fit in fits if fit.weights}
    kept.clear()
    room = KEPT_BYTES
    for number in (score.trial.number for score in leading):
        if number in offered and (room := room - offered[number]["weights"].nbytes) >= 0:
            kept[number] = offered[number]


def _worth_keeping(fits: list[Fit], best: Score | None, leading: Sequence[Score]) -> list[Fit]:
    """For the journal: the best's weights and the contenders' predictions."""
    numbers = {score.trial.number for score in leading}
    return [
        replace(
            fit,
            weights=fit.weights if fit.score is best else None,
            predictions=fit.predictions if fit.score.trial.number in numbers else None,
        )
        for fit in sorted(fits, key=lambda fit: fit.score.trial.number)
    ]
