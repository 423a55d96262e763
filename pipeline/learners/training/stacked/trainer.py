"""Gradient steps in torch, on all of a job's members at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.learners.training import threads
from pipeline.learners.training.job import STAGED, Job
from pipeline.learners.training.stacked.graphs import Step, captured
from pipeline.learners.training.stacked.passes import InTurn, Together
from pipeline.model import Array

DRAW_WORK = 300  # drawing a row takes as long as passing it through this many weights
AT_REST = np.array([[0.0], [1.0], [0.0]])  # the rate, eps and plain rate that change no weight


class StackedTrainer:
    """A step reads only tensors that stay in place, so that a GPU can replay it."""

    def __init__(self, job: Job, built_in: bool = False) -> None:
        self._job = job
        initial, self._shuffles = job.start()
        self._weights = weights = torch.tensor(initial, device=job.device)
        self._gradient = torch.zeros_like(weights)
        self._moments = [torch.zeros_like(weights) for _ in range(job.descent.moments)]

        def tensor(values: Any) -> Tensor:
            return torch.tensor(values, dtype=weights.dtype, device=job.device)

        members, self._each = len(weights), len(weights) // len(job.trials)
        fold = np.arange(members) // int(job.descent.copies) % len(job.counts)
        self._fold = torch.tensor(fold[:, None], device=job.device)
        # A shorter fold is padded with its own rows, on which any loss has a finite slope.
        padding = np.arange(job.counts.max())
        self._x, self._y = (
            tensor(np.array([part.take(padding, 0, mode="wrap") for part in parts]))
            for parts in ([f.train.x for f in job.split.folds], [y.T for y in job.targets()])
        )
        self._scaling = tensor(np.array([*job.target_scale, job.loss_unit])[:, fold, None])
        rows = job.counts[fold] if job.full_batches else np.full(members, job.batch)
        self._shares = tensor((np.arange(job.batch) < rows[:, None]) / rows[:, None])

        def each(key: str) -> Array:
            values = [float(trial.params[key]) for trial in job.trials]
            return np.repeat(values, self._each)[:, None]

        gamma = job.penalty.factors(job.architecture.degree)
        self._strength = tensor(each("lam") / job.counts[fold, None]) * tensor(gamma)
        self._swept = {key: tensor(each(key)) for key in job.penalty.space_keys}

        self._t = torch.zeros(1, dtype=torch.long, device=job.device)
        self._sizes = tensor(np.tile(AT_REST, (STAGED, 1, members))[..., None])
        self._rows = torch.arange(job.batch, device=job.device)
        if not job.full_batches:
            self._rows = self._rows.new_zeros(STAGED, members, job.batch)
        self._passes = self._choose_passes(rows)
        self._step: Step = self._take_step
        if job.device == "cuda":
            with torch.enable_grad():
                self._step = captured(self._take_step, built_in, job.device)
        for state in self._moments:
            state.zero_()
        weights.copy_(torch.tensor(initial))

    def _choose_passes(self, rows: Array) -> Together | InTurn:
        job, tensors = self._job, (self._weights, self._gradient)
        if job.architecture.suits_vmap(job.batch, bool(rows.min() < job.batch), job.device):
            together = Together(job.architecture, *tensors)
            if together.works(self._x[self._fold[:, 0], : job.batch]):
                return together
        return InTurn(job.architecture, *tensors, rows.tolist())

    def _take_step(self) -> None:
        job, weights, gradient = self._job, self._weights, self._gradient
        rows = self._rows if job.full_batches else self._rows.index_select(0, self._t)[0]
        reduced = job.descent.precision == "mixed" and job.device == "cuda"
        with torch.autocast(job.device, torch.bfloat16, reduced, cache_enabled=False):
            outputs = self._passes.forward(self._x[self._fold, rows])
        y, *row_weight = self._y[self._fold, rows].unbind(-1)
        shares = self._shares * row_weight[0] if row_weight else self._shares
        losses = job.loss.scaled_losses(outputs.to(y.dtype).mT, y, self._scaling)
        leaves, places = zip(*self._passes.leaves, strict=True)
        slopes = torch.autograd.grad(losses, leaves, shares, allow_unused=True)
        self._passes.save()

        rate, eps, plain_rate = self._sizes.index_select(0, self._t)[0]
        w = weights.detach().requires_grad_()
        (pull,) = torch.autograd.grad(job.penalty.value(w, **self._swept), w, self._strength)
        torch.nan_to_num(pull, 0, 0, 0, out=gradient)  # √|w| has no slope at 0, and so no pull
        if job.descent.optimizer == "adamw":
            weights.addcmul_(gradient, plain_rate)
            gradient.zero_()
        for place, slope in zip(places, slopes, strict=True):
            if slope is not None:
                place.add_(slope)

        direction = gradient
        for m in self._moments[:1]:
            direction = torch.add(gradient, m, alpha=job.descent.beta1, out=m)
        for v in self._moments[1:]:
            v.mul_(float(job.descent.beta2)).addcmul_(gradient, gradient)
            direction = direction / v.sqrt().add_(eps)
        weights.addcmul_(direction, rate)
        self._t += 1

    @torch.enable_grad()
    def advance(self, trials: Sequence[int], start: int, end: int) -> None:
        """Trials that have ended keep their place, at a rate of 0."""
        job = self._job
        for first in range(start, end, STAGED):
            steps = min(STAGED, end - first)
            sizes = np.tile(AT_REST, (steps, 1, len(job.trials)))
            for trial in trials:
                sizes[..., trial] = job.step_sizes(trial, first, first + steps)
            self._sizes[:steps] = torch.tensor(sizes.repeat(self._each, axis=2)[..., None])
            if not job.full_batches:
                self._rows[:steps] = self._batches(trials, steps).transpose(0, 1)
            self._t.zero_()
            for _ in range(steps):
                self._step()

    def _batches(self, trials: Sequence[int], steps: int) -> Tensor:
        """[members, steps, batch] of row numbers. Drawn on the host, they are the CPU's own."""
        drawn = np.zeros((len(self._shuffles), steps * self._job.batch), np.int32)
        live = [trial * self._each + member for trial in trials for member in range(self._each)]

        def draw(member: int) -> None:
            drawn[member] = self._shuffles[member].draw(drawn.shape[1])

        threads.each(draw, live, threads.available(drawn.size * DRAW_WORK))
        return torch.from_numpy(drawn).to(self._job.device).unflatten(1, (steps, -1))

    def weights(self, trial: int) -> Array:
        own = self._weights[trial * self._each : (trial + 1) * self._each]
        return own.cpu().numpy().reshape(len(self._job.counts), -1).copy()
