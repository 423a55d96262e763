"""Estimates over many random runs, which are simulated a batch at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.core.settings.experiments import BATCH, Experiment
from pipeline.data.splits import stream
from pipeline.model import Array


@dataclass(frozen=True)
class Estimate:
    """Values and their standard errors, in arrays of one shape."""

    value: Array
    se: Array

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.se[index])

    def columns(self, name: str) -> dict[str, float]:
        return {name: float(self.value), f"{name}_se": float(self.se)}


def mean(samples: Array) -> Estimate:
    """Over the first axis."""
    return Estimate(samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))


def median(samples: Array) -> Estimate:
    """Over the first axis. The median's rank has a standard error of √runs / 2."""
    reach = 0.5 / np.sqrt(len(samples))
    low, middle, high = np.quantile(samples, [0.5 - reach, 0.5, 0.5 + reach], axis=0)
    return Estimate(middle, (high - low) / 2)


def typical(samples: Array) -> int:
    """The run with the median value. Figures show this one, so that none is picked to impress."""
    return int(np.argsort(samples)[len(samples) // 2])


@dataclass(frozen=True)
class Batch:
    seed: int
    number: int = 0
    runs: int = BATCH

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, f"{purpose} {self.number}")

    def points(self, n: int) -> tuple[Array, Array]:
        """x uniform on [−1, 1] and ε standard normal, as [runs, n]. A larger n adds to them."""
        x = self.rng("x").uniform(-1, 1, (n, self.runs))
        return x.T, self.rng("noise").standard_normal((n, self.runs)).T


Simulate = Callable[[Batch], Array]  # gives [runs, ...]


def batches(runs: int, seed: int) -> list[Batch]:
    return [Batch(seed, i, min(BATCH, runs - done)) for i, done in enumerate(range(0, runs, BATCH))]


def _results(simulate: Simulate, runs: int, settings: Experiment) -> Iterator[Array]:
    """In order. Threads are enough, since numpy works outside the interpreter's lock."""
    with threadpool_limits(1), ThreadPoolExecutor(settings.workers) as threads:
        yield from threads.map(simulate, batches(runs, settings.seed))


def collect(simulate: Simulate, runs: int, settings: Experiment) -> Array:
    return np.concatenate(list(_results(simulate, runs, settings)))


def average(simulate: Simulate, runs: int, settings: Experiment) -> Estimate:
    """`mean(collect(...))`, in memory that does not grow with the runs."""
    total: Any = 0.0
    squares: Any = 0.0
    origin = None  # a shift that keeps the variance from cancelling away
    for samples in _results(simulate, runs, settings):
        origin = samples[0] if origin is None else origin
        shifted = samples - origin
        total, squares = total + shifted.sum(axis=0), squares + (shifted**2).sum(axis=0)
    variance = np.maximum(squares - total**2 / runs, 0) / (runs - 1)
    return Estimate(origin + total / runs, np.sqrt(variance / runs))
