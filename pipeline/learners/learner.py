"""How a study has trials trained: it groups them into stacks, which a learner fits."""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pipeline.core.settings.search import Sampler, Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Sizes, Split
from pipeline.core.trial import Fit, Score, Trial
from pipeline.errors import OccamError
from pipeline.model.predictors import Predictor


@dataclass(frozen=True)
class Cost:
    """What training one trial takes. It must not depend on the machine."""

    seconds: float = 1.0  # roughly, on one core
    memory: int = 0  # in bytes
    steps: int = 0  # that must follow one another
    shape: Hashable = None  # trials of equal shape can share a stack
    stack_size: int = 1  # the most such trials worth putting in one


@dataclass(frozen=True)
class Limits:
    deadline: float | None = None  # seconds since the epoch
    needs_result: bool = True  # whether a trial cut short must still be scored, as none is done

    def ends(self, ready: float, measured: bool) -> bool:
        """Whether a trial must end, if it could be scored by the time `ready`."""
        late = self.deadline is not None and ready >= self.deadline
        return late and (measured or not self.needs_result)


@dataclass(frozen=True, kw_only=True)
class Learner:
    """Trains one family of models. A new one needs only `fit`."""

    seed: int = 0
    device: str = "cpu"
    stopping: Stopping | None = None  # None if it sets its own checkpoints, or has none
    # The share by which errors may differ where the bits cannot be the same. Training amplifies
    # rounding, so they then agree only about as well as those of two seeds.
    tolerance: ClassVar[float] = 0.1

    @property
    def portable(self) -> bool:
        """Whether its fits have the same bits on every processor."""
        return False

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        """Trains trials of one shape. Each result depends on this learner and its trial alone."""
        raise NotImplementedError

    def cost(self, params: Params, split: Split) -> Cost:
        return Cost()

    def predictor(self, params: Params, sizes: Sizes) -> Predictor | None:
        """What predicts with a fit's weights, or None if its fits leave no model."""
        return None

    def check(self, params: Params, split: Split) -> None:
        """Raises any InputError that training this trial would, before the study starts."""

    def within(self, space: Space, sampler: Sampler, seconds: float | None) -> Self:
        """A copy that knows of the search, if it needs to. `seconds` limits each trial."""
        return self

    def after(self, earlier: Sequence[Score]) -> Self:
        """A copy that knows the earlier waves, if its trials choose their own params."""
        return self

    def time_limit(self, limits: Limits) -> float | None:
        """The seconds after which its worker is ended, if it cannot be trusted to stop."""
        return None

    def prepare(self) -> None:
        """Sets up in the driver what each worker would otherwise repeat, such as compiling."""

    def lost(self, trials: Sequence[Trial], how: str) -> list[Fit]:
        """The fits of trials whose worker died each time that it tried them."""
        raise OccamError(
            f"A worker died again and again on trial {trials[0].number} ({how}), most likely "
            "for lack of memory. Lower workers, space.width or model.batch_size."
        )


@dataclass(frozen=True)
class Stack:
    """Trials that one worker trains together."""

    learner: Learner
    trials: tuple[Trial, ...]
    keep_below: float = float("inf")  # only trials with a lower error bring their weights back
    limits: Limits = Limits()


def by_shape(shape: Callable[[Trial], Hashable], trials: Iterable[Trial]) -> list[list[Trial]]:
    shapes: dict[Hashable, list[Trial]] = {}
    for trial in trials:
        shapes.setdefault(shape(trial), []).append(trial)
    return list(shapes.values())


def group(learner: Learner, trials: Sequence[Trial], split: Split) -> list[tuple[Trial, ...]]:
    """Trials of like shape in even groups, the costliest first so that workers finish together."""
    costs, groups = {id(trial): learner.cost(trial.params, split) for trial in trials}, []
    for alike in by_shape(lambda trial: costs[id(trial)].shape, trials):
        count = -(-len(alike) // min(costs[id(trial)].stack_size for trial in alike))
        groups += [tuple(alike[first::count]) for first in range(count)]
    return sorted(groups, key=lambda trials: -sum(costs[id(t)].seconds for t in trials))


def fit_stack(stack: Stack, split: Split) -> list[Fit]:
    """Trains trials of any mix of shapes, and returns their fits in the same order."""
    learner = stack.learner
    fits: dict[int, Fit] = {}
    with np.errstate(all="ignore"):  # a member that overflows is reported as diverged
        for alike in by_shape(lambda trial: learner.cost(trial.params, split).shape, stack.trials):
            began = time.perf_counter()
            trained = learner.fit(alike, split, stack.limits)
            each = (time.perf_counter() - began) / len(alike)
            fits |= {id(t): replace(f, seconds=each) for t, f in zip(alike, trained, strict=True)}
    ordered = [fits[id(trial)] for trial in stack.trials]
    return [f if f.score.error < stack.keep_below else replace(f, weights=None) for f in ordered]
