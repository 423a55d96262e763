"""The search: ask for a wave, train it in stacks, record it, tell."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from pipeline.executors import Executor
from pipeline.models.base import Recipe, Stack
from pipeline.models.stacks import group
from pipeline.search.study import Search
from pipeline.selection.rules import candidates
from pipeline.split import Split
from pipeline.study.plan import Plan
from pipeline.tracking.provenance import environment
from pipeline.training.stopping import pruning_thresholds
from pipeline.trial import Fit, Score, Trial

CONTENDERS = 32  # a trial keeps its predictions if it is among this many best when it is recorded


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
) -> Generator[Fit, None, None]:
    """The trials' fits, in the order that they finish."""
    recipe.learner.prepare()
    made_in = environment(recipe.learner.portable, recipe.device)
    stacks = [Stack(recipe, part, keep_below, deadline) for part in group(recipe, trials, split)]
    if deadline is not None:  # the quickest first, so that as many as can be are finished
        stacks.reverse()
    with closing(executor.run(stacks, split)) as results:
        for fits in results:
            yield from (replace(fit, environment=made_in) for fit in fits)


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
) -> Iterator[list[Fit]]:
    """Each wave's new fits, in order. Trials in `known` are not trained again."""
    settings, clock = plan.settings, clock or Clock()
    search = Search(settings.space, settings.sampler, settings.seed)
    scores = {score.trial.number: score for score in known}
    best = min(candidates(known), key=lambda score: score.E_val, default=None)
    for first in range(0, plan.trials, settings.sampler.wave):
        numbers = range(first, min(first + settings.sampler.wave, plan.trials))
        if any(number not in scores for number in numbers):
            with clock.on("sampling"):
                earlier = [scores[number] for number in range(first)]
                thresholds = pruning_thresholds(earlier, settings.pruner, settings.stopping)
                proposed = zip(numbers, search.ask(numbers), strict=True)
                trials = [Trial(n, params, thresholds) for n, params in proposed if n not in scores]
            lowest = best.E_val if best and best.status == "complete" else float("inf")
            fits: list[Fit] = []
            results = train(executor, plan.recipe, trials, plan.split, lowest, deadline)
            with clock.on("training"), closing(results):
                for fit in results:
                    fits.append(fit)
                    rivals = candidates([*filter(None, [best]), fit.score])
                    best = min(rivals, key=lambda s: (s.E_val, s.trial.number), default=None)
                    listen(Progress(len(scores) + len(fits), plan.trials, best))
                    if fit.score.status == "timed_out" and best:
                        break
            if fits := _worth_keeping(fits, best, scores.values()):
                scores |= {fit.score.trial.number: fit.score for fit in fits}
                yield fits
            late = deadline is not None and time.time() > deadline
            if late or any(number not in scores for number in numbers):
                return
        with clock.on("sampling"):
            search.tell([scores[number] for number in numbers])


def _worth_keeping(fits: list[Fit], best: Score | None, earlier: Iterable[Score]) -> list[Fit]:
    """Only the best needs its weights. Any other trial that was cut is left to a later run."""
    errors = sorted(score.E_val for score in (*earlier, *(fit.score for fit in fits)))
    worst = errors[:CONTENDERS][-1]
    return [
        replace(
            fit,
            weights=fit.weights if fit.score is best else None,
            predictions=fit.predictions if fit.score.E_val <= worst else None,
        )
        for fit in sorted(fits, key=lambda fit: fit.score.trial.number)
        if fit.score.status != "timed_out" or fit.score is best
    ]
