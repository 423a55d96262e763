"""What the user's own training function gets as `trial` and `fold`."""

import copy
import math
import time
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from pipeline.core.trial import Fit, Score, Status, Trial
from pipeline.model import Array


@dataclass(frozen=True)
class FoldRows:
    """Encoded rows. The function sees no target but those that it trains on."""

    x_train: Array  # [rows, features]
    y_train: Array  # numbers, or classes counted from 0
    weight: Array | None  # of the training rows, under data.weight
    x_predict: Array  # the rows to return predictions for
    classes: int  # 0 for regression


class Stopped(BaseException):
    """Not an Exception, so that it passes through the function's own handlers."""


class RunningTrial:
    """`number`, `params` and `seed`, and the means to report a learning curve."""

    def __init__(self, trial: Trial, seed: int, sign: int, deadline: float | None) -> None:
        self.trial, self.number, self.params = trial, trial.number, dict(trial.params)
        self.seed = int(np.random.SeedSequence([seed, trial.stream]).generate_state(1)[0] >> 1)
        self._sign, self._deadline = sign, deadline
        self._reports, self._best = 0, math.inf
        self._points: dict[int, dict[str, float]] = {}
        self._status: Status | None = None

    def report(self, E_val: float, step: int | None = None, **others: float) -> None:
        """Record a point of the curves. Once the trial is pruned, the next report ends it."""
        if self._status:
            raise Stopped
        self._reports += 1
        step, error = self._reports if step is None else int(step), self._sign * float(E_val)
        if not math.isfinite(error):
            raise ValueError(f"trial.report needs a finite E_val; got {E_val} at step {step}")
        if step <= next(reversed(self._points), -1):
            raise ValueError(f"trial.report needs steps that rise from 0; got {step}")
        self._best = min(self._best, error)
        # Of a long curve, 32 points are kept for each doubling of its length.
        if self._reports % 2 ** max(0, self._reports.bit_length() - 6):
            return
        bars = self.trial.thresholds[len(self._points) :]
        point = {key or "_": float(value) for key, value in others.items()}
        self._points[step] = point | {"E_val": float(E_val)}
        if bars and self._best > bars[0]:
            self._status = "pruned"
        elif self.late or step == self.trial.cut:
            self._status = "timed_out"

    def should_prune(self) -> bool:
        """For a loop that would rather stop by itself, as under Optuna."""
        return self._status is not None

    @property
    def late(self) -> bool:
        return self._deadline is not None and time.time() > self._deadline

    def on_fold(self, place: int) -> "RunningTrial":
        """The first fold's reports are the trial's curves. The others' count for nothing."""
        if self._status:
            raise Stopped
        if not place:
            return self
        other = copy.copy(self)
        other.trial, other._deadline = Trial(self.number, self.params), None
        other.seed, other._points, other._reports = (self.seed + place) % 2**31, {}, 0
        return other

    def finished(self, fit: Fit) -> Fit:
        """Adds the reported curves, and any stop: a pruned function may have simply returned."""
        steps, points = tuple(self._points), list(self._points.values())
        curve = tuple(self._sign * point["E_val"] for point in points)
        keys = dict.fromkeys(key for point in points for key in point)
        score = replace(
            fit.score, status=self._status or fit.score.status, steps=steps, curve=curve
        )
        if fit.final and not steps:  # which keeps the step that its standard error is stored by
            return fit
        return replace(
            fit,
            score=replace(score, step=steps[int(np.argmin(curve))] if steps else 0),
            curves={key: tuple(point.get(key, math.nan) for point in points) for key in keys},
        )

    def stopped(self, scored: bool) -> Fit:
        """The fit of a trial that was stopped. If `scored`, its E_val is the last one reported."""
        fit = Fit(Score(self.trial, "pruned"))
        if scored and self._points:
            E_val = next(reversed(self._points.values()))["E_val"]
            metric = -E_val if self._sign < 0 else None
            fit = Fit(replace(fit.score, E_val=E_val, metric=metric), {"E_val": E_val})
        return self.finished(fit)


def number(value: Any) -> float | None:
    """The float in a Python number, or in an array or tensor of one entry; or else None."""
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) else None
