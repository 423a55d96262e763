"""When a trial stops: at its budget, by early stopping, or by pruning. Only D_v has a say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.settings.search import Pruner, Stopping
from pipeline.core.settings.space import Params
from pipeline.core.trial import Score, Status, Trial


def checkpoints(budget: int, count: int) -> list[int]:
    """Steps at which errors are measured: closer together early on, where they change fastest."""
    return sorted(set(_planned(budget, count)))


def _planned(budget: int, count: int) -> list[int]:
    """The same shares of any budget. In a small one, several of them round to one step."""
    return [-(-budget * k * k // (count * count)) for k in range(1, count + 1)]


def pruning_thresholds(
    earlier: Sequence[Score], pruner: Pruner, stopping: Stopping | None
) -> tuple[float, ...]:
    """For each planned checkpoint, the best error so far that `keep` of finished trials beat.

    Trials are compared at equal shares of their budgets, which is where their schedules agree.
    Without `stopping` they set their own checkpoints, and the longest stands for the budget. Their
    reports may be of anything, such as a running mean, so the latest counts and not the best.
    """
    finished = [s for s in earlier if s.status == "complete" and s.curve]
    if pruner.kind == "none" or len(finished) < 4:
        return ()
    if not stopping and (finished[0].values or not _reports_agree(finished)):
        return ()
    longest = max((s.steps for s in finished), key=len)
    steps = np.arange(1, stopping.checkpoints + 1) if stopping else np.array(longest)
    if (count := len(steps)) == 1:
        return ()
    curves = [_as_planned(s, count) if stopping else s.curve for s in finished]
    shares = (steps / steps[-1]) ** (2 if stopping else 1)
    padded = np.array([(*curve, *[np.inf] * count)[:count] for curve in curves])
    lowest = np.minimum.accumulate(padded, axis=1)
    so_far = lowest if stopping else np.where(np.isfinite(padded), padded, lowest)
    thresholds = np.quantile(so_far, pruner.keep, axis=0)
    thresholds[shares < pruner.warmup] = np.inf
    if not stopping:
        thresholds[-1] = np.inf  # nothing is left to save
    return tuple(thresholds.tolist())


def _reports_agree(finished: Sequence[Score]) -> bool:
    """Whether better reports go with better results. One may be a loss, and the other a score."""
    ranks = np.argsort([(score.curve[-1], score.error) for score in finished], 0).argsort(0)
    return bool((ranks - ranks.mean()).prod(axis=1).sum() > 0)


def _as_planned(score: Score, count: int) -> list[float]:
    errors = dict(zip(score.steps, score.curve, strict=True))
    planned = _planned(int(score.trial.params["iterations"]), count)
    return [errors.get(step, np.inf) for step in planned]


def own_thresholds(
    thresholds: tuple[float, ...], params: Params, stopping: Stopping | None
) -> tuple[float, ...]:
    """One for each checkpoint that a trial with these params has."""
    if not (stopping and thresholds):
        return thresholds
    planned = _planned(int(params["iterations"]), stopping.checkpoints)
    return tuple(dict(zip(planned, thresholds, strict=True)).values())


def as_ranked(score: Score, stopping: Stopping | None) -> Score:
    """The score for a sampler. Without `stopping` a trial makes its own reports, which need not
    compare with final errors, so one that ended early ranks last."""
    return score if stopping or score.status == "complete" else Score(score.trial, "pruned")


class Stopper:
    """Follows one trial's error on D_v."""

    def __init__(self, trial: Trial, stopping: Stopping) -> None:
        self.trial, self._stopping = trial, stopping
        self.early = stopping.kind == "early" and trial.early
        self.steps = checkpoints(int(trial.params["iterations"]), stopping.checkpoints)
        self.curve: list[float] = []
        self.best = 0  # the checkpoint to restore
        self.status: Status | None = None

    @property
    def due(self) -> int:
        return self.steps[len(self.curve)]

    def observe(self, error: float) -> bool:
        """Take the next checkpoint's error, and say whether its weights are the ones to keep."""
        now = len(self.curve)
        self.curve.append(error)
        if not self.early or error < self.curve[self.best]:
            self.best = now
        if now + 1 == len(self.steps) or now - self.best >= self._stopping.patience:
            self.status = "complete"
        elif self.trial.thresholds and min(self.curve) > self.trial.thresholds[now]:
            self.status = "pruned"
        elif self.steps[now] == self.trial.cut:
            self.status = "timed_out"
        return self.best == now

    def score(self, kept: Score) -> Score:
        """The trial's score: `kept`, that of the restored checkpoint, with the status and curve."""
        assert self.status is not None
        reached, curve = tuple(self.steps[: len(self.curve)]), tuple(self.curve)
        return replace(
            kept, status=self.status, step=reached[self.best], steps=reached, curve=curve
        )
