"""Settings of the models and regularizers."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from pipeline.settings.base import Checked, Count, NonNegative, Share
from pipeline.settings.code import Custom
from pipeline.settings.space import Space

Auto = Literal["auto"]
BatchSize = Count | Literal["full"]


@dataclass(frozen=True, kw_only=True)
class Tier(Checked):
    """Defaults for data with at least `rows` rows. Later tiers amend earlier ones."""

    rows: int
    trials: Count | None = None
    batch_size: BatchSize | None = None
    copies: Count | None = None
    space: Space = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BaseModel(Checked):
    """What every model has: its inputs' scaling, and how gradient descent trains it."""

    scaling: Literal["none", "standard", "robust", "range"] | Auto = "auto"
    optimizer: Literal["adam", "sgd"] = "adam"
    beta2: Share = 0.999
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: BatchSize | Auto = "auto"
    precision: Literal["float64", "float32", "mixed"] | Auto = "auto"
    copies: Annotated[int, Ge(1), Le(64)] | Auto = 1
    by_size: tuple[Tier, ...] = ()

    @property
    def dtype(self) -> str:
        """Of the data and the weights. Under `mixed` only products are reduced."""
        return "float64" if self.precision == "float64" else "float32"


@dataclass(frozen=True, kw_only=True)
class NetworkModel(BaseModel):
    kind: Literal["mlp", "plain_mlp"] = "plain_mlp"
    activation: Literal["relu", "silu"] = "relu"
    embedding: Annotated[int, Ge(0), Le(64)] | Auto = 0
    gates: bool = False
    zero_start: bool = False


@dataclass(frozen=True, kw_only=True)
class LinearModel(BaseModel):
    kind: Literal["linear", "legendre"] = "linear"
    solver: Literal["closed_form", "gradient"] | Auto = "auto"


@dataclass(frozen=True, kw_only=True)
class CustomModel(BaseModel, Custom):
    group: ClassVar[str] = "model"
    kind: Literal["custom"] = "custom"
    build: str | None = None
    vmap: bool | Auto = "auto"


ModelSettings = NetworkModel | LinearModel | CustomModel


@dataclass(frozen=True, kw_only=True)
class BaseRegularizer(Checked):
    biases: bool | Auto = "auto"


@dataclass(frozen=True, kw_only=True)
class L2(BaseRegularizer):
    kind: Literal["l2"] = "l2"


@dataclass(frozen=True, kw_only=True)
class Tikhonov(BaseRegularizer):
    kind: Literal["tikhonov"] = "tikhonov"
    gamma: Literal["low_order", "high_order"] | tuple[NonNegative, ...] = "low_order"


@dataclass(frozen=True, kw_only=True)
class WeightElimination(BaseRegularizer):
    kind: Literal["weight_elimination"] = "weight_elimination"


@dataclass(frozen=True, kw_only=True)
class CustomRegularizer(BaseRegularizer, Custom):
    group: ClassVar[str] = "regularizer"
    kind: Literal["custom"] = "custom"
    penalty: str | None = None
    keys: tuple[str, ...] = ()  # those of the space that it takes; settled from its signature


RegularizerSettings = L2 | Tikhonov | WeightElimination | CustomRegularizer
