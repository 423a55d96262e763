"""The textbook network on the sweep's trainer."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from pipeline.core.settings.experiments import SineNetwork
from pipeline.core.settings.space import Params
from pipeline.core.split import Fold, Rows, Sizes, Split
from pipeline.core.trial import Fit
from pipeline.data import targets
from pipeline.errors import OccamError
from pipeline.executors.local import LocalExecutor
from pipeline.experiments.monte_carlo import Batch
from pipeline.learners.learner import Learner, Stack
from pipeline.learners.mlp import MLP
from pipeline.model import Array
from pipeline.model.links import Link

PLAIN = MLP(kind="plain_mlp", scaling="none", batch_size="full", precision="float32")


def train(jobs: Sequence[tuple[Stack, Split]], workers: int) -> list[list[Fit]]:
    """Each stack's fits on its own split, in order."""
    jobs[0][0].learner.prepare()
    with closing(LocalExecutor(workers)) as executor:
        queued = [executor.run([stack], split) for stack, split in jobs]
        return [next(results) for results in queued]


def converged(fits: Sequence[Fit], key: str) -> Sequence[Fit]:
    if any(fit.score.status == "diverged" for fit in fits):
        raise OccamError(f"Training diverged. Lower {key}.")
    return fits


def as_split(
    sets: Sequence[tuple[Rows, Rows]], test: Rows, weight: Array, noise_variance: float
) -> Split:
    """One fold for each (D_t, D_v), so that a trial trains on them all at once."""
    return Split(
        folds=tuple(Fold(fit, val, test, np.zeros(len(val), int)) for fit, val in sets),
        whole=None,
        classes=0,
        numeric=test.x.shape[1],
        blocks=1,
        test_block=np.arange(len(test)),
        test_weight=weight,
        noise_variance=noise_variance,
    )


def sine_sets(settings: SineNetwork, seed: int) -> list[Rows]:
    x, noise = Batch(seed, runs=settings.runs).points(settings.n)
    y = targets.sine(x) + np.sqrt(settings.noise_variance) * noise
    return [Rows(inputs[:, None], values) for inputs, values in zip(x, y, strict=True)]


def sine_split(sets: Sequence[tuple[Rows, Rows]], noise_variance: float) -> Split:
    nodes, weight = targets.quadrature()
    return as_split(sets, Rows(nodes[:, None], targets.sine(nodes)), weight, noise_variance)


def sine_params(settings: SineNetwork, lam: float) -> Params:
    shape = {key: getattr(settings, key) for key in ("depth", "width", "iterations", "lr")}
    return shape | {"lam": lam}


def predict(learner: Learner, fit: Fit, x: Array) -> Array:
    """[folds, points] at the one-dimensional points `x`."""
    assert fit.weights is not None
    inputs = [x[:, None]] * len(fit.weights["weights"])
    predictor = learner.predictor(fit.params, Sizes(1, 1, 0))
    assert predictor is not None
    return predictor.outputs(fit.weights, inputs, Link())[:, 0]
