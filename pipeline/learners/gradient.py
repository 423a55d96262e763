"""Fitting by gradient descent: in the compiled kernel where it can, and otherwise in torch."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, ClassVar

import numpy as np

from pipeline.core.losses import loss_function
from pipeline.core.settings.code import Custom
from pipeline.core.settings.loss import CustomLoss
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Sizes, Split
from pipeline.core.trial import Fit, Trial
from pipeline.errors import InputError
from pipeline.learners.family import Family
from pipeline.learners.learner import Cost, Learner, Limits, by_shape
from pipeline.learners.training.compiled import cache
from pipeline.learners.training.compiled.layout import PENALTIES
from pipeline.learners.training.compiled.trainer import CompiledForward, CompiledTrainer
from pipeline.learners.training.job import Architecture, Forward, Job
from pipeline.learners.training.loop import Context, Run, finish, train
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.penalties import Penalty
from pipeline.model import Array, predictors

STACK_SECONDS = 0.02  # shorter trials share a stack, to save trips to a worker
TORCH_SECONDS = 6e-5  # what torch's own calls add to one member's step
GPU_MEMORY, GPU_TRIALS = 2**33, 128  # what one stack may take on a card
GPU_STREAMS = (
    32  # torch has no more, and a graph that ends frees memory that its stream's others use
)
READ_BY = {"momentum": ("momentum",), "beta2": ("adam", "adamw")}  # the optimizers that use a key


@dataclass(frozen=True, kw_only=True)
class GradientFamily(Family):
    built_in: ClassVar[bool] = True  # whether its architectures are Occam's own networks

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        swept = self.swept(space)
        optimizers = getattr(space.get("optimizer"), "values", (self.optimizer,))
        for key in swept:
            if (readers := READ_BY.get(key)) and not {*optimizers} & {*readers}:
                raise InputError(f"space.{key} has no effect. Add model.optimizer={readers[0]}.")
        return [*super().space_keys(space, penalty), *swept]

    def architecture(self, params: Params, sizes: Sizes) -> Architecture:
        raise NotImplementedError

    def order(self, params: Params) -> int | None:
        """The order of the Legendre polynomials that replace its input, or None."""
        return None

    def blamed(self, params: Params, sizes: Sizes) -> AbstractContextManager[None]:
        """A context for every use of the architecture, which reports a fault in the user's code."""
        return nullcontext()

    def check(self, params: Params, split: Split, penalty: Penalty) -> None:
        """See `Learner.check`."""

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        return GradientLearner(
            model=self, penalty=penalty, stopping=stopping, seed=seed, device=device
        )


