"""What a trainer is given, and what it must offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np

from pipeline.core.losses import LossFunction, loss_function
from pipeline.core.settings.space import Params
from pipeline.core.split import Split
from pipeline.core.trial import Trial
from pipeline.learners.training.optimizers import Descent
from pipeline.learners.training.penalties import Penalty
from pipeline.model import Array

STAGED = 64  # steps whose sizes and rows go to a device together


class Architecture(Protocol):
    """One shape of hypothesis, with each member's weights in one flat vector."""

    @property
    def degree(self) -> Array:
        """[weights]: what each entry is to a penalty (see `Penalty.factors`)."""

    @property
    def size(self) -> int: ...

    @property
    def parameters(self) -> int:
        """`size` without any buffers."""

    @property
    def units(self) -> int:
        """The values that a forward pass holds for each row."""

    @property
    def outputs(self) -> int: ...

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """[weights] to start from."""

    def module(self) -> Any:
        """A new torch.nn.Module from [rows, features] to [rows, outputs], with any weights."""

    def views(self, weights: Any) -> dict[str, Any]:
        """The module's tensors by name, as views of a torch [..., weights]."""

    def suits_vmap(self, rows: int, padded: bool, device: str) -> bool:
        """Whether members should step as one, on batches of which some are `padded`."""


class Trainer(Protocol):
    """Owns the weights and the optimizer's state of a job's members. Trials go by their place."""

    def advance(self, trials: Sequence[int], start: int, end: int) -> None:
        """Take these trials from step `start` to step `end`. The others have ended."""

    def weights(self, trial: int) -> Array:
        """[folds, copies × weights] as they now are."""


class Forward(Protocol):
    def __call__(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        """Each fold's [copies, outputs, rows] in float64, from its weights and [rows, features]."""


class Shuffle:
    """One member's endless stream of row numbers: one permutation after another."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self._rows, self._rng = np.arange(rows), rng
        self._ahead: Array = self._rows[:0]

    def draw(self, count: int) -> Array:
        if (epochs := -((len(self._ahead) - count) // len(self._rows))) > 0:
            fresh = self._rng.permuted(np.tile(self._rows, (epochs, 1)), axis=1)
            self._ahead = np.concatenate([self._ahead, fresh.ravel()])
        drawn, self._ahead = self._ahead[:count], self._ahead[count:]
        return drawn


def member_rng(seed: int, trial: int, fold: int, copy: int = 0) -> np.random.Generator:
    """The source of a member's initial weights and, after them, of its minibatches."""
    return np.random.default_rng([seed, trial, fold, copy])


@dataclass(frozen=True)
class Job:
    """Trials of one shape. Its members are each trial's folds, and each fold's copies."""

    architecture: Architecture
    descent: Descent
    penalty: Penalty
    split: Split
    trials: tuple[Trial, ...]
    seed: int
    device: str = "cpu"

    @cached_property
    def counts(self) -> Array:
        """Each fold's training rows."""
        return np.array([len(fold.train) for fold in self.split.folds])

    @cached_property
    def batch(self) -> int:
        return self.descent.batch_rows(int(self.counts.max()))

    @cached_property
    def full_batches(self) -> bool:
        return bool(self.batch == self.counts.max())

    @cached_property
    def loss(self) -> LossFunction:
        return loss_function(self.split.classes, self.split.loss)

    @cached_property
    def _unscaled(self) -> list[Array]:
        return [self.loss.targets(fold.train.y) for fold in self.split.folds]

    @property
    def _scales_targets(self) -> bool:
        """`range` leaves alone a synthetic target, and one whose intercept is penalised."""
        theory = self.split.test_weight is not None or self.penalty.biases is True
        unscaled = self.descent.scaling == "none" or (self.descent.scaling == "range" and theory)
        return not (self.split.classes or unscaled)

    @cached_property
    def target_scale(self) -> tuple[Array, Array]:
        """[folds] each: a fold trains on (y − shift) / scale."""
        shift, scale = np.zeros(len(self.counts)), np.ones(len(self.counts))
        for f, y in enumerate(self._unscaled if self._scales_targets else ()):
            weight = self.split.folds[f].train.weight
            shift[f] = np.average(y, weights=weight)
            scale[f] = np.sqrt(np.average((y - shift[f]) ** 2, weights=weight)) or 1
        return shift, scale

    @cached_property
    def loss_unit(self) -> Array:
        """[folds]: the penalty is weighed against the loss divided by this."""
        folds = zip(self._unscaled, *self.target_scale, strict=True)
        return np.array([self.loss.unit(*f) if self._scales_targets else 1.0 for f in folds])

    def targets(self) -> list[Array]:
        """Each fold's [1, rows] of scaled targets, with a second row for any weights."""
        folds = zip(self.split.folds, self._unscaled, *self.target_scale, strict=True)
        return [
            np.array(
                [(y - shift) / scale, *([] if f.train.weight is None else [f.train.weight])],
                self.descent.dtype,
            )
            for f, y, shift, scale in folds
        ]

    def start(self) -> tuple[Array, list[Shuffle]]:
        """Every member's initial weights, as [members, weights], and its stream of rows."""
        weights, shuffles = [], []
        folds, copies = range(len(self.counts)), range(int(self.descent.copies))
        for trial, fold, copy in product(self.trials, folds, copies):
            rng = member_rng(self.seed, trial.stream, fold, copy)
            weights.append(self.architecture.initial(rng, trial.params).astype(self.descent.dtype))
            shuffles.append(Shuffle(self.counts[fold], rng))
        return np.array(weights), shuffles

    def step_sizes(self, trial: int, start: int, end: int) -> Array:
        params = self.trials[trial].params
        return self.descent.step_sizes(float(params["lr"]), int(params["iterations"]), start, end)

    def trial_seed(self, trial: int) -> int:
        """For dropout, and whatever else a module draws."""
        sequence = np.random.SeedSequence([self.seed, self.trials[trial].stream])
        return int(sequence.generate_state(1)[0])
