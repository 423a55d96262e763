"""The user's own training function, as a model."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pipeline.models.base import Model
from pipeline.settings.code import Custom


@dataclass(frozen=True, kw_only=True)
class Function(Model, Custom):
    kind: Literal["function"] = "function"
    build: str | None = None

    group: ClassVar[str] = "model"
