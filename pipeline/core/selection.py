"""Choosing a trial, and finding how much that choice flatters its E_val."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.settings.space import DOMAINS, Choice, Dimension, Interval, Params, ends
from pipeline.settings.study import Rule
from pipeline.split import Array
from pipeline.trial import Score

RESAMPLES = 1000
FEWEST_BLOCKS = 6  # fewer all favour one of two equal models more than 2.5% of the time
EDGE = 0.05  # the share of an interval, at each end, that counts as its edge


def candidates(scores: Iterable[Score]) -> list[Score]:
    """Finished trials or, if there is none, those that the timeout cut short."""
    usable = [score for score in scores if np.isfinite(score.E_val)]
    return [score for score in usable if score.status == "complete"] or usable


def choose(scores: Iterable[Score], rule: Rule) -> Score:
    """The lowest E_val, or the most regularised trial within one standard error of it."""
    pool = candidates(scores)
    best = min(pool, key=lambda score: (score.E_val, score.trial.number))
    if rule == "min":
        return best
    close = [score for score in pool if score.E_val <= best.E_val + best.E_val_se]
    return min(close, key=lambda s: (*_complexity(s.trial.params), s.E_val, s.trial.number))


def _complexity(params: Params) -> tuple[float, ...]:
    keys = ("C", "order", "depth", "width")
    return -float(params.get("lam", 0)), *(float(params.get(key, 0)) for key in keys)


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Array) -> "Estimate":
        low, high = np.quantile(draws, [0.025, 0.975])
        return cls(float(draws.mean()), float(low), float(high))


class Bootstrap:
    """Bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018).

    Each resample of the validation blocks picks its own winner among all (trial, step) pairs, and
    scores it on the blocks that it left out, which had no say in that choice.
    """

    def __init__(self, block_rows: Array, seed: int) -> None:
        present = block_rows > 0
        self._can_tell = bool(present.sum() >= FEWEST_BLOCKS)
        rng = np.random.default_rng([seed, RESAMPLES])
        drawn = rng.multinomial(present.sum(), present / present.sum(), RESAMPLES)
        left = (drawn == 0) & present
        usable = left.any(axis=1)
        if not usable.any():  # a single block: there is nothing to leave out
            left, usable = drawn > 0, ~usable
        drawn, left = drawn[usable], left[usable]
        self._drawn = drawn / (drawn @ block_rows)[:, None]
        self._left = left / (left @ block_rows)[:, None]

    def winners_errors(self, block_losses: Iterable[Array]) -> Array:
        """Each resample's held-out error, from every trial's [steps, blocks], one at a time."""
        best, errors = np.full(len(self._drawn), np.inf), np.zeros(len(self._drawn))
        for losses in block_losses:
            inside = self._drawn @ losses.T
            step, lowest = inside.argmin(axis=1), inside.min(axis=1)
            won = lowest < best
            best[won] = lowest[won]
            errors[won] = (self._left[won] * losses[step[won]]).sum(axis=1)
        return errors

    def gain(self, ours: Array, theirs: Array) -> Estimate:
        """How much lower our held-out errors are. From too few blocks, it may always be 0."""
        gain = Estimate.of(theirs - ours)
        if self._can_tell:
            return gain
        return replace(gain, low=min(gain.low, 0.0), high=max(gain.high, 0.0))

    def indistinguishable(self, block_losses: Array) -> Array:
        """Which of [models, blocks] do as well as the best in at least 2.5% of the resamples.

        A t-test would not do: gaps that a few rows dominate never pass it, however large.
        """
        gaps = block_losses - block_losses[block_losses.sum(axis=1).argmin()]
        return ((self._drawn @ gaps.T <= 0).mean(axis=0) >= 0.025) | (not self._can_tell)


def widened(lam: float, dimension: Dimension) -> Dimension | None:
    """The dimension extended past the edge at which λ lies, if it lies at one that can move."""
    low, high = ends(dimension)
    if low == high:
        return None
    if isinstance(dimension, Choice):
        beyond: Sequence[float] = ()
        if lam == high:
            beyond = (high * 10, high * 100)
        elif lam == low > 0:
            beyond = (low / 100, low / 10)
        values = sorted({*map(float, dimension.values), *(float(f"{v:.3g}") for v in beyond)})
        return Choice(values=tuple(values)) if beyond else None
    position = (
        np.log(lam / low) / np.log(high / low) if dimension.log else (lam - low) / (high - low)
    )
    wider: Interval | None = None
    if position > 1 - EDGE:
        wider = replace(dimension, high=min(high * 100, DOMAINS["lam"].most))
    elif position < EDGE and low > 0:
        wider = replace(dimension, low=low / 100)
    return wider
