"""What the user's own training function gets as `trial` and `fold`."""

import atexit
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, cast

import numpy as np

from pipeline.core.settings.search import Sampler
from pipeline.core.settings.space import Space, decoded
from pipeline.core.surroundings import keeping_environment
from pipeline.core.trial import FINAL, Fit, Score, Status, Trial
from pipeline.errors import InputError, printable
from pipeline.model import Array

MOST_BYTES = 2**29  # in a trial's folder, which travels to the driver in memory
# This scheme leads MLflow to tracking/capture.py, which then adds a collector.
MLFLOW = {"MLFLOW_TRACKING_URI": "occam-trial://scratch", "MLFLOW_DISABLE_TELEMETRY": "true"}
collectors: dict[str, Callable[[Path], dict[str, Any]]] = {}
current: "RunningTrial | None" = None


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


@dataclass(frozen=True)
class Search:
    """What a trial knows of the search."""

    seed: int = 0
    space: Space = field(default_factory=dict)
    sampler: Sampler = Sampler()  # noqa: RUF009 (frozen)
    directions: tuple[str, ...] = ("minimize",)
    earlier: tuple[Score, ...] = ()  # if they asked for params
    of_format_2: bool = False  # which pruned by the best report, and gave that one's step

    @property
    def signs(self) -> list[int]:
        return [-1 if direction == "maximize" else 1 for direction in self.directions]


