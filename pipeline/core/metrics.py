"""Metrics, each as a loss for every row, so that all are stopped on and resampled alike.

AUC and F1 are no means over rows. There a row's loss is the metric plus that row's influence on it:
their mean is still the metric, and the mean over a resample is its metric to first order. Row
weights are folded in the same way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.core.losses import SquaredLogError
from pipeline.model import Array
from pipeline.model.links import Factors, decide


@dataclass(frozen=True)
class Predicted:
    """One model's predictions, beside the truth."""

    values: Array  # [1, rows] in the target's unit, or [classes, rows] of log probabilities
    y: Array
    weight: Array | None = None  # with a mean of 1
    block: Array | None = None
    factors: Factors = None
    positive: int = 1  # the one of two classes that F1 is of
    variance: float | None = None  # that R² is a share of, if not that of these rows
    labels: tuple[Any, ...] = ()

    @cached_property
    def true(self) -> Array:
        """Each row's class. For numbers that is the sign."""
        return self.y.astype(np.intp) if len(self.values) > 1 else (self.y > 0).astype(np.intp)

    @cached_property
    def given(self) -> Array:
        if len(self.values) == 1:
            return (self.values[0] > 0).astype(np.intp)
        return decide(self.values, self.factors)

    def mean(self, values: Array) -> float:
        return float((values if self.weight is None else values * self.weight).mean())

    def shares(self, classes: Array, of: Array | bool = True) -> Array:
        """For each class, the weighted share of all rows that have it and are among `of`."""
        weight = np.broadcast_to(of, classes.shape) * (1.0 if self.weight is None else self.weight)
        return np.bincount(classes, weight, max(2, len(self.values))) / len(classes)

    def take(self, rows: Array) -> "Predicted":
        weight = None if self.weight is None else self.weight[rows] / self.weight[rows].mean()
        return replace(self, values=self.values[:, rows], y=self.y[rows], weight=weight, block=None)


def weighted(losses: Array, weight: Array | None) -> Array:
    """[..., rows] whose plain mean is the weighted one, and varies as that does."""
    if weight is None:
        return losses
    mean = (losses * weight).mean(axis=-1, keepdims=True)
    return mean + weight * (losses - mean)


def _over(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _squared(p: Predicted) -> Array:
    return (p.values[0] - p.y) ** 2


def _squared_log(p: Predicted) -> Array:
    return SquaredLogError().losses(SquaredLogError().targets(p.values), p.y)


def _unexplained(p: Predicted) -> Array:
    return _squared(p) / (p.variance or p.mean((p.y - p.mean(p.y)) ** 2) or math.nan)


def _balanced_error(p: Predicted) -> Array:
    wrong, shares = p.given != p.true, p.shares(p.true)
    rates, present = _over(p.shares(p.true, wrong), shares), np.count_nonzero(shares)
    return (rates.sum() + _over(wrong - rates[p.true], shares[p.true])) / present


def _missed_f1(p: Predicted) -> Array:
    """1 − F1 is a class's mistakes of both kinds, over its true and its predicted rows."""
    wrong, sides = p.given != p.true, (p.true, p.given)
    rows = p.shares(p.true) + p.shares(p.given)
    missed = _over(p.shares(p.true, wrong) + p.shares(p.given, wrong), rows)
    counted = (rows > 0) & (np.arange(len(rows)) == p.positive if len(rows) == 2 else True)
    influence = sum(_over(counted[c] * (wrong - missed[c]), rows[c]) for c in sides)
    return (missed[counted].sum() + influence) / (counted.sum() or math.nan)


def _misranked(p: Predicted) -> Array:
    """1 − AUC, from each row's rank among the other side's rows (DeLong et al., 1988)."""
    shares, weight = p.shares(p.true), np.ones(len(p.y)) if p.weight is None else p.weight
    present = np.flatnonzero(shares)
    if len(present) < 2:
        return np.full(len(p.y), math.nan)
    two, losses = len(p.values) == 2, np.zeros(len(p.y))
    for c in present[two:]:
        scores = p.values[1] - p.values[0] if two else p.values[c]
        rank, inside = np.unique(scores, return_inverse=True)[1], p.true == c
        own, rest = (np.bincount(rank, weight * side) for side in (inside, ~inside))
        own_below, rest_below = ((w.cumsum() - w / 2) / w.sum() for w in (own, rest))
        wrong = np.where(inside, 1 - rest_below[rank], own_below[rank])
        mean = p.mean(wrong * inside) / shares[c]
        losses += mean + (wrong - mean) / np.where(inside, shares[c], 1 - shares[c])
    return losses / (len(present) - two)


@dataclass(frozen=True)
class Measure:
    """A metric's `error` is what choices minimise. `shown` gives the metric itself from that."""

    each: Callable[[Predicted], Array]
    shown: Callable[[float], float] = float
    maximize: bool = False
    bounds: tuple[float, float] = (0, math.inf)  # of the error

    def losses(self, p: Predicted) -> Array:
        return weighted(self.each(p), p.weight)

    def error(self, p: Predicted) -> float:
        return p.mean(self.each(p))

    def show(self, error: float) -> float:
        return self.shown(float(np.clip(error, *self.bounds)))


def _complement(error: float) -> float:
    return 1 - error


FOR_NUMBERS = {
    "rmse": Measure(_squared, math.sqrt),
    "mae": Measure(lambda p: np.abs(p.values[0] - p.y)),
    "r2": Measure(_unexplained, _complement, True),
    "rmsle": Measure(_squared_log, math.sqrt),
}
FOR_CLASSES = {
    "auc": Measure(_misranked, _complement, True, (0, 1)),
    "error_rate": Measure(lambda p: (p.given != p.true).astype(float), bounds=(0, 1)),
    "balanced_error": Measure(_balanced_error, bounds=(0, 1)),
    "f1": Measure(_missed_f1, _complement, True, (0, 1)),
}
MEASURES = FOR_NUMBERS | FOR_CLASSES
# scikit-learn's scorers that are these measures but for their sign, and so need not be called.
TWINS = {"accuracy": "error_rate", "balanced_accuracy": "balanced_error", "roc_auc": "auc"}
TWINS |= {"neg_mean_absolute_error": "mae", "neg_root_mean_squared_error": "rmse"}


def by_class(p: Predicted) -> dict[str, float]:
    """Each class's share, precision and recall, where there are rows to take them from."""
    right, true, given = p.shares(p.true, p.given == p.true), p.shares(p.true), p.shares(p.given)
    found = {f"share/{c}": float(share) for c, share in enumerate(true)}
    for name, rows in ("precision", given), ("recall", true):
        found |= {f"{name}/{c}": float(right[c] / rows[c]) for c in np.flatnonzero(rows)}
    return found
