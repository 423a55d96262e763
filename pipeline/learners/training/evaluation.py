"""The errors of a trial that takes steps, at its checkpoints and at its stopping point."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.core.scoring import Scorer
from pipeline.core.split import Rows, Split
from pipeline.core.trial import ERRORS, Fit, Score
from pipeline.learners.learner import Limits
from pipeline.learners.training.stopping import Stopper
from pipeline.model import Array

CURVE_ROWS = 512  # the curves of E_in and E_out use an even sample of at most this many rows
DIVERGED = 1e9  # times the loss of predicting zero

# From each fold's [rows, features] to its [outputs, rows], as the loss's `ensemble` gives them.
Predict = Callable[[Sequence[Array]], Sequence[Array]]


@dataclass
class History:
    """What is known of one trial while it trains."""

    stopper: Stopper
    # At the checkpoint to restore:
    state: Any = None  # from which its learner can restore the model
    val: Sequence[Array] = ()
    score: Score | None = None
    # At every checkpoint:
    errors: list[tuple[float, float, float]] = field(default_factory=list)  # E_in, E_val, E_out
    block_losses: list[Array] = field(default_factory=list)

    def unscored(self, limits: Limits) -> Fit | None:
        """The fit of a trial that has ended without a result, or None if it has one."""
        status = self.stopper.status or "diverged"
        late = status == "timed_out" and limits.deadline is not None and not limits.needs_result
        lost = status == "diverged" or late or not self.errors
        return Fit(Score(self.stopper.trial, status)) if lost else None


class Evaluator:
    def __init__(self, split: Split) -> None:
        self._folds, self._scorer = split.folds, Scorer(split)
        folds, exact = split.folds, split.test_weight is not None
        self._train = [_sample(fold.train) for fold in folds]
        self._test = [fold.test if exact else _sample(fold.test) for fold in folds]
        parts = zip(self._train, self._test, folds, strict=True)
        self.watched = [np.concatenate([train.x, test.x, f.val.x]) for train, test, f in parts]
        self._limit = DIVERGED * (1 + float(np.mean(folds[0].train.y ** 2)))
        self.final_seconds = 0.0  # about what `fit` will take, going by the last checkpoint

    def _mean_loss(self, outputs: Sequence[Array], rows: Sequence[Rows]) -> float:
        mean_loss, folds = self._scorer.mean_loss, zip(outputs, rows, strict=True)
        return float(np.mean([mean_loss(own[:, : len(r)], r) for own, r in folds]))

    def checkpoint(self, history: History, predict: Predict, state: Any) -> None:
        """Measures a trial at its next checkpoint. `predict` gets the rows that are `watched`."""
        began, scorer = time.perf_counter(), self._scorer
        outputs, tested = predict(self.watched), len(self._test[0])
        rest = [own[:, len(train) :] for own, train in zip(outputs, self._train, strict=True)]
        val = [own[:, tested:] for own in rest]
        E_in = self._mean_loss(outputs, self._train)
        stopper = history.stopper
        may_be_kept = stopper.trial.early or stopper.due == stopper.steps[-1]
        score, blocks = scorer.validate(stopper.trial, val, may_be_kept or scorer.split.of_format_2)
        if not E_in < self._limit or score.status == "diverged":
            stopper.status = "diverged"
            return
        if stopper.observe(score.error):
            history.state, history.val, history.score = state, val, score
        test = np.array([own[:, :tested] for own in rest])
        history.errors.append((E_in, score.E_val, scorer.out_of_sample(test, self._test[0])))
        history.block_losses.append(blocks)
        first = self._folds[0]
        share = (len(first.train) + len(first.test)) / len(self.watched[0])
        self.final_seconds = (time.perf_counter() - began) * share

    def fit(self, history: History, predict: Predict) -> Fit:
        """The errors on all rows, of the model at the stopping point."""
        assert history.score is not None
        score, train = history.stopper.score(history.score), [fold.train for fold in self._folds]
        test = np.array(predict([fold.test.x for fold in self._folds]))
        fit = self._scorer.fit(score, history.val, test, self._scorer.loss.ensemble(test))
        E_in = self._mean_loss(predict([rows.x for rows in train]), train)
        return replace(
            fit,
            metrics=fit.metrics | {"E_in": E_in},
            curves=dict(zip(ERRORS, zip(*history.errors, strict=True), strict=True)),
            block_losses=np.array(history.block_losses[0 if history.stopper.early else -1 :]),
        )


def _sample(rows: Rows) -> Rows:
    if len(rows) <= CURVE_ROWS:
        return rows
    return rows.take(np.arange(CURVE_ROWS) * (len(rows) - 1) // (CURVE_ROWS - 1))
