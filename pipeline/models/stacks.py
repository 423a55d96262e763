"""From trials to stacks, and from a stack to its fits."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.errors import OccamError
from pipeline.models.base import Recipe, Stack, alike_in
from pipeline.models.function import Function
from pipeline.split import Split
from pipeline.trial import Fit, Score, Trial


def group(recipe: Recipe, trials: Sequence[Trial], split: Split) -> list[tuple[Trial, ...]]:
    """Trials of like shape in even groups, the costliest first so that workers finish together."""
    learner, groups = recipe.learner, []
    for alike in alike_in(learner.shape, trials):
        count = -(-len(alike) // min(learner.stack_size(trial.params, split) for trial in alike))
        groups += [tuple(alike[first::count]) for first in range(count)]
    return sorted(groups, key=lambda trials: -sum(learner.cost(t.params, split) for t in trials))


def fit_stack(stack: Stack, split: Split) -> list[Fit]:
    """Train trials of any mix of shapes, and return their fits in the same order."""
    learner = stack.recipe.learner
    fits: dict[int, Fit] = {}
    with np.errstate(all="ignore"):  # a member that overflows is reported as diverged
        for alike in alike_in(learner.shape, stack.trials):
            began = time.perf_counter()
            trained = learner.fit(replace(stack, trials=tuple(alike)), split)
            each = (time.perf_counter() - began) / len(alike)
            fits |= {id(t): replace(f, seconds=each) for t, f in zip(alike, trained, strict=True)}
    ordered = [fits[id(trial)] for trial in stack.trials]
    return [f if f.score.error < stack.keep_below else replace(f, weights=None) for f in ordered]


def lost(stack: Stack, how: str) -> list[Fit]:
    """What comes of a stack whose worker died each time. Only a user's function can be to blame."""
    if not isinstance(stack.recipe.model, Function):
        raise OccamError(
            f"A worker died again and again on trial {stack.trials[0].number} ({how}), most likely "
            "for lack of memory. Lower workers, space.width or model.batch_size."
        )
    cause = f"{stack.recipe.model.named} ended its process ({how})."
    return [Fit(Score(trial, "failed", cause=cause)) for trial in stack.trials]
