"""Choosing an ensemble and a threshold by any metric, from out-of-fold predictions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline.core.result import Estimate
from pipeline.core.scoring import Scorer, predicted_rows
from pipeline.core.trial import Fit
from pipeline.errors import InputError
from pipeline.model import Array, portable
from pipeline.model.links import Factors, above, threshold_of
from pipeline.selection.bootstrap import Bootstrap

SIZES = (1, 3, 8, 20)  # of the plain means of the best trials, which rival the greedy ensemble
REPEATED = 48  # resamples that choose their own ensemble: each takes several passes over the rows
THRESHOLDS = 99


@dataclass(frozen=True)
class MetricEstimate:
    """A model's errors on the rows that each resample leaves out."""

    errors: Array  # by what choices go by
    losses: Array
    E_val: float
    factors: Factors = None
    excess: float = 0.0  # by which `errors` overstate a metric
    slope: float = 0.0  # how much the metric moves with the loss

    def metric(self, saved_loss: float) -> Estimate:
        return Estimate.of(self.errors - self.excess - self.slope * saved_loss)


class OutOfFold:
    """A pool of fits' predictions, on the validation rows that fits keep them for."""

    def __init__(self, pool: Sequence[Fit], scorer: Scorer, bootstrap: Bootstrap) -> None:
        self._scorer, self._bootstrap, kept = scorer, bootstrap, predicted_rows(scorer.split)
        self._rows, self._block = scorer.val.take(kept), scorer.blocks[kept]
        self._sizes = np.bincount(self._block, minlength=scorer.split.blocks)
        outputs = np.array([fit.predictions for fit in pool])
        self._values = portable.exp(outputs) if scorer.split.classes else outputs
        self.totals = np.array([self._errors(own) for own in outputs])  # [fits, blocks]

    def together(self, shares: Array) -> Array:
        mean = sum(shares[i] * self._values[i] for i in np.flatnonzero(shares))
        return portable.log(mean) if self._scorer.split.classes else np.asarray(mean)

    def _by_block(self, losses: Array) -> Array:
        return np.bincount(self._block, losses, len(self._sizes))

    def _errors(self, outputs: Array, factors: Factors = None) -> Array:
        return self._by_block(self._scorer.errors(outputs, self._rows, self._block, factors))

    def left_out(self, totals: Array) -> Array:
        """[resamples, models] of means over the rows that each resample leaves out."""
        left = self._bootstrap.left.astype(float)
        return portable.weighted_sums(left, totals) / np.maximum(left @ self._sizes, 1)[:, None]

    def _error(self, shares: Array, counts: Array) -> float:
        """Of an ensemble, with each block counted so many times. Some rows give a metric none."""
        rows = np.repeat(np.arange(len(self._block)), counts.astype(int)[self._block])
        with suppress(InputError), np.errstate(all="ignore"):
            return self._scorer.error(self.together(shares)[:, rows], self._rows.take(rows))
        return math.nan

    def _best(self, counts: Array, greedy: Array) -> Array:
        rank = portable.weighted_sums(counts[None], self.totals)[0].argsort(kind="stable").argsort()
        options = [greedy, *((rank < size) / size for size in SIZES if size <= len(rank))]
        return min(options, key=lambda shares: self._error(shares, counts))

    def choose(self, greedy: Array) -> tuple[Array, float, Array]:
        """The ensemble's shares, its error, and what it gains on its members in each resample.

        `greedy` has the shares that the squared error or log loss would choose, on all rows and
        then in each resample. The gain is net of the luck in having been chosen.
        """
        every, bootstrap = np.ones(len(self._sizes)), self._bootstrap
        shares = self._best(every, greedy[0])
        resamples = zip(bootstrap.drawn[:REPEATED], bootstrap.left, greedy[1:], strict=False)
        gaps = [
            self._error(self._best(drawn, own), left) - self._error(shares, left)
            for drawn, left, own in resamples
        ]
        luck = np.mean([gap for gap in gaps if math.isfinite(gap)] or [0.0])
        gain = (self.totals.T * shares).sum(axis=1) - self._errors(self.together(shares))
        return shares, self._error(shares, every), self.left_out(gain[None])[:, 0] - luck

    def estimate(self, shares: Array, raw: float, errors: Array, tune: bool) -> MetricEstimate:
        """Of an ensemble whose metric is `raw` on all rows. `tune` also chooses its threshold."""
        luck = self._luck(shares, raw, float(errors.mean()))
        losses, slope = self._loss(shares, luck)
        excess, factors = float(errors.mean()) - raw - luck, self._scorer.split.factors
        if tune and (usual := threshold_of(factors)):
            threshold, gain = self._threshold(shares, usual)
            errors, factors = errors - gain, above(threshold)
        return MetricEstimate(errors, losses, float(losses.mean()), factors, excess, slope)

    def _threshold(self, shares: Array, usual: float) -> tuple[float, Array]:
        """The median of the resamples' best thresholds if they beat the usual one on the rows left
        out, and what that gains in each resample."""
        outputs = self.together(shares)
        chances = np.sort(portable.exp(outputs[1]))
        middles = ((chances[1:] + chances[:-1]) / 2)[:: -(-len(chances) // THRESHOLDS)]
        options = np.array([usual, *np.unique(middles)])
        totals = np.array([self._errors(outputs, above(option)) for option in options])
        best = portable.weighted_sums(self._bootstrap.drawn, totals).argmin(axis=1)
        left = self.left_out(totals)
        gain = left[:, 0] - left[np.arange(len(best)), best]
        if gain.mean() <= 0:
            return float(options[0]), 0 * gain
        return float(np.sort(options[best])[len(best) // 2]), gain

    def _luck(self, shares: Array, raw: float, left_out: float) -> float:
        """How much `raw` flatters the ensemble, by the .632+ rule (Efron and Tibshirani, 1997).

        A resample holds 63.2% of the rows, so by a noisy metric it chooses worse than all rows do,
        and `left_out` is too high. It is right only where predictions are no better than chance.
        """
        outputs, gap = self.together(shares), left_out - raw
        shuffled = outputs[:, np.random.default_rng(0).permutation(outputs.shape[1])]
        room = self._scorer.error(shuffled, self._rows) - raw
        return gap * 0.632 / (1 - 0.368 * (gap / room if 0 <= gap < room else 1))

    def _loss(self, shares: Array, luck: float) -> tuple[Array, float]:
        """The ensemble's loss in each resample, given the `luck` in its metric; and how much the
        metric moves with the loss. Both follow from how the two vary among likely winners."""
        wins = portable.weighted_sums(self._bootstrap.drawn, self.totals).argmin(axis=1)
        odds = np.bincount(wins, minlength=len(shares)) + 0.01
        each = np.array([self._losses(own) for own in np.eye(len(shares))])
        losses, errors = (
            (t - np.average(t, 0, odds)) * np.sqrt(odds)[:, None] for t in (each, self.totals)
        )
        shared = max(float((losses * errors).sum()), 0.0)
        by_error, by_loss = (shared and shared / float((t * t).sum()) for t in (errors, losses))
        return self.left_out(self._losses(shares)[None])[:, 0] + by_error * luck, by_loss

    def _losses(self, shares: Array) -> Array:
        return self._by_block(self._scorer.losses(self.together(shares), self._rows))
