"""All the settings of one study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le, Len

from pipeline.core.result import Rule
from pipeline.core.settings.base import ByKind, Checked, Positive
from pipeline.core.settings.code import Code, Custom
from pipeline.core.settings.data import DataSettings, Validation
from pipeline.core.settings.loss import Loss, Losses, Metric, Metrics
from pipeline.core.settings.search import Pruner, Sampler, Stopping
from pipeline.core.settings.services import Executor, Tracking
from pipeline.core.settings.space import Conditions, Params, Space, Value
from pipeline.learners.families import Families
from pipeline.learners.learner import Learner
from pipeline.learners.training.optimizers import Auto
from pipeline.learners.training.penalties import Penalties

MAX_TRIALS = 1_000_000
Direction = Literal["minimize", "maximize"]


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """conf/config.yaml describes each key. `auto` is settled once the data has been read."""

    name: str | None = None
    note: str | None = None
    tags: dict[str, Value] = field(default_factory=dict)
    seed: Annotated[int, Ge(0)] = 0
    trials: Annotated[int, Ge(1), Le(MAX_TRIALS)] | Auto = "auto"
    timeout: Positive | None = None
    trial_timeout: Positive | None = None
    direction: Direction | Annotated[tuple[Direction, ...], Len(1, 32)] | Auto = "minimize"
    rule: Rule = "min"
    lam_path: bool = True
    deliver: Literal["ensemble", "networks", "winner", "auto"] = "winner"
    refit: bool | Auto = False
    workers: Annotated[int, Ge(1), Le(1024)] | Auto = "auto"
    device: Literal["cpu", "cuda"] | Auto = "cpu"
    scoring: Literal[2, 3] = 3  # set by Occam: a study started in format 2 keeps its way of scoring
    store: str = "mlruns"
    data: ByKind[DataSettings]
    validation: Validation
    model: ByKind[Families]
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
    def codes(self) -> list[Code]:
        """The user's own code, of which there may be none."""
        groups = (group for group in vars(self).values() if isinstance(group, Custom))
        return [group.source for group in groups if group.source]

    @property
    def scripts(self) -> list[Path]:
        """The files that the user named their code by."""
        return [Path(code.place) for code in self.codes if code.place.endswith(".py")]

    @property
    def learner(self) -> Learner:
        learner = self.model.learner(self.regularizer, self.stopping, self.seed, self.device)
        return learner.within(self.space, self.sampler, self.trial_timeout)
