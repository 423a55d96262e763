"""All the settings of one study."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le

from pipeline.models.base import Recipe
from pipeline.models.custom import CustomModel
from pipeline.models.function import Function
from pipeline.models.legendre import Legendre
from pipeline.models.linear import Linear
from pipeline.models.mlp import MLP
from pipeline.selection.answer import About, Target
from pipeline.selection.rules import Rule
from pipeline.settings.base import ByKind, Checked, Positive
from pipeline.settings.code import Custom
from pipeline.settings.data import DataSettings, SyntheticData, Validation
from pipeline.settings.loss import Loss, Losses
from pipeline.settings.metric import Metric, Metrics
from pipeline.settings.search import Pruner, Sampler, Stopping
from pipeline.settings.services import Executor, Tracking
from pipeline.settings.space import Conditions, Params, Space, Value
from pipeline.training.optimizers import Auto
from pipeline.training.penalties import Penalties

MAX_TRIALS = 1_000_000
Models = MLP | Linear | Legendre | CustomModel | Function


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """conf/config.yaml describes each key. `auto` is settled once the data has been read."""

    name: str | None = None
    note: str | None = None
    tags: dict[str, Value] = field(default_factory=dict)
    seed: Annotated[int, Ge(0)] = 0
    trials: Annotated[int, Ge(1), Le(MAX_TRIALS)] | Auto = "auto"
    timeout: Positive | None = None
    direction: Literal["minimize", "maximize"] = "minimize"
    rule: Rule = "min"
    lam_path: bool = True
    deliver: Literal["ensemble", "winner", "auto"] = "winner"
    refit: bool | Auto = False
    workers: Annotated[int, Ge(1), Le(1024)] | Auto = "auto"
    device: Literal["cpu", "cuda"] | Auto = "cpu"
    store: str = "mlruns"
    data: ByKind[DataSettings]
    validation: Validation
    model: ByKind[Models]
    regularizer: ByKind[Penalties]
    loss: ByKind[Losses] = Loss()  # noqa: RUF009 (frozen)
    metric: ByKind[Metrics] = Metric()  # noqa: RUF009
    space: Space
    when: Conditions = field(default_factory=dict)
    queue: tuple[Params, ...] = ()
    sampler: Sampler
    pruner: Pruner
    stopping: Stopping
    executor: Executor = Executor()  # noqa: RUF009
    tracking: Tracking = Tracking()  # noqa: RUF009

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.model, self.regularizer, self.stopping, self.seed, self.device)

    @property
    def delivers(self) -> bool:
        """Whether Occam does the training, and so has a λ of its own and a model to deliver."""
        return not isinstance(self.model, Function)

    def about(self, target: Target | None) -> About:
        code = {
            group.key: group.named for group in vars(self).values() if isinstance(group, Custom)
        }
        return About(
            str(self.name),
            self.space.get("lam") if self.delivers else None,
            isinstance(self.data, SyntheticData),
            self.refit is True,
            code,
            target,
            self.direction == "maximize",
            self.loss,
            self.metric,
        )
