"""The kernel behind the trainer's protocol."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from pipeline.learners.training import threads
from pipeline.learners.training.compiled.cache import kernel
from pipeline.learners.training.compiled.calls import MEMBERS, PREDICT, ROWS, STEPS, WORK, described
from pipeline.learners.training.compiled.layout import BLOCK, LANES, PENALTIES, Layout, Work
from pipeline.learners.training.job import Job
from pipeline.learners.training.network import Trainable
from pipeline.model import Array
from pipeline.model.network import Network

Unit = tuple[int, int, slice]  # a trial, one of its folds, and some of the copies on that


class _Kernel:
    """Calls the kernel for one layout, with working arrays of its own for each thread."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._run = layout, kernel()
        self._work: dict[int, tuple[bytes, Work]] = {}

    def train(self, arguments: bytes) -> None:
        self._run(True, self._own_work(), arguments)

    def predict(self, *arrays: Array) -> None:
        self._run(False, self._own_work(), described(PREDICT, *arrays))

    def _own_work(self) -> bytes:
        if (thread := threading.get_ident()) not in self._work:
            work = self._layout.new_work()
            self._work[thread] = described(WORK, *work), work
        return self._work[thread][0]


class CompiledTrainer:
    """Each member takes its steps alone, so that nothing about its neighbours changes its bits."""

    def __init__(self, job: Job, network: Trainable) -> None:
        self._job, descent = job, job.descent
        self._layout = layout = Layout(
            network,
            job.batch,
            reduced=descent.precision == "mixed",
            classes=job.split.classes,
            penalty=PENALTIES.index(job.penalty.form),
            decoupled=descent.optimizer == "adamw",
            beta1=descent.beta1,
            beta2=float(descent.beta2),
        )
        self._kernel = _Kernel(layout)
        weights, self._shuffles = job.start()
        states = layout.pack(weights, 1 + descent.moments)
        self._states = states.reshape(len(job.trials), len(job.counts), -1, *states.shape[1:])
        self._gamma = layout.pack(job.penalty.factors(network.degree)[None])
        self._x = [np.ascontiguousarray(fold.train.x, np.float32) for fold in job.split.folds]
        self._y = job.targets()
        scales = job.target_scale[1].tolist()
        self._slopes = np.array([job.loss.slope(scale) for scale in scales], float)
        self._penalties = np.array(
            [
                [(2 * float(params["lam"]) / len(x), float(params.get("beta", 0))) for x in self._x]
                for params in (trial.params for trial in job.trials)
            ]
        )
        self._members = np.arange(len(weights)).reshape(self._states.shape[:3])
        self._described: dict[Unit, bytes] = {}
        # Dropout draws from a counter, which each member begins far from the others.
        seeds = [job.trial_seed(trial) for trial in range(len(job.trials))]
        shape = self._members.shape[1:]
        self._keys = np.array([np.random.default_rng(s).integers(2**32, size=shape) for s in seeds])

    def advance(self, trials: Sequence[int], start: int, end: int) -> None:
        job, (folds, copies) = self._job, self._states.shape[1:3]
        work = folds * copies * self._layout.size * job.batch * (end - start)
        count, parts = _shared(work, copies)
        for trial in trials:
            sizes = job.step_sizes(trial, start, end).astype(np.float32)
            take = partial(self._advance, start, end, described(STEPS, sizes))
            threads.each(take, list(product([trial], range(folds), parts)), count)

    def _advance(self, start: int, end: int, steps: bytes, unit: Unit) -> None:
        trial, fold, _ = unit
        x = self._x[fold]
        if unit not in self._described:  # which takes as long as a few steps of a small network
            own = self._y[fold], self._slopes[fold], self._penalties[trial, fold]
            self._described[unit] = described(MEMBERS, self._states[unit], self._gamma, x, *own)
        batches = self._batches(self._members[unit], len(x), end - start)
        keys = self._keys[unit] + start * batches.shape[2]
        self._kernel.train(self._described[unit] + described(ROWS, batches, keys) + steps)

    def _batches(self, members: Array, rows: int, steps: int) -> Array:
        if self._job.full_batches:
            return np.arange(rows)[None, None]
        drawn = [self._shuffles[member].draw(steps * self._job.batch) for member in members]
        return np.concatenate(drawn).reshape(len(members), steps, -1)

    def weights(self, trial: int) -> Array:
        states = self._states[trial]
        return states[:, :, 0].take(self._layout.places, axis=2).reshape(len(states), -1)


class CompiledForward:
    """Always in float32. A row's prediction does not depend on the rows beside it."""

    def __init__(self, network: Network) -> None:
        self._network, self._layout = network, Layout(network, BLOCK)
        self._kernel = _Kernel(self._layout)

    def __call__(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        packed = self._layout.pack(weights.reshape(-1, self._network.size))
        states = packed.reshape(len(weights), -1, *packed.shape[1:])
        rows, copies = [np.ascontiguousarray(x, np.float32) for x in inputs], states.shape[1]
        outs = [np.empty((copies, self._network.outputs, len(x) + LANES), np.float32) for x in rows]
        count, parts = _shared(states.size * len(rows[0]) / 3, copies)
        folds = zip(states, rows, outs, strict=True)
        units = [(own[part], x, out[part]) for own, x, out in folds for part in parts]
        threads.each(lambda unit: self._kernel.predict(*unit), units, count)
        return [out[..., : len(x)].astype(float) for x, out in zip(rows, outs, strict=True)]


def _shared(work: float, copies: int) -> tuple[int, list[slice]]:
    """The threads that this work is worth, and the copies that go together on each fold."""
    count = threads.available(work)
    return count, [slice(None)] if count == 1 else [slice(c, c + 1) for c in range(copies)]