@dataclass(frozen=True)
class TrainedNetworks(predictors.Networks):
    """Predicts as training did: in the kernel, or else in torch."""

    model: GradientFamily
    params: Params
    sizes: Sizes

    def copies(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        with self.model.blamed(self.params, self.sizes):
            net = self.model.architecture(self.params, self.sizes)
            return _forward(net, self.model.dtype, compiled=True)(weights, inputs)


def _forward(net: Architecture, dtype: str, compiled: bool) -> Forward:
    if compiled and dtype == "float32" and isinstance(net, Trainable):
        return CompiledForward(net)
    from pipeline.learners.training.stacked.modules import StackedForward

    return StackedForward(net, dtype)


@dataclass(frozen=True, kw_only=True)
class GradientLearner(Learner):
    model: GradientFamily
    penalty: Penalty
    stopping: Stopping

    @property
    def _compiled(self) -> bool:
        fits_kernel = self.model.dtype == "float32" and self.penalty.form in PENALTIES
        return self.model.built_in and fits_kernel and self.device == "cpu"

    def _in_kernel(self, split: Split) -> bool:
        return self._compiled and not isinstance(split.loss, CustomLoss)

    @property
    def portable(self) -> bool:
        return self._compiled and self.model.precision != "mixed"

    def check(self, params: Params, split: Split) -> None:
        self.model.at(params).check(params, split, self.penalty)
        self.penalty.check(params)
        loss_function(split.classes, split.loss).check(split.folds[0].train.y)

    def prepare(self) -> None:
        if self._compiled:
            cache.kernel()

    def predictor(self, params: Params, sizes: Sizes) -> TrainedNetworks:
        model: Any = self.model
        network = model.architecture(params, sizes) if model.built_in else None
        return TrainedNetworks(model.order(params), network, model, params, sizes)

    def _shape(self, params: Params) -> Hashable:
        rates = "lam", "iterations", "lr", "frequency", *self.penalty.space_keys
        return tuple(i for i in params.items() if not (self.model.built_in and i[0] in rates))

    def cost(self, params: Params, split: Split) -> Cost:
        with self.model.blamed(params, split.sizes):
            net = self.model.architecture(params, split.sizes)
            size, units = net.size, net.units
        model, steps = self.model.at(params), int(params["iterations"])
        rows = model.batch_rows(max(len(fold.train) for fold in split.folds))
        members = len(split.folds) * int(model.copies)
        step = size * (rows * 2.5e-11 + 2e-10) + units * rows * 1e-10 + 5e-7
        floats = 12 * size * (members + 1)
        if not self._in_kernel(split):
            step, floats = 3 * step + TORCH_SECONDS, members * (12 * size + 4 * units * rows)
        seconds, memory = step * steps * members, floats * np.dtype(model.dtype).itemsize
        if self.device == "cuda":
            return Cost(seconds, memory, steps, None, max(1, min(GPU_TRIALS, GPU_MEMORY // memory)))
        together = max(1, int(STACK_SECONDS / seconds))
        return Cost(seconds, memory, steps, self._shape(params), together)

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        """On a CPU each trial trains alone, as torch's rounding depends on an entry's place."""
        if self.device == "cuda":
            from pipeline.learners.training.stacked.gpu import in_halves

            return in_halves(partial(self.side_by_side, limits, split), trials)
        with self.model.blamed(trials[0].params, split.sizes):
            job = self._job(trials, split)
            forward = _forward(job.architecture, self.model.dtype, self._compiled)
            jobs = (replace(job, trials=(trial,)) for trial in job.trials)
            return [fit for job in jobs for fit in self._alone(job, forward, limits)]

    def _job(self, trials: Sequence[Trial], split: Split) -> Job:
        params = trials[0].params
        net, model = self.model.architecture(params, split.sizes), self.model.at(params)
        split = split.transformed(partial(predictors.features, order=model.order(params)))
        return Job(net, model, self.penalty, split, tuple(trials), self.seed, self.device)

    def _alone(self, job: Job, forward: Forward, limits: Limits) -> list[Fit]:
        if self._in_kernel(job.split) and isinstance(job.architecture, Trainable):
            trainer = CompiledTrainer(job, job.architecture)
            return finish([train(job, trainer, forward, self.stopping, limits)])
        from pipeline.learners.training.stacked.modules import seeded
        from pipeline.learners.training.stacked.trainer import StackedTrainer

        with seeded(job.trial_seed(0)):
            return finish([train(job, StackedTrainer(job), forward, self.stopping, limits)])

    def side_by_side(self, limits: Limits, split: Split, trials: Sequence[Trial]) -> list[Fit]:
        """As on a GPU: the trials of one shape are one job, and each job has its own stream."""
        from pipeline.learners.training.stacked.gpu import DeviceForward, lane
        from pipeline.learners.training.stacked.modules import seeded
        from pipeline.learners.training.stacked.trainer import StackedTrainer

        def run(job: Job) -> Run:
            own_code = any(isinstance(p, Custom) for p in (self.model, job.penalty, split.loss))
            forward = DeviceForward(job.architecture, self.model.dtype, job.device)
            trainer = StackedTrainer(job, built_in=not own_code)
            return (yield from train(job, trainer, forward, self.stopping, limits))

        @contextmanager
        def context(job: Job, own_lane: Context) -> Iterator[None]:
            with self.model.blamed(job.trials[0].params, split.sizes), own_lane():
                yield

        shapes = by_shape(lambda trial: self._shape(trial.params), trials)
        jobs = [self._job(alike, split) for alike in shapes]
        fits: dict[int, Fit] = {}
        for some in batched(jobs, GPU_STREAMS):
            contexts = [partial(context, job, lane(job.device, job.trial_seed(0))) for job in some]
            with seeded(some[0].trial_seed(0)):
                fits |= {id(fit.score.trial): fit for fit in finish([*map(run, some)], contexts)}
        return [fits[id(trial)] for trial in trials]
