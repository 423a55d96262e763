"""Random Legendre targets with their data sets, and the exact errors of fits to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike

from pipeline.data import targets
from pipeline.experiments.monte_carlo import Batch, typical
from pipeline.learners.ridge import Ridge
from pipeline.model import Array

ALL = slice(None)


@dataclass(frozen=True)
class Problems:
    """A batch of runs for several cases (Q_f, σ²).

    A run's cases share x, ε and the a_q, so one factorisation serves them all. Weights are
    [runs, cases, fits, weights] and errors are [runs, cases, fits].
    """

    x: Array  # [runs, n]
    y: Array  # [runs, cases, n]
    target: Array  # [runs, cases, highest Q_f + 1] of c·a_q
    noise_variance: Array  # [cases]

    @classmethod
    def draw(cls, batch: Batch, n: int, cases: Sequence[tuple[int, float]]) -> "Problems":
        """What a case gets does not depend on which other cases are drawn with it."""
        orders, variances = (np.array(column) for column in zip(*cases, strict=True))
        target = np.zeros((batch.runs, len(cases), orders.max() + 1))
        for order in set(orders.tolist()):
            drawn = targets.legendre_coefficients(batch.rng("target"), order, batch.runs)
            target[:, orders == order, : order + 1] = drawn[:, None]
        x, noise = batch.points(n)
        y = target @ _features(x, orders.max()).mT + np.sqrt(variances)[:, None] * noise[:, None]
        return cls(x, y, target, variances)

    @classmethod
    def typical(cls, seed: int, n: int, case: tuple[int, float], order: int) -> "Problems":
        """Of a batch of data sets, the one that H_order overfits by the median amount."""
        drawn = cls.draw(Batch(seed), n, [case])
        run = [typical(drawn.E_out(drawn.fit(order))[:, 0, 0])]
        return cls(drawn.x[run], drawn.y[run], drawn.target[run], drawn.noise_variance)

    def ridge(self, order: int, rows: slice = ALL, gamma: Array | None = None) -> Ridge:
        return Ridge(_features(self.x[:, None, rows], order), self.y[..., rows], gamma)

    def fit(self, order: int, lam: ArrayLike = (0,), rows: slice = ALL) -> Array:
        """The weights of H_order for each λ."""
        return self.ridge(order, rows).weights(np.asarray(lam))

    def error(self, w: Array, rows: slice = ALL) -> Array:
        """The mean squared error on these rows."""
        z = _features(self.x[:, None, rows], w.shape[-1] - 1)
        return ((w @ z.mT - self.y[:, :, None, rows]) ** 2).mean(axis=-1)

    def deterministic_noise(self, order: int) -> Array:
        """[runs, cases] of E[(f − h*)²], where h* is the best that H_order has."""
        norms = targets.legendre_norms(self.target.shape[-1] - 1)
        return self.target[..., order + 1 :] ** 2 @ norms[order + 1 :]

    def E_out(self, w: Array) -> Array:
        """σ² + Σ (w_q − c·a_q)² / (2q + 1)."""
        order = w.shape[-1] - 1
        miss = w - resized(self.target, order)[:, :, None]
        miss *= miss
        floor = self.noise_variance + self.deterministic_noise(order)
        return miss @ targets.legendre_norms(order) + floor[..., None]


def resized(w: Array, order: int) -> Array:
    """The weights of L_0..L_order, with 0 for any that `w` lacks."""
    whole = np.zeros((*w.shape[:-1], order + 1))
    whole[..., : w.shape[-1]] = w[..., : order + 1]
    return whole


def _features(x: Array, order: int) -> Array:
    return np.ascontiguousarray(legvander(x, order))
