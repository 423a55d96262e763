"""Settings of the `metric` group: what early stopping, the search and the selection go by."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pipeline.core.settings.base import Checked
from pipeline.core.settings.code import Custom


@dataclass(frozen=True, kw_only=True)
class Metric(Checked):
    kind: Literal[
        "loss", "rmse", "mae", "rmsle", "r2", "auc", "error_rate", "balanced_error", "f1"
    ] = "loss"


@dataclass(frozen=True, kw_only=True)
class CustomMetric(Custom):
    kind: Literal["custom"] = "custom"
    function: str | None = None

    group: ClassVar[str] = "metric"


Metrics = Metric | CustomMetric
