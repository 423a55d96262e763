"""When a trial stops: at its budget, by early stopping, or by pruning. Only D_v has a say."""

from collections.abc import Sequence

import numpy as np

from pipeline.settings.search import Pruner, Stopping
from pipeline.trial import Score, Status, Trial


def checkpoints(budget: int, count: int) -> list[int]:
    """Steps at which errors are measured: closer together early on, where they change fastest."""
    return sorted({-(-budget * k * k // (count * count)) for k in range(1, count + 1)})


def pruning_thresholds(
    earlier: Sequence[Score], pruner: Pruner, stopping: Stopping
) -> tuple[float, ...]:
    """For each checkpoint, the best E_val so far that only `keep` of finished trials got under.

    Trials are compared at equal shares of their budgets, which is where their schedules agree.
    """
    curves = [s.curve for s in earlier if s.status == "complete"]
    count = stopping.checkpoints
    if pruner.kind == "none" or len(curves) < 4 or count == 1:
        return ()
    padded = np.array([(*curve, *[np.inf] * count)[:count] for curve in curves])
    thresholds = np.quantile(np.minimum.accumulate(padded, axis=1), pruner.keep, axis=0)
    thresholds[(np.arange(1, count + 1) / count) ** 2 < pruner.warmup] = np.inf
    return tuple(thresholds.tolist())


class Stopper:
    """Follows one trial's mean E_val over its members."""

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

    def observe(self, E_val: float) -> bool:
        """Take the next checkpoint's error, and say whether its weights are the ones to keep."""
        now = len(self.curve)
        self.curve.append(E_val)
        if not self.early or E_val < self.curve[self.best]:
            self.best = now
        if now + 1 == len(self.steps) or now - self.best >= self._stopping.patience:
            self.status = "complete"
        elif self.trial.thresholds and min(self.curve) > self.trial.thresholds[now]:
            self.status = "pruned"
        elif self.steps[now] == self.trial.cut:
            self.status = "timed_out"
        return self.best == now

    def score(self, E_val_se: float) -> Score:
        assert self.status is not None
        reached = tuple(self.steps[: len(self.curve)])
        best = self.curve[self.best], E_val_se, reached[self.best]
        return Score(self.trial, self.status, *best, reached, tuple(self.curve))
