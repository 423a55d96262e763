"""What a finished study knows. Every command that reads a study is a function of its `Result`."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pipeline.core.own_metrics import measure_for
from pipeline.core.settings.base import ByKind
from pipeline.core.settings.check import check
from pipeline.core.settings.loss import Loss, Losses, Metric, Metrics
from pipeline.core.settings.space import Params, Space, is_swept
from pipeline.core.trial import ERRORS, Fit, HeldOut
from pipeline.model import Array
from pipeline.model.links import Factors

Rule = Literal["path", "min", "one_se"]


@dataclass(frozen=True)
class Goal:
    """The settings that say what a study searches over, and what it judges by."""

    space: Space
    loss: ByKind[Losses] = Loss()  # noqa: RUF009 (frozen)
    metric: ByKind[Metrics] = Metric()  # noqa: RUF009
    direction: str | tuple[str, ...] = "minimize"

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Goal":
        return check(cls, {key: settings[key] for key in settings.keys() & cls.__annotations__})

    @property
    def maximize(self) -> bool:
        return self.directions[0] == "maximize"

    @property
    def directions(self) -> tuple[str, ...]:
        return (self.direction,) if isinstance(self.direction, str) else self.direction

    @property
    def swept(self) -> list[str]:
        return [key for key, dimension in self.space.items() if is_swept(dimension)]

    @property
    def objectives(self) -> list[str]:
        """The keys of a fit's metrics that the search goes by: one, but for several directions."""
        if len(self.directions) > 1:
            return [f"values_{place}" for place in range(len(self.directions))]
        return ["E_val" if self.metric.kind == "loss" else f"{self.metric.label}_val"]

    @property
    def by(self) -> str:
        """The one that the winner is best by."""
        return self.objectives[0]

    @property
    def figures(self) -> list[str]:
        """The keys that every view of a run leads with."""
        if self.metric.kind != "loss":
            return [self.by, f"{self.metric.label}_out", *ERRORS]
        return self.objectives if len(self.directions) > 1 else [*ERRORS]

    @property
    def higher_is_better(self) -> bool:
        return self.shown(1.0) < self.shown(0.0)

    @cached_property
    def shown(self) -> Callable[[float], float]:
        """Turns a `Score.error` into the metric's own unit and sign."""
        measure = measure_for(self.metric, self.maximize)
        return measure.show if measure else operator.neg if self.maximize else float


@dataclass(frozen=True)
class Target:
    name: str
    classes: list[str]  # none for numbers
    positive: str | None = None  # the one of two classes that F1 is of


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


@dataclass(frozen=True)
class Comparison:
    """A baseline's errors, and the 95% interval of how much lower our E_val is."""

    E_val: float
    E_out: float
    gain_low: float
    gain_high: float
    metric_val: float | None = None  # the study's metric, in its own unit
    metric_out: float | None = None


@dataclass(frozen=True)
class Copies:
    """Test rows that copy training rows. E_out leaves them out, unless there are no others."""

    share: float
    E_out_all_rows: float


@dataclass(frozen=True)
class Delivery:
    """How the delivered model was made, and what it was tested on."""

    whole: bool  # whether the models that were tested trained on all other rows, or on the folds
    saw_test: bool  # whether it was then trained again, on the test rows too
    test_digest: str  # of the test rows' targets
    factors: Factors
    class_rows: tuple[int, ...]  # how many rows outside the test set have each class
    recalls: tuple[float | None, ...]  # in validation; None of a class with too few rows
    # Of each baseline: its share of the ensemble, and the settings of its runs that finished.
    shares: dict[str, float] = field(default_factory=dict)
    baselines: dict[str, list[Params]] = field(default_factory=dict)
    copies: tuple[int, ...] = ()  # the trials that were trained again with more copies


@dataclass(frozen=True)
class Evidence:
    """All that an answer needs beyond the trials and the λ path."""

    best_trial: int  # by the sweep's own rule
    members: Mapping[int, float]  # each trial's share of the ensemble, if one was delivered
    raw: float  # the `Score.error` of the ensemble, or else the lowest of any trial
    corrected: Estimate  # its E_val, without the optimism of having been chosen
    ensemble_gain: float  # from averaging the folds' members
    baselines: Mapping[str, Comparison]
    lam_range: tuple[float, float] | None  # of a format 1 study, which has no path's runs
    test_copies: Copies | None
    tested: HeldOut  # the delivered model on the test rows, in full detail
    metric: Estimate | None  # as `corrected`, of `Score.error`, where a metric is set
    threshold: float | None
    delivery: Delivery | None = None  # formats 1 and 2 have none

    @property
    def baseline_shares(self) -> dict[str, float]:
        return self.delivery.shares if self.delivery else {}


@dataclass(frozen=True, kw_only=True)
class Result:
    settings: dict[str, Any]  # as plain values, with no `auto` left
    fingerprint: str  # of the data
    target: Target | None  # None without data, and in format 1
    trials: Sequence[Fit]  # in order; a stored result reads them on first use, without curves
    statuses: dict[str, int]  # how many trials ended in each way
    path: list[Fit]  # the runs of the λ path
    winners: dict[Rule, Fit]
    evidence: Evidence | None  # None without data
    id: str = ""  # those of a study's later results sort later
    provenance: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # by activity
    advice: dict[str, Any] | None = None  # the verdict and next steps, which need the data
    asked: dict[str, Any] = field(default_factory=dict)  # the dimensions that trials asked for
    front: list[int] | None = None  # of several objectives

    @cached_property
    def goal(self) -> Goal:
        return Goal.of(self.settings | {"space": self.asked | self.settings["space"]})

    @property
    def count(self) -> int:
        return sum(self.statuses.values())

    @property
    def best(self) -> Fit:
        """The winner by the sweep's own rule."""
        return self.winners[self.settings["rule"]]

    @property
    def on_front(self) -> list[Fit]:
        """The trials of the `front`, best first by the first objective."""
        fits = {fit.number: fit for fit in self.trials} if self.front else {}
        return [fits[number] for number in self.front or ()]

    @property
    def has_model(self) -> bool:
        """A study of the user's own training function has none."""
        return bool(self.settings["model"]["kind"] != "function")
