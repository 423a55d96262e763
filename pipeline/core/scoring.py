"""From any model's predictions to the errors that a fit records."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pipeline.core import metrics
from pipeline.core.decisions import usual_factors
from pipeline.core.losses import loss_function
from pipeline.core.metrics import FOR_CLASSES, FOR_NUMBERS, MEASURES, TWINS, Predicted, weighted
from pipeline.core.own_metrics import OwnMeasure, measure_for
from pipeline.core.split import Rows, Split, in_fewer_blocks
from pipeline.core.trial import Fit, HeldOut, Score, Trial
from pipeline.core.uncertainty import interval, validation_error
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.links import Factors

MOST_PREDICTED = 2**15  # out-of-fold values in a fit
PER_TRIAL = ("auc", "error_rate", "balanced_error")  # for classes, on D_v and on the test rows
# Equally likely values of the noise on a synthetic target, with a variance of exactly 1.
_QUANTILES = np.round([NormalDist().inv_cdf((k + 0.5) / 64) for k in range(64)], 6)
NOISE = _QUANTILES / _QUANTILES.std()


class Scorer:
    """Takes outputs as the loss's `ensemble` gives them, each [outputs, rows]."""

    def __init__(self, split: Split) -> None:
        self.split, self.loss = split, loss_function(split.classes, split.loss)
        self.measure = measure_for(split.metric, split.maximize)
        # The folds' validation rows, end to end.
        self.blocks = np.concatenate([fold.val_block for fold in split.scored])
        parts = [fold.val for fold in split.scored]
        weights = [rows.weight for rows in parts if rows.weight is not None]
        y = np.concatenate([rows.y for rows in parts])
        self.val = Rows(y[:, None][:, :0], y, np.concatenate(weights) if weights else None)
        self._ends = np.cumsum([len(rows) for rows in parts])[:-1]

    def check(self) -> None:
        """Refuse a metric that does not fit these rows."""
        name, classes, y = self.split.metric.label, self.split.classes, self.val.y
        kind = TWINS.get(name, name)
        signs = kind == "error_rate" and bool(np.isin(y, (-1, 1)).all())
        if kind in (FOR_NUMBERS if classes else (*FOR_CLASSES, "cost")) and (classes or not signs):
            raise InputError(
                f"metric={name} does not fit a target of {'classes' if classes else 'numbers'}. "
                f"Use {', '.join(FOR_CLASSES if classes else FOR_NUMBERS)}, or set data.task."
            )
        if self.measure is None:
            return
        guess = self.loss.constant(y)[:, None].repeat(len(y), axis=1)
        if math.isnan(self.error(guess, self.val)) and not isinstance(self.measure, OwnMeasure):
            raise InputError(f"metric={name} needs validation rows whose targets differ. Add rows.")

    @cached_property
    def _never_negative(self) -> bool:
        fold = self.split.scored[0]
        return bool(
            min(rows.y.min() for rows in (fold.train, self.val, self._noisy(fold.test))) >= 0
        )

    @cached_property
    def _variance(self) -> float:
        """Of all of D_v, since a few of its rows may have next to none."""
        y, weight = self.val.y, self.val.weight
        return float(np.average((y - np.average(y, weights=weight)) ** 2, weights=weight))

    def floored(self, outputs: Array) -> Array:
        """As `Model.floored`, so that what is scored is what would be delivered."""
        return outputs.clip(0, None) if self.split.never_negative else outputs

    def _predicted(
        self, outputs: Array, rows: Rows, block: Array | None = None, factors: Factors = None
    ) -> Predicted:
        split = self.split
        values = outputs if split.classes else self.loss.link(self.floored(outputs))
        weight, factors = None if split.balanced else _weight(rows), factors or split.factors
        return Predicted(
            values, rows.y, weight, block, factors, split.positive, self._variance, split.labels
        )

    def losses(self, outputs: Array, rows: Rows) -> Array:
        return weighted(self.loss.losses(self.floored(outputs), rows.y), _weight(rows))

    def mean_loss(self, outputs: Array, rows: Rows) -> float:
        return float(self.losses(outputs, rows).sum() / len(rows))

    def errors(self, outputs: Array, rows: Rows, block: Array, factors: Factors = None) -> Array:
        """Each row's part in what choices go by: the metric, or else the loss."""
        if self.measure is None:
            return self.losses(outputs, rows)
        return self.measure.losses(self._predicted(outputs, rows, block, factors))

    def error(self, outputs: Array, rows: Rows) -> float:
        """Their mean."""
        if self.measure is None:
            return self.mean_loss(outputs, rows)
        return self.measure.error(self._predicted(outputs, rows))

    def validate(
        self, trial: Trial, val: Sequence[Array], resampled: bool = True
    ) -> tuple[Score, Array]:
        """The score of each fold's outputs, and each block's total of `errors`.

        Unless those will be `resampled`, a user's metric is called once, and not for each block.
        """
        pooled = np.concatenate(val, axis=1)
        losses = self.losses(pooled, self.val)
        E_val, se = validation_error(np.split(losses, self._ends))
        score = Score(trial, "complete", E_val, se)
        if self.measure and math.isfinite(E_val):
            if resampled or not isinstance(self.measure, OwnMeasure):
                losses = self.errors(pooled, self.val, self.blocks)
            else:
                losses = np.full(len(losses), self.error(pooled, self.val))
            se = validation_error(np.split(losses, self._ends))[1]
            score = replace(score, metric=float(losses.mean()), metric_se=se)
        score = score if math.isfinite(E_val + score.error + se) else Score(trial, "diverged")
        return score, np.bincount(self.blocks, losses, minlength=self.split.blocks)

    def _noisy(self, test: Rows) -> Rows:
        """A synthetic target's test rows at each value of the noise, with their weights."""
        if self.split.test_weight is None:
            return test
        y = (test.y[:, None] + NOISE * math.sqrt(self.split.noise_variance)).ravel()
        return Rows(y[:, None][:, :0], y, self.split.test_weight.repeat(len(NOISE)))

    def out_of_sample(self, outputs: Array, test: Rows) -> float:
        """E_out from [..., outputs, test rows], averaged over any members."""
        weights = self.split.test_weight
        if weights is not None and self.loss.kind == "squared":  # the noise just adds on
            means = (self.loss.losses(outputs, test.y) * weights).sum(axis=-1)
            return float(means.mean() + self.split.noise_variance)
        rows = self._noisy(test)
        losses = self.losses(outputs.repeat(len(rows) // len(test), axis=-1), rows)
        return float(losses.mean(axis=-1).mean())

    def _tested(self, outputs: Array, factors: Factors = None) -> Predicted:
        rows = self._noisy(self.split.scored[0].test)
        outputs = outputs.repeat(len(rows) // outputs.shape[1], axis=1)
        if self.split.test_weight is not None and isinstance(self.measure, OwnMeasure):
            # It may take no weights, so it gets rows as often as their weights say.
            even = np.searchsorted(
                np.cumsum(self.split.test_weight.repeat(len(NOISE))),
                (np.arange(4001) + 0.5) / 4001 * len(NOISE),
            )
            outputs, rows = outputs[:, even], Rows(rows.x[even], rows.y[even])
        return replace(
            self._predicted(outputs, rows, self.split.test_block, factors), variance=None
        )

    def _metrics(self, p: Predicted, names: Sequence[str], suffix: str) -> dict[str, float]:
        """The named metrics and the study's own, where these rows give them a value."""
        chosen = {name: MEASURES[name] for name in names}
        if self.measure:
            chosen[self.split.metric.label] = self.measure
        found = {name + suffix: m.show(m.error(p)) for name, m in sorted(chosen.items())}
        return {key: value for key, value in found.items() if math.isfinite(value)}

    def fit(self, score: Score, val: Sequence[Array], test: Array, delivered: Array) -> Fit:
        """`test` has each fold's member on the test rows, and `delivered` the model to deliver."""
        pooled, names = np.concatenate(val, axis=1), PER_TRIAL if self.split.classes else ()
        found = {"E_val": score.E_val, "E_out": self.out_of_sample(test, self.split.scored[0].test)}
        if names or self.measure:
            each = [self._metrics(self._tested(member), names, "_out") for member in test]
            found |= {key: float(np.mean([m.get(key, math.nan) for m in each])) for key in each[0]}
            found |= self._metrics(self._predicted(pooled, self.val), names, "_val")
        predictions = pooled[:, predicted_rows(self.split)].copy()
        return Fit(score, found, self.held_out(delivered), predictions=predictions)

    def exact_fit(self, trial: Trial, val: Sequence[Array], test: Array, delivered: Array) -> Fit:
        """For a model that takes no steps."""
        score, blocks = self.validate(trial, val)
        if score.status == "diverged":
            return Fit(score)
        score = replace(score, steps=(0,), curve=(score.error,))
        return replace(self.fit(score, val, test, delivered), block_losses=blocks[None])

    def held_out(self, outputs: Array, factors: Factors = None, by_class: bool = False) -> HeldOut:
        split, test = self.split, self.split.scored[0].test
        E_out, exact = self.out_of_sample(outputs, test), split.test_weight is not None
        ends = (E_out, E_out) if exact else interval(self.losses(outputs, test), split.test_block)
        usual = FOR_CLASSES if split.classes else list(FOR_NUMBERS)[: 3 + self._never_negative]
        p = self._tested(outputs, factors)
        found = self._metrics(p, list(usual), "_out")
        if by_class and split.classes:
            found |= metrics.by_class(p)
        if self.measure and not exact and f"{split.metric.label}_out" in found:
            span = interval(self.measure.losses(p), split.test_block, self.measure.bounds[0] == 0)
            found |= zip(
                ("metric/low", "metric/high"), sorted(map(self.measure.show, span)), strict=True
            )
        return HeldOut(E_out, *ends, dict(sorted(found.items())))


def _weight(rows: Rows) -> Array | None:
    return None if rows.weight is None else rows.weight / rows.weight.mean()


def predicted_rows(split: Split) -> slice:
    """Which of the folds' validation rows, end to end, a fit keeps predictions for."""
    values = split.sizes.outputs * sum(len(fold.val) for fold in split.scored)
    return slice(None, None, -(-values // MOST_PREDICTED))


def for_its_metric(split: Split) -> Split:
    """The split with the factors and the blocks that its metric calls for."""
    measure = measure_for(split.metric, split.maximize)
    if not isinstance(measure, OwnMeasure):
        return replace(split, factors=usual_factors(split, decides=False))
    return replace(in_fewer_blocks(split), factors=usual_factors(split, measure.takes_decisions))