class RunningTrial:
    """One call of the user's function: its params, its seed and what it reports."""

    def __init__(self, trial: Trial, search: Search, deadline: float | None = None) -> None:
        self.trial, self.number, self.search = trial, trial.number, search
        self.params = decoded(
            {k: v for k, v in trial.params.items() if k not in trial.asked}, search.space
        )
        self.seed = int(
            np.random.SeedSequence([search.seed, trial.stream]).generate_state(1)[0] >> 1
        )
        self._sign, self._deadline = search.signs[0], deadline
        self._reports, self._judged = 0, math.inf
        self._points: dict[int, dict[str, float]] = {}
        self._status: Status | None = None
        self._handle: Any = None

    @property
    def handle(self) -> Any:
        """What the function gets as `trial`. Only one that asks for it pays for Optuna."""
        from pipeline.learners.optuna_trial import OptunaTrial

        self._handle = self._handle or OptunaTrial(self)
        return self._handle

    @property
    def folder(self) -> Path:
        (folder := scratch() / "trial").mkdir(exist_ok=True)
        return folder

    def report(self, E_val: float, step: int | None = None, **others: float) -> None:
        """As under Optuna, a step that has been reported is passed over. So is NaN."""
        if self._status:
            raise Stopped
        self._reports += 1
        step, error = self._reports if step is None else int(step), self._sign * float(E_val)
        if not math.isfinite(error) or step <= next(reversed(self._points), -1):
            return
        self._judged = min(self._judged, error) if self.search.of_format_2 else error
        # Of a long curve, 32 points are kept for each doubling of its length.
        if self._reports % 2 ** max(0, self._reports.bit_length() - 6):
            return
        bars = self.trial.thresholds[len(self._points) :]
        point = {key or "_": float(value) for key, value in others.items()}
        self._points[step] = point | {"E_val": float(E_val)}
        if bars and self._judged > bars[0]:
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
        other = RunningTrial(replace(self._with_suggested(), thresholds=(), cut=None), self.search)
        other.seed = (self.seed + place) % 2**31
        return other

    def _with_suggested(self) -> Trial:
        if not self._handle:
            return self.trial
        from pipeline.learners.optuna_trial import with_suggested

        return with_suggested(self.trial, self._handle)

    def returned(self, value: Any, named: str | None) -> Fit:
        """The fit of a function that returned this."""
        results, signs = (
            dict(_flat(value)) if isinstance(value, Mapping) else {"E_val": value},
            self.search.signs,
        )
        given = results.get("E_val")
        several = isinstance(given, Sequence) or getattr(given, "ndim", 0) == 1
        parts = [*cast(Any, given)] if several else [given]
        values = [None if isinstance(part, bool | np.bool_) else number(part) for part in parts]
        if len(values) != len(signs) or not all(v is not None and math.isfinite(v) for v in values):
            wanted = (
                f"{len(signs)} finite numbers, one for each direction"
                if signs[1:]
                else "a finite E_val, or a mapping that has one"
            )
            raise InputError(f"{named} must return {wanted}; got {value!r:.200}.")
        signed = [sign * cast(float, v) for sign, v in zip(signs, values, strict=True)]
        results["E_val"] = E_val = signs[0] * signed[0]
        score = Score(self.trial, "complete", E_val, metric=signed[0] if signs[0] < 0 else None)
        if signs[1:]:
            score = replace(score, values=tuple(signed))
            results |= {f"values_{place}": v for place, v in enumerate(values)}
        return _with_results(Fit(score), results)

    @keeping_environment()
    def run(self, call: Callable[[], Fit], scored: bool) -> Fit:
        """The fit that `call` gives, or that of its stop or its failure, with all that it left.

        If `scored`, a trial that is stopped has the E_val that it last reported.
        """
        global current
        current, folder = self, Path.cwd()
        os.environ |= MLFLOW
        try:
            fit = self._finished(call())
        except Stopped:
            fit = self._stopped(scored)
        except (InputError, MemoryError) as failure:
            cause = printable(str(failure)) or "It ran out of memory."
            pruned = type(failure.__cause__).__name__ == "TrialPruned"  # Optuna's way to stop
            fit = self._stopped(scored) if pruned else Fit(Score(self.trial, "failed", cause=cause))
        finally:
            current = None
            os.chdir(folder)
            logged = {
                k: v for collect in collectors.values() for k, v in collect(self.folder).items()
            }
        return self._with_what_it_left(fit, logged)

    def _with_what_it_left(self, fit: Fit, logged: dict[str, Any]) -> Fit:
        score = replace(fit.score, trial=self._with_suggested())
        if self._handle and fit.metrics:
            fit = _with_results(fit, dict(_flat(self._handle.user_attrs)))
            score = score if self._handle.is_feasible else replace(score, status="pruned")
        folder = self.folder
        files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
        if sum(path.stat().st_size for path in files) > MOST_BYTES:
            cause = f"It left over {MOST_BYTES // 2**20} MB in trial.folder. Save those elsewhere."
            fit, score, files = Fit(score), Score(score.trial, "failed", cause=cause), []
        kept = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        shutil.rmtree(folder)
        return replace(fit, score=score, logged=logged if any(logged.values()) else {}, files=kept)

    def _finished(self, fit: Fit) -> Fit:
        """Adds the reported curves, and any stop: a pruned function may have simply returned."""
        steps, points = tuple(self._points), list(self._points.values())
        curve = tuple(self._sign * point["E_val"] for point in points)
        keys = dict.fromkeys(key for point in points for key in point)
        score = replace(
            fit.score, status=self._status or fit.score.status, steps=steps, curve=curve
        )
        if fit.final and not steps:  # which keeps the step that its standard error is stored by
            return fit
        # The step of the value that it returned, or else its last.
        at = max((i for i, error in enumerate(curve) if error == score.error), default=-1)
        at = int(np.argmin(curve)) if curve and (self.search.of_format_2 or fit.final) else at
        return replace(
            fit,
            score=replace(score, step=steps[at] if steps else 0),
            curves={key: tuple(point.get(key, math.nan) for point in points) for key in keys},
        )

    def _stopped(self, scored: bool) -> Fit:
        """The fit of a trial that was stopped."""
        fit = Fit(Score(self.trial, "pruned"))
        if scored and self._points:
            E_val = next(reversed(self._points.values()))["E_val"]
            metric = -E_val if self._sign < 0 else None
            fit = Fit(replace(fit.score, E_val=E_val, metric=metric), {"E_val": E_val})
        return self._finished(fit)


def _with_results(fit: Fit, results: Mapping[str, Any]) -> Fit:
    """Numbers become metrics, and the rest remarks. What the fit has already stays."""
    numbers = {key: number(value) for key, value in results.items()}
    metrics = {key: value for key, value in numbers.items() if value is not None}
    remarks = {key: printable(str(results[key])) for key in numbers.keys() - metrics.keys()}
    return replace(
        fit, metrics=metrics | fit.metrics, remarks=dict(sorted(remarks.items())) | fit.remarks
    )


def _flat(results: Mapping[Any, Any], prefix: str = "") -> Any:
    for key, value in results.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}/")
        else:
            name = f"{prefix}{key}".replace(FINAL, "final_")  # that prefix is Occam's own
            yield printable(name) or "_", value


@cache
def scratch() -> Path:
    """A folder of this process's own."""
    folder = Path(os.environ.get("OCCAM_SCRATCH") or tempfile.mkdtemp(prefix="occam-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def number(value: Any) -> float | None:
    """The float in a Python number, or in an array or tensor of one entry; or else None."""
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) else None
