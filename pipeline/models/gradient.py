"""Fitting by gradient descent: in the compiled kernel where it can, and otherwise in torch."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pipeline.errors import InputError
from pipeline.models.base import Learner, Model, Recipe, Stack, alike_in
from pipeline.objectives.losses import objective_for
from pipeline.settings.code import Custom
from pipeline.settings.loss import CustomLoss
from pipeline.settings.space import Choice, Params, Space
from pipeline.split import Array, Sizes, Split
from pipeline.training.compiled import cache
from pipeline.training.compiled.layout import PENALTIES
from pipeline.training.compiled.trainer import CompiledForward, CompiledTrainer
from pipeline.training.job import Architecture, Forward, Job, Trainer
from pipeline.training.loop import Context, Run, finish, train
from pipeline.training.network import Network
from pipeline.training.penalties import Penalty
from pipeline.trial import Fit, Trial, Weights

STACK_SECONDS = 0.02  # shorter trials share a stack, to save trips to a worker
TORCH_SECONDS = 6e-5  # what torch's own calls add to one member's step
GPU_MEMORY, GPU_TRIALS = 2**33, 128  # what one stack may take on a card
# The settings that all of a study's trials share. Any other can be a key of the space.
SHARED = ("kind", "by_size", "scaling", "precision", "solver", "refit", "build", "source")
READ_BY = {"momentum": ("momentum",), "beta2": ("adam", "adamw")}  # the optimizers that use a key


@dataclass(frozen=True, kw_only=True)
class GradientModel(Model):
    def settings_among(self, keys: Params | Space) -> list[str]:
        return [f.name for f in fields(self) if f.name in keys]

    def at(self, params: Params) -> Self:
        """With the settings that this trial sweeps."""
        swept: Any = {key: params[key] for key in self.settings_among(params)}
        return replace(self, **swept)

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        swept = self.settings_among(space)
        for key in swept:
            self._check_values(key, space)
        return [*super().space_keys(space, penalty), *swept]

    def _check_values(self, key: str, space: Space) -> None:
        from pipeline.settings.check import check

        if key in SHARED:
            raise InputError(f"All trials of a study share model.{key}. Use -m model.{key}=A,B.")
        if isinstance(d := space[key], Choice):
            values = d.values
        else:  # with a fraction, if the interval has any
            values = (d.low, d.high, d.low if d.integer else d.low + min(d.high - d.low, 1) / 2)
        for value in values:
            if value == "auto" or getattr(check(type(self), {key: value}, "space"), key) != value:
                raise InputError(f"space.{key} cannot be {value!r}. List the values themselves.")
        optimizers = getattr(space.get("optimizer"), "values", (self.optimizer,))
        if key in READ_BY and not {*optimizers} & {*READ_BY[key]}:
            raise InputError(f"space.{key} has no effect. Add model.optimizer={READ_BY[key][0]}.")

    def architecture(self, params: Params, sizes: Sizes) -> Architecture:
        raise NotImplementedError

    def features(self, x: Array, params: Params) -> Array:
        """Any fixed transform of [rows, inputs]."""
        return x

    def with_features(self, module: Any, params: Params) -> Any:
        """The torch module with that transform in front of it."""
        return module

    def blamed(self, params: Params, sizes: Sizes) -> AbstractContextManager[None]:
        """Surrounds every use of the architecture, for a model whose code may fail."""
        return nullcontext()

    def check(self, params: Params, split: Split, recipe: Recipe) -> None:
        """See `Learner.check`."""

    def learner(self, recipe: Recipe) -> Learner:
        return GradientLearner(recipe, self, built_in=True)


@dataclass(frozen=True)
class GradientLearner:
    recipe: Recipe
    model: GradientModel
    built_in: bool  # whether its architectures are `Network`s
    exact = False

    @property
    def _compiled(self) -> bool:
        fits_kernel = self.model.dtype == "float32" and self.recipe.regularizer.form in PENALTIES
        return self.built_in and fits_kernel and self.recipe.device == "cpu"

    def _in_kernel(self, split: Split) -> bool:
        return self._compiled and not isinstance(split.loss, CustomLoss)

    @property
    def portable(self) -> bool:
        return self._compiled and self.model.precision != "mixed"

    def check(self, params: Params, split: Split) -> None:
        self.model.at(params).check(params, split, self.recipe)
        self.recipe.regularizer.check(params)
        objective_for(split.classes, split.loss).check(split.folds[0].train.y)

    def prepare(self) -> None:
        if self._compiled:
            cache.kernel()

    def shape(self, params: Params) -> Hashable:
        return None if self.recipe.device == "cuda" else self._shape(params)

    def _shape(self, params: Params) -> Hashable:
        rates = "lam", "iterations", "lr", "frequency", *self.recipe.regularizer.space_keys
        return tuple(item for item in params.items() if not (self.built_in and item[0] in rates))

    def _work(self, params: Params, split: Split) -> tuple[int, int, int, int]:
        """A trial's members, and each one's weights, values for each row, and rows in a batch."""
        with self.model.blamed(params, split.sizes):
            net = self.model.architecture(params, split.sizes)
            size, units = net.size, net.units
        model = self.model.at(params)
        rows = model.batch_rows(max(len(fold.train) for fold in split.folds))
        return len(split.folds) * int(model.copies), size, units, rows

    def cost(self, params: Params, split: Split) -> float:
        members, size, units, rows = self._work(params, split)
        step = size * (rows * 2.5e-11 + 2e-10) + units * rows * 1e-10 + 5e-7
        step = step if self._in_kernel(split) else 3 * step + TORCH_SECONDS
        return step * int(params["iterations"]) * members

    def stack_size(self, params: Params, split: Split) -> int:
        if self.recipe.device == "cuda":
            return max(1, min(GPU_TRIALS, GPU_MEMORY // self.memory(params, split)))
        return max(1, int(STACK_SECONDS / self.cost(params, split)))

    def memory(self, params: Params, split: Split) -> int:
        members, size, units, rows = self._work(params, split)
        floats = (
            12 * size * (members + 1)
            if self._in_kernel(split)
            else members * (12 * size + 4 * units * rows)
        )
        return floats * np.dtype(self.model.dtype).itemsize

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        """On a CPU each trial trains alone, as torch's rounding depends on an entry's place."""
        if self.recipe.device == "cuda":
            from pipeline.training.stacked.gpu import in_halves

            return in_halves(partial(self.side_by_side, stack, split), stack.trials)
        with self.model.blamed(stack.trials[0].params, split.sizes):
            job = self._job(stack.trials, split)
            forward = self._forward(job.architecture, self._compiled)
            jobs = (replace(job, trials=(trial,)) for trial in job.trials)
            return [fit for job in jobs for fit in self._alone(job, forward, stack)]

    def _job(self, trials: Sequence[Trial], split: Split) -> Job:
        recipe, params = self.recipe, trials[0].params
        net, model = self.model.architecture(params, split.sizes), self.model.at(params)
        split = split.transformed(lambda x: model.features(x, params))
        return Job(net, model, recipe.regularizer, split, tuple(trials), recipe.seed, recipe.device)

    def _train(self, job: Job, trainer: Trainer, forward: Forward, stack: Stack) -> Run:
        return train(
            job, trainer, forward, self.recipe.stopping, stack.deadline, stack.needs_result
        )

    def _alone(self, job: Job, forward: Forward, stack: Stack) -> list[Fit]:
        if self._in_kernel(job.split) and isinstance(job.architecture, Network):
            trainer = CompiledTrainer(job, job.architecture)
            return finish([self._train(job, trainer, forward, stack)])
        from pipeline.training.stacked.modules import seeded
        from pipeline.training.stacked.trainer import StackedTrainer

        with seeded(job.trial_seed(0)):
            return finish([self._train(job, StackedTrainer(job), forward, stack)])

    def side_by_side(self, stack: Stack, split: Split, trials: Sequence[Trial]) -> list[Fit]:
        """As on a GPU: the trials of one shape are one job, and each job has its own stream."""
        from pipeline.training.stacked.gpu import DeviceForward, lane
        from pipeline.training.stacked.modules import seeded
        from pipeline.training.stacked.trainer import StackedTrainer

        def run(job: Job) -> Run:
            own_code = any(isinstance(p, Custom) for p in (self.model, job.penalty, split.loss))
            forward = DeviceForward(job.architecture, self.model.dtype, job.device)
            return (yield from self._train(job, StackedTrainer(job, not own_code), forward, stack))

        @contextmanager
        def context(job: Job, own_lane: Context) -> Iterator[None]:
            with self.model.blamed(job.trials[0].params, split.sizes), own_lane():
                yield

        jobs = [self._job(alike, split) for alike in alike_in(self._shape, trials)]
        contexts = [partial(context, job, lane(job.device, job.trial_seed(0))) for job in jobs]
        with seeded(jobs[0].trial_seed(0)):
            fits = {id(fit.score.trial): fit for fit in finish([*map(run, jobs)], contexts)}
        return [fits[id(trial)] for trial in trials]

    def _forward(self, net: Architecture, compiled: bool) -> Forward:
        if compiled and isinstance(net, Network):
            return CompiledForward(net)
        from pipeline.training.stacked.modules import StackedForward

        return StackedForward(net, self.model.dtype)

    def predict(
        self, params: Params, weights: Weights, sizes: Sizes, inputs: Sequence[Array]
    ) -> Array:
        with self.model.blamed(params, sizes):
            forward = self._forward(
                self.model.architecture(params, sizes), self.model.dtype == "float32"
            )
            folds = forward(weights["weights"], [self.model.features(x, params) for x in inputs])
        outputs = objective_for(sizes.classes).ensemble(np.stack(folds, axis=1))
        return outputs * weights["scale"][:, None, None] + weights["shift"][:, None, None]

    def modules(self, params: Params, weights: Weights, sizes: Sizes) -> list[Any]:
        from pipeline.training.stacked.modules import member

        with self.model.blamed(params, sizes):
            net = self.model.architecture(params, sizes)
            members = [member(net, flat) for flat in weights["weights"].reshape(-1, net.size)]
        return [self.model.with_features(module, params) for module in members]
