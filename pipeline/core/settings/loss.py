"""Settings of the groups `loss` and `metric`.

The loss is what training minimises, and what E_in, E_val and E_out measure. The metric is what
early stopping, the search and the selection go by.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core.settings.base import Checked, NonNegative, Positive, Share
from pipeline.core.settings.code import Custom
from pipeline.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Loss(Checked):
    """`auto` is the squared error for numbers, and the log loss for classes."""

    kind: Literal["auto", "squared", "squared_log", "absolute", "log"] = "auto"

    @property
    def least_squares(self) -> bool:
        """Whether, for numbers, it has a closed form."""
        return self.kind in ("auto", "squared", "squared_log")

    def resolved(self, classes: int, metric: str, y: Any, test_y: Any = ()) -> "Loss":
        """Writes the default loss as `auto`, so that both spellings have one identity."""
        usual = "log" if classes else "squared_log" if metric == "rmsle" else "squared"
        kind: Any = usual if self.kind == "auto" else self.kind
        if kind != "custom" and (kind == "log") != bool(classes):
            wants, has = ("numbers", "classes") if classes else ("classes", "numbers")
            task = "regression" if classes else "multiclass"
            raise InputError(
                f"loss={kind} is for {wants}, and the target holds {has}. Leave loss out, or add "
                f"data.task={task}."
            )
        if "squared_log" in (kind, usual) and (least := np.append(y, test_y).min(initial=0)) < 0:
            key = "metric=rmsle" if metric == "rmsle" else "loss=squared_log"
            raise InputError(
                f"{key} takes log(1 + y), so targets must not be negative; got {least:g}. "
                "Use metric=rmse or loss=absolute."
            )
        return Loss() if kind == usual != "squared_log" else replace(self, kind=kind)


@dataclass(frozen=True, kw_only=True)
class HuberLoss(Loss):
    kind: Literal["huber"] = "huber"  # type: ignore[assignment]
    delta: Positive | Literal["auto"] = "auto"

    def resolved(self, classes: int, metric: str, y: Any, test_y: Any = ()) -> Loss:
        super().resolved(classes, metric, y, test_y)
        if self.delta != "auto" or not len(y):
            return self
        distances = np.abs(y - np.median(y))
        return replace(self, delta=float(f"{np.median(distances) or distances.mean() or 1:.3g}"))


@dataclass(frozen=True, kw_only=True)
class QuantileLoss(Loss):
    kind: Literal["quantile"] = "quantile"  # type: ignore[assignment]
    level: Share = 0.5


@dataclass(frozen=True, kw_only=True)
class CustomLoss(Loss, Custom):
    kind: Literal["custom"] = "custom"  # type: ignore[assignment]
    function: str | None = None

    group: ClassVar[str] = "loss"


Losses = Loss | HuberLoss | QuantileLoss | CustomLoss


@dataclass(frozen=True, kw_only=True)
class Metric(Checked):
    kind: Literal[
        "loss", "rmse", "mae", "rmsle", "r2", "auc", "error_rate", "balanced_error", "f1"
    ] = "loss"

    @property
    def label(self) -> str:
        """What its figures are called."""
        return self.kind


@dataclass(frozen=True, kw_only=True)
class CostMetric(Metric):
    kind: Literal["cost"] = "cost"  # type: ignore[assignment]
    costs: dict[str, NonNegative] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not self.costs:
            raise InputError("metric=cost needs costs, as in 'metric.costs={Yes:5,No:1}'.")


@dataclass(frozen=True, kw_only=True)
class ScorerMetric(Metric):
    kind: Literal["scorer"] = "scorer"  # type: ignore[assignment]
    name: str | None = None

    @property
    def label(self) -> str:
        return str(self.name)

    named = label


@dataclass(frozen=True, kw_only=True)
class CustomMetric(Metric, Custom):
    kind: Literal["custom"] = "custom"  # type: ignore[assignment]
    function: str | None = None

    group: ClassVar[str] = "metric"


Metrics = Metric | CostMetric | ScorerMetric | CustomMetric
