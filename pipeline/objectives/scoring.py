"""From any model's predictions to the errors that a fit records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.objectives.losses import objective_for
from pipeline.objectives.metrics import interval, validation_error
from pipeline.split import Array, Split
from pipeline.trial import Fit, HeldOut, Score, Trial

MOST_PREDICTED = 2**15  # out-of-fold values in a fit


class Scorer:
    """Takes outputs as the objective's `ensemble` gives them, each [outputs, rows]."""

    def __init__(self, split: Split) -> None:
        self.split, self.objective = split, objective_for(split.classes)
        self._blocks = np.concatenate([fold.val_block for fold in split.scored])

    def validate(self, val: Sequence[Array]) -> tuple[float, float, Array]:
        """E_val, its standard error and each block's total loss, from each fold's outputs."""
        folds = zip(val, self.split.scored, strict=True)
        losses = [self.objective.losses(outputs, fold.val.y) for outputs, fold in folds]
        totals = np.bincount(self._blocks, np.concatenate(losses), minlength=self.split.blocks)
        return *validation_error(losses), totals

    def out_of_sample(self, losses: Array) -> float:
        """E_out from [..., test rows] losses, averaged over any members."""
        weights = self.split.test_weight
        means = losses.mean(axis=-1) if weights is None else (losses * weights).sum(axis=-1)
        return float(means.mean() + self.split.noise_variance)

    def fit(self, score: Score, val: Sequence[Array], test: Array, delivered: Array) -> Fit:
        """`test` has each fold's member on the test rows, and `delivered` the model to deliver."""
        objective, y = self.objective, self.split.scored[0].test.y
        pooled = np.concatenate(val, axis=1)
        val_y = np.concatenate([fold.val.y for fold in self.split.scored])
        each = [objective.metrics(member, y) for member in test]
        metrics = {
            "E_val": score.E_val,
            "E_out": self.out_of_sample(objective.losses(test, y)),
            **{f"{key}_out": float(np.mean([member[key] for member in each])) for key in each[0]},
            **{f"{key}_val": value for key, value in objective.metrics(pooled, val_y).items()},
        }
        predictions = pooled[:, predicted_rows(self.split)].copy()
        return Fit(score, metrics, self.held_out(delivered), predictions=predictions)

    def exact_fit(self, trial: Trial, val: Sequence[Array], test: Array, delivered: Array) -> Fit:
        """For a model that takes no steps."""
        E_val, se, blocks = self.validate(val)
        if not np.isfinite(E_val):
            return Fit(Score(trial, "diverged"))
        score = Score(trial, "complete", E_val, se, 0, (0,), (E_val,))
        return replace(self.fit(score, val, test, delivered), block_losses=blocks[None])

    def held_out(self, outputs: Array) -> HeldOut:
        y = self.split.scored[0].test.y
        losses = self.objective.losses(outputs, y)
        E_out, exact = self.out_of_sample(losses), self.split.test_weight is not None
        low, high = (E_out, E_out) if exact else interval(losses, self.split.test_block)
        metrics = {
            f"{key}_out": value for key, value in sorted(self.objective.metrics(outputs, y).items())
        }
        return HeldOut(E_out, low, high, metrics)


def predicted_rows(split: Split) -> slice:
    """Which of the folds' validation rows, end to end, a fit keeps predictions for."""
    values = split.sizes.outputs * sum(len(fold.val) for fold in split.scored)
    return slice(None, None, -(-values // MOST_PREDICTED))
