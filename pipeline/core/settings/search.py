"""Settings of the search: what to try, and when to give up on it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from pipeline.core.settings.base import Checked, Count, Share


@dataclass(frozen=True, kw_only=True)
class Sampler(Checked):
    kind: Literal["tpe", "random", "qmc", "grid"] = "tpe"
    wave: Annotated[int, Ge(1), Le(4096)] = 16
    startup: Count = 16
    multivariate: bool = True


@dataclass(frozen=True, kw_only=True)
class Pruner(Checked):
    kind: Literal["quantile", "none", "auto"] = "none"
    keep: Share = 0.5
    warmup: Share = 0.25


@dataclass(frozen=True, kw_only=True)
class Stopping(Checked):
    kind: Literal["early", "none"] = "none"
    checkpoints: Annotated[int, Ge(1), Le(1000)] = 32
    patience: Count = 10
