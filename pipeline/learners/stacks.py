"""From trials to stacks, and from a stack to its fits."""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.split import Split
from pipeline.core.trial import Fit, Trial
from pipeline.learners.learner import Learner, Limits


@dataclass(frozen=True)
class Stack:
    """Trials that one worker trains together."""

    learner: Learner
    trials: tuple[Trial, ...]
    keep_below: float = float("inf")  # only trials with a lower error bring their weights back
    limits: Limits = Limits()  # noqa: RUF009 (frozen)


def alike_in(shape: Callable[[Trial], Hashable], trials: Iterable[Trial]) -> list[list[Trial]]:
    shapes: dict[Hashable, list[Trial]] = {}
    for trial in trials:
        shapes.setdefault(shape(trial), []).append(trial)
    return list(shapes.values())


def group(learner: Learner, trials: Sequence[Trial], split: Split) -> list[tuple[Trial, ...]]:
    """Trials of like shape in even groups, the costliest first so that workers finish together."""
    costs, groups = {id(trial): learner.cost(trial.params, split) for trial in trials}, []
    for alike in alike_in(lambda trial: costs[id(trial)].shape, trials):
        count = -(-len(alike) // min(costs[id(trial)].stack_size for trial in alike))
        groups += [tuple(alike[first::count]) for first in range(count)]
    return sorted(groups, key=lambda trials: -sum(costs[id(t)].seconds for t in trials))


def fit_stack(stack: Stack, split: Split) -> list[Fit]:
    """Trains trials of any mix of shapes, and returns their fits in the same order."""
    learner = stack.learner
    fits: dict[int, Fit] = {}
    with np.errstate(all="ignore"):  # a member that overflows is reported as diverged
        for alike in alike_in(lambda trial: learner.cost(trial.params, split).shape, stack.trials):
            began = time.perf_counter()
            trained = learner.fit(alike, split, stack.limits)
            each = (time.perf_counter() - began) / len(alike)
            fits |= {id(t): replace(f, seconds=each) for t, f in zip(alike, trained, strict=True)}
    ordered = [fits[id(trial)] for trial in stack.trials]
    return [f if f.score.error < stack.keep_below else replace(f, weights=None) for f in ordered]
