"""The errors of a job's trials, at checkpoints and at their stopping points."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.core.scoring import Scorer
from pipeline.core.split import Rows
from pipeline.core.trial import ERRORS, Fit, Score
from pipeline.learners.training.job import Forward, Job
from pipeline.learners.training.stopping import Stopper
from pipeline.model import Array

CURVE_ROWS = 512  # the curves of E_in and E_out use an even sample of at most this many rows
DIVERGED = 1e9  # times the loss of predicting zero


@dataclass
class History:
    """What is known of one trial while it trains."""

    stopper: Stopper
    # At the checkpoint to restore:
    weights: Array = field(default_factory=lambda: np.zeros(0))
    val: Sequence[Array] = ()
    score: Score | None = None
    # At every checkpoint:
    errors: list[tuple[float, float, float]] = field(default_factory=list)  # E_in, E_val, E_out
    block_losses: list[Array] = field(default_factory=list)


class Evaluator:
    def __init__(self, job: Job, forward: Forward) -> None:
        self._job, self._forward, self._scorer = job, forward, Scorer(job.split)
        folds, exact = job.split.folds, job.split.test_weight is not None
        self._train = [_sample(fold.train) for fold in folds]
        self._test = [fold.test if exact else _sample(fold.test) for fold in folds]
        parts = zip(self._train, self._test, folds, strict=True)
        self._watched = [np.concatenate([train.x, test.x, f.val.x]) for train, test, f in parts]
        self._limit = DIVERGED * (1 + float(np.mean(folds[0].train.y ** 2)))
        self.final_seconds = 0.0  # about what `fit` will take, going by the last checkpoint

    def _outputs(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        """Each fold's [outputs, rows] in the target's unit, with its copies as one ensemble."""
        folds = zip(self._forward(weights, inputs), *self._job.target_scale, strict=True)
        ensemble = self._scorer.loss.ensemble
        return [ensemble(copies) * scale + shift for copies, shift, scale in folds]

    def _mean_loss(self, outputs: Sequence[Array], rows: Sequence[Rows]) -> float:
        mean_loss, folds = self._scorer.mean_loss, zip(outputs, rows, strict=True)
        return float(np.mean([mean_loss(own[:, : len(r)], r) for own, r in folds]))

    def checkpoint(self, history: History, weights: Array) -> None:
        """Measure a trial whose weights have reached its next checkpoint."""
        began, scorer = time.perf_counter(), self._scorer
        outputs, tested = self._outputs(weights, self._watched), len(self._test[0])
        rest = [own[:, len(train) :] for own, train in zip(outputs, self._train, strict=True)]
        val = [own[:, tested:] for own in rest]
        E_in = self._mean_loss(outputs, self._train)
        score, blocks = scorer.validate(history.stopper.trial, val)
        if not E_in < self._limit or score.status == "diverged":
            history.stopper.status = "diverged"
            return
        if history.stopper.observe(score.error):
            history.weights, history.val, history.score = weights, val, score
        test = np.array([own[:, :tested] for own in rest])
        history.errors.append((E_in, score.E_val, scorer.out_of_sample(test, self._test[0])))
        history.block_losses.append(blocks)
        first = self._job.split.folds[0]
        share = (len(first.train) + len(first.test)) / len(self._watched[0])
        self.final_seconds = (time.perf_counter() - began) * share

    def fit(self, history: History) -> Fit:
        """The errors on all rows, with the weights at the stopping point."""
        assert history.score is not None
        job, weights, score = self._job, history.weights, history.stopper.score(history.score)
        test = np.array(self._outputs(weights, [fold.test.x for fold in job.split.folds]))
        fit = self._scorer.fit(score, history.val, test, self._scorer.loss.ensemble(test))
        train = [fold.train for fold in job.split.folds]
        E_in = self._mean_loss(self._outputs(weights, [rows.x for rows in train]), train)

        params, (shift, scale) = score.trial.params, job.target_scale
        gamma = job.penalty.factors(job.architecture.degree)
        swept = {key: float(params[key]) for key in job.penalty.space_keys}
        values = job.penalty.value(weights.astype(float).reshape(-1, len(gamma)), **swept)
        omega = (gamma * values).sum(axis=1).reshape(len(weights), -1).mean(axis=1)
        E_aug = E_in + float(params["lam"]) * float(np.mean(omega * job.loss_unit / job.counts))
        parameters = float(job.architecture.parameters)
        return replace(
            fit,
            metrics=fit.metrics | {"E_in": E_in, "E_aug": E_aug, "parameters": parameters},
            curves=dict(zip(ERRORS, zip(*history.errors, strict=True), strict=True)),
            block_losses=np.array(history.block_losses[0 if history.stopper.early else -1 :]),
            weights={"weights": weights, "shift": shift, "scale": scale},
        )


def _sample(rows: Rows) -> Rows:
    if len(rows) <= CURVE_ROWS:
        return rows
    return rows.take(np.arange(CURVE_ROWS) * (len(rows) - 1) // (CURVE_ROWS - 1))
