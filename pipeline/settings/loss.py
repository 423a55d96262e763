"""Settings of the `loss` group: what training minimises, and what E_in, E_val and E_out measure."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pipeline.settings.base import Checked
from pipeline.settings.code import Custom


@dataclass(frozen=True, kw_only=True)
class Loss(Checked):
    """`auto` is the squared error for numbers, and the log loss for classes."""

    kind: Literal["auto"] = "auto"

    def resolved(self, classes: int, metric: str) -> "Loss":
        return self


@dataclass(frozen=True, kw_only=True)
class CustomLoss(Loss, Custom):
    kind: Literal["custom"] = "custom"  # type: ignore[assignment]
    function: str | None = None

    group: ClassVar[str] = "loss"


Losses = Loss | CustomLoss
