"""How much a choice flatters its E_val, and which differences are more than luck."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.result import Comparison, Estimate
from pipeline.core.trial import Fit
from pipeline.model import Array
from pipeline.model.portable import weighted_sums
from pipeline.selection.rules import finished, winner

RESAMPLES = 1000
FEWEST_BLOCKS = 6  # fewer all favour one of two equal models more than 2.5% of the time


class Bootstrap:
    """Bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018).

    Each resample of the validation blocks picks its own winner among all (trial, step) pairs, and
    scores it on the blocks that it left out, which had no say in that choice.
    """

    def __init__(self, block_rows: Array, seed: int) -> None:
        present = block_rows > 0
        self.can_tell = bool(present.sum() >= FEWEST_BLOCKS)
        rng = np.random.default_rng([seed, RESAMPLES])
        drawn = rng.multinomial(present.sum(), present / present.sum(), RESAMPLES)
        left = (drawn == 0) & present
        usable = left.any(axis=1)
        if not usable.any():  # a single block: there is nothing to leave out
            left, usable = drawn > 0, ~usable
        drawn, left = drawn[usable], left[usable]
        self.drawn, self.left = drawn.astype(float), left  # [resamples, blocks]
        self._rows = block_rows
        self._left = left / (left @ block_rows)[:, None]

    def winners_errors(self, block_losses: Iterable[Array | None]) -> Array:
        """Each resample's held-out error, from every trial's [steps, blocks], one at a time."""
        best, errors = np.full(len(self.drawn), np.inf), np.zeros(len(self.drawn))
        for losses in (losses for losses in block_losses if losses is not None):
            inside = weighted_sums(self.drawn, losses)
            step, lowest = inside.argmin(axis=1), inside.min(axis=1)
            won = lowest < best
            best[won] = lowest[won]
            errors[won] = (self._left[won] * losses[step[won]]).sum(axis=1)
        return errors

    def gain(self, ours: Array, theirs: Array) -> Estimate:
        """How much lower our held-out errors are. From too few blocks, it may always be 0.

        One wild loss stretches one tail of the resamples without limit, so both ends lie as far
        from the median as the nearer one does. The mean, which the wild loss moves, stays inside.
        """
        gain, median = Estimate.of(theirs - ours), float(np.median(theirs - ours))
        reach = min(median - gain.low, gain.high - median)
        inside = [median - reach, median + reach, gain.mean, *([] if self.can_tell else [0.0])]
        return replace(gain, low=min(inside), high=max(inside))

    def compare(
        self, ours: Array, baselines: Mapping[str, Sequence[Fit]], metric: str = ""
    ) -> dict[str, Comparison]:
        """Each baseline against our errors on the rows that each resample leaves out."""
        found = {}
        for name, fits in baselines.items():
            if finished(fits):
                theirs = self.winners_errors(fit.block_losses for fit in fits)
                best, gain = winner(fits, "min"), self.gain(ours, theirs)
                assert best.final is not None
                found[name] = Comparison(
                    best.score.E_val,
                    best.final.E_out,
                    gain.low,
                    gain.high,
                    best.metrics.get(f"{metric}_val"),
                    best.final.metrics.get(f"{metric}_out"),
                )
        return found

    def deviations(self, block_losses: Array) -> Array:
        """[resamples, models]: how far each model's mean loss lies from that on all rows."""
        means = weighted_sums(self.drawn, block_losses) / (self.drawn @ self._rows)[:, None]
        return means - block_losses.sum(axis=1) / self._rows.sum()

    def shares(self, block_losses: Array) -> tuple[Array, Array]:
        """For each of [models, blocks], the share of resamples in which its loss is the lowest,
        and the share in which it does as well as the model that is best on all rows.

        A t-test would not do: gaps that a few rows dominate never pass it, however large.
        """
        best = block_losses[block_losses.sum(axis=1).argmin()]
        gaps = weighted_sums(self.drawn, block_losses - best)
        lowest = np.bincount(gaps.argmin(axis=1), minlength=len(block_losses)) / len(gaps)
        return lowest, np.maximum((gaps <= 0).mean(axis=0), not self.can_tell)
