"""Conformal prediction intervals from out-of-fold residuals, each divided by its expected size."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from . import Array
from .encoder import Encoder, Feature
from .errors import InputError

PREDICTION = Feature("prediction", -1, "number")  # which is put after the raw matrix
RAMPS = ((2, 98), (2, 50), (50, 98), (2, 25), (25, 50), (50, 75), (75, 98))  # in percentiles
FOLDS, ROUNDS = 5, 40
MOST_CELLS, MOST_ROWS, LEAST_ROWS = 2**21, 2**14, 1000
MOST_SCORES = 1999


@dataclass(frozen=True)
class Intervals:
    """A residual's expected size is exp Σ weight·ramp. A ramp is a feature clipped to [0, 1]."""

    ramps: Encoder
    weights: tuple[float, ...]
    scores: tuple[float, ...]  # residuals over their sizes, sorted

    @classmethod
    def fitted(
        cls,
        encoder: Encoder,
        matrix: Array,
        predicted: Array,
        y: Array,
        blocks: Array,
        weight: Array,
        repeats: float = 1,
    ) -> Self:
        """From out-of-fold predictions, in which each row occurs `repeats` times.

        A row's score takes its size from a fit to the other `blocks` alone.
        """
        most = np.clip(MOST_CELLS // (len(RAMPS) * len(encoder.layout)), LEAST_ROWS, MOST_ROWS)
        rows = np.random.default_rng(0).permutation(len(y))[:most]
        repeats = 1 + (repeats - 1) * len(rows) / len(y)
        matrix, weight = np.column_stack([matrix[rows], predicted[rows]]), weight[rows]
        residuals, part = (y - predicted)[rows], blocks[rows] % FOLDS
        ramps = [r for f in (*encoder.layout, PREDICTION) for r in _ramps(f, matrix[:, f.slot])]
        values = _values(Encoder(tuple(ramps)), matrix, "float32")
        # The last fit sees every row, and so does one that would otherwise see none.
        seen = weight * np.maximum(part != np.arange(FOLDS + 1)[:, None], 1e-12)
        weights, sizes = _fit_sizes(values, np.abs(residuals), seen, repeats)
        scores = residuals / sizes[part, np.arange(len(rows))]
        count = min(round(weight.sum() ** 2 / (weight**2).sum() / repeats), MOST_SCORES)
        shares = (np.arange(count) + 0.5) / count
        scores = np.quantile(scores, shares, method="inverted_cdf", weights=weight)
        used = np.flatnonzero(weights)
        kept = Encoder(tuple(ramps[i] for i in used))
        unit = np.exp(np.mean(np.log(sizes[-1]) - values @ weights))
        return cls(kept, tuple(weights[used].tolist()), tuple((scores * unit).tolist()))

    def around(self, matrix: Array, predicted: Array, level: float) -> Array:
        """[low, high] of each row. They leave out equal tails, and never the prediction."""
        rank = math.floor((len(self.scores) + 1) * (1 - level) / 2 + 1e-9)
        if rank < 1:
            most = max(1000 * (len(self.scores) - 1) // (len(self.scores) + 1), 0) / 1000
            raise InputError(
                f"An interval of {level:g} needs {math.ceil(2 / (1 - level) - 1 - 1e-6):,} "
                f"validation residuals, and the study has {len(self.scores):,}, after any weights. "
                f"Ask for at most {most:g}."
            )
        values = _values(self.ramps, np.column_stack([matrix, predicted]), "float64")
        size = np.exp((values * self.weights).sum(axis=1))
        ends = min(self.scores[rank - 1], 0), max(self.scores[-rank], 0)
        return predicted + np.outer(ends, size)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Encoder.from_json(stored["ramps"]), (*stored["weights"],), (*stored["scores"],))


def _ramps(feature: Feature, cells: Array) -> list[Feature]:
    ends = [(0.0, 1.0)]
    if feature.reads == "number":
        ends = list(dict.fromkeys(map(tuple, np.percentile(feature.value(cells), RAMPS).tolist())))
    return [
        replace(feature, centre=low, gain=1 / (high - low), clip=False)
        for low, high in ends
        if feature.gain and high - low > 1e-150
    ]


def _values(ramps: Encoder, matrix: Array, dtype: str) -> Array:
    return ramps.transform(matrix, dtype).clip(0, 1) if ramps.layout else matrix[:, :0]


def _fit_sizes(values: Array, sizes: Array, seen: Array, repeats: float) -> tuple[Array, Array]:
    """Gamma regression by boosting, one fit for each row of weights in `seen`.

    Each round moves the weight of the ramp that best explains what is left. A new ramp must do so
    better than chance would. Returns the last fit's weights, and every fit's sizes for all rows.
    """
    fits, weights = np.arange(len(seen)), np.zeros((len(seen), values.shape[1]))
    seen = seen / seen.sum(axis=1, keepdims=True)
    count, logs = 1 / _mean(seen, seen) / repeats, np.zeros(seen.shape)
    sizes = sizes + (0.05 * sizes.mean() or 1e-300)  # so that exact rows do not draw it to 0
    means = seen @ values
    variances = np.maximum(seen @ values**2 - means**2, 1e-4)
    for _ in range(ROUNDS if values.size else 0):
        ratios = sizes * np.exp(-logs)
        left = np.minimum(ratios / _mean(ratios, seen), 6)  # one wild row proves little
        left -= _mean(left, seen)
        slopes = ((left * seen).astype(values.dtype) @ values) / variances
        gains = count * slopes**2 * variances / np.maximum(_mean(left**2, seen), 1e-9)
        gains *= gains > np.where(weights, 0.25, 2 * np.log(2 * values.shape[1]))  # in z²
        best = gains.argmax(axis=1)
        steps = 0.5 * slopes[fits, best].clip(-2, 2) * (gains[fits, best] > 0)
        if not steps.any():
            break
        weights[fits, best] += steps
        logs += steps[:, None] * values.T[best]
    return weights[-1], np.exp(logs) * _mean(sizes * np.exp(-logs), seen)


def _mean(values: Array, shares: Array) -> Array:
    return (values * shares).sum(axis=1, keepdims=True)
