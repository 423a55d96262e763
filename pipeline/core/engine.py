"""Gradient steps on E_aug for a group of members small enough to stay in the cache."""

from dataclasses import dataclass

import numpy as np

from pipeline.core.architecture import Architecture
from pipeline.core.backend import Backend, Tensor
from pipeline.core.batches import Batches, Shuffle
from pipeline.core.optimizers import Optimizer, schedule
from pipeline.core.regularizers import Regularizer
from pipeline.split import Array

STAGED = 500_000  # input values gathered ahead, so that gathering costs few calls
MOST_STEPS = 256  # in one call of `advance`


@dataclass(frozen=True)
class Members:
    """Every member of a stack, along each array's leading axis."""

    state: list[Array]  # [members, weights] each: the weights, then the optimizer's moments
    fold: Array
    lam: Array
    lr: Array
    budget: Array
    swept: dict[str, Array]  # what the regularizer needs
    shuffles: list[Shuffle]


@dataclass(frozen=True)
class Problem:
    """What the members of a stack share."""

    net: Architecture
    backend: Backend
    batches: Batches
    optimizer: Optimizer
    regularizer: Regularizer
    schedule: str


class Engine:
    """Owns the working arrays for `size` members, and lends them to one group after another."""

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem = problem
        on, net, rows = problem.backend, problem.net, problem.batches.rows
        shape = (size, len(net.degree))
        self._state = [on.zeros(*shape) for _ in range(1 + problem.optimizer.moments)]
        self._grad, self._decay, self._scratch = (on.zeros(*shape) for _ in range(3))
        self._gamma = on.array(problem.regularizer.gamma(net.degree))
        self._pass = net.bind(on, self._state[0], rows, self._grad)
        inputs, outputs = self._pass.inputs.shape, self._pass.outputs.shape
        per_step = max(inputs[1], outputs[1]) * rows * size
        self._ahead = min(MOST_STEPS, max(1, max(STAGED, on.cache // 16) // per_step))
        staged = 1 if problem.batches.full else self._ahead
        self._x, self._y = on.zeros(staged, *inputs), on.zeros(staged, *outputs)

    def advance(self, members: Members, group: Array, start: int, end: int) -> None:
        """Take the members numbered in `group` from step `start` to step `end`."""
        problem, passes, state = self._problem, self._pass, self._state
        on, batches = problem.backend, problem.batches
        folds = members.fold[group]
        for mine, theirs in zip(state, members.state, strict=True):
            mine[...] = on.array(theirs[group])
        strength = 2 * members.lam[group] / batches.counts[folds]
        on.xp.multiply(on.array(strength[:, None]), self._gamma, out=self._decay)
        swept = {key: on.array(values[group, None]) for key, values in members.swept.items()}
        regression = passes.outputs.shape[1] == 1
        row_weights = on.array(batches.row_weights(folds) * (2 if regression else 1))
        if passes.begin:
            passes.begin((batches.row_weights(folds) > 0).sum(axis=(1, 2)))
        if batches.full:
            self._stage(members, group, 1)
            passes.inputs[...] = self._x[0]

        half_slope, step = problem.regularizer.half_slope, problem.optimizer.step
        at_once = end - start if batches.full else self._ahead
        for first in range(start, end, at_once):
            steps = min(end - first, at_once)
            rates = self._rates(members, group, first, steps)
            if not batches.full:
                self._stage(members, group, steps)
            for i in range(steps):
                if not batches.full:
                    passes.inputs[...] = self._x[i]
                for op in passes.forward:
                    op()
                predicted = passes.outputs if regression else self._softmax(passes.outputs)
                error = predicted - self._y[0 if batches.full else i]
                on.xp.multiply(error, row_weights, out=passes.d_outputs)
                for op in passes.backward:
                    op()
                pull = half_slope(state[0], **swept)
                on.add_product(self._grad, pull, self._decay, self._scratch)
                step(on, state, self._grad, rates[i], first + i + 1)
        for mine, theirs in zip(state, members.state, strict=True):
            theirs[group] = on.host(mine)

    def _rates(self, members: Members, group: Array, done: int, steps: int) -> Tensor:
        t = np.arange(done + 1.0, done + steps + 1)[:, None]
        factor = schedule(self._problem.schedule, t, members.budget[group])
        rates = -members.lr[group] * factor * self._problem.optimizer.correction(t)
        return self._problem.backend.array(rates[..., None])

    def _stage(self, members: Members, group: Array, steps: int) -> None:
        """Gather each member's rows for its next `steps`."""
        on, batches = self._problem.backend, self._problem.batches
        for place, member in enumerate(group):
            fold = members.fold[member]
            if batches.full:  # padding repeats rows, which `row_weights` then ignores
                rows = np.arange(batches.rows) % batches.counts[fold]
            else:
                rows = members.shuffles[member].draw(steps * batches.rows)
            for staged, table in (self._x, batches.x[fold]), (self._y, batches.y[fold]):
                taken = on.take(table, rows).reshape(steps, batches.rows, table.shape[1])
                staged[:steps, place] = taken.mT

    def _softmax(self, logits: Tensor) -> Tensor:
        xp = self._problem.backend.xp
        odds = xp.exp(logits - xp.amax(logits, axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
