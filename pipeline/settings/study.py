"""All the settings of one study."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from pipeline.settings.base import ByKind, Checked, Positive
from pipeline.settings.data import DataSettings, Validation
from pipeline.settings.model import Auto, ModelSettings, RegularizerSettings
from pipeline.settings.search import Pruner, Sampler, Stopping
from pipeline.settings.services import Executor, Tracking
from pipeline.settings.space import Space

MAX_TRIALS = 1_000_000
Rule = Literal["min", "one_se"]


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """conf/config.yaml describes each key. `auto` is settled once the data has been read."""

    name: str | None = None
    seed: Annotated[int, Ge(0)] = 0
    trials: Annotated[int, Ge(1), Le(MAX_TRIALS)] | Auto = "auto"
    timeout: Positive | None = None
    rule: Rule = "min"
    lam_path: bool = True
    workers: Annotated[int, Ge(1), Le(1024)] | Auto = "auto"
    device: Literal["cpu", "cuda"] | Auto = "cpu"
    store: str = "mlruns"
    data: ByKind[DataSettings]
    validation: Validation
    model: ByKind[ModelSettings]
    regularizer: ByKind[RegularizerSettings]
    space: Space
    sampler: Sampler
    pruner: Pruner
    stopping: Stopping
    executor: Executor = Executor()  # noqa: RUF009 (frozen)
    tracking: Tracking = Tracking()  # noqa: RUF009
