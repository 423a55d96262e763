"""What travels between the search, the workers and the stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pipeline.core.settings.space import Params
from pipeline.model import Array, Weights

Status = Literal["complete", "pruned", "diverged", "timed_out", "failed"]
FINAL = "final/"
ERRORS = ("E_in", "E_val", "E_out")


@dataclass(frozen=True)
class Trial:
    """One point of the space. Its randomness comes from (seed, stream, fold)."""

    number: int
    params: Params
    thresholds: tuple[float, ...] = ()  # pruned when its best E_val is above a checkpoint's
    cut: int | None = None  # ends it at this checkpoint's step, as a timeout once did
    early: bool = True  # whether it may stop early, or else keeps the weights that it ends with
    like: int | None = None  # another trial whose random numbers it takes
    # The params that were suggested as it ran, each with Optuna's JSON of its distribution.
    asked: dict[str, str] = field(default_factory=dict)

    @property
    def stream(self) -> int:
        return self.number if self.like is None else self.like


@dataclass(frozen=True)
class Score:
    """What validation says of a trial. Every choice is made from this: it holds no test error."""

    trial: Trial
    status: Status
    E_val: float = float("inf")
    E_val_se: float = 0.0  # the standard error of the mean over folds
    step: int = 0  # the stopping point
    steps: tuple[int, ...] = ()  # the checkpoints reached
    curve: tuple[float, ...] = ()  # `error` at each of them
    metric: float | None = None  # what choices go by in place of E_val, signed so less is better
    metric_se: float = 0.0
    cause: str = ""  # of its failure
    values: tuple[float, ...] = ()  # of several objectives, each signed so that less is better

    @property
    def error(self) -> float:
        """What every choice minimises."""
        return self.E_val if self.metric is None else self.metric

    @property
    def error_se(self) -> float:
        return self.E_val_se if self.metric is None else self.metric_se


@dataclass(frozen=True)
class HeldOut:
    """How the model that a trial would deliver does on the test rows."""

    E_out: float
    E_out_low: float  # the ends of its 95% interval
    E_out_high: float
    metrics: dict[str, float] = field(default_factory=dict)

    def flat(self) -> dict[str, float]:
        return {key: value for key, value in vars(self).items() if key != "metrics"} | self.metrics

    @classmethod
    def from_flat(cls, flat: Mapping[str, float]) -> "HeldOut":
        rest = dict(sorted(flat.items()))
        E_out, low, high = (rest.pop(k, float("nan")) for k in ("E_out", "E_out_low", "E_out_high"))
        return cls(E_out, low, high, rest)


@dataclass(frozen=True)
class Fit:
    """A trained trial. One that broke down has only a score; one without data has no arrays."""

    score: Score
    metrics: dict[str, float] = field(default_factory=dict)
    final: HeldOut | None = None
    curves: dict[str, tuple[float, ...]] = field(default_factory=dict)  # over score.steps
    remarks: dict[str, str] = field(default_factory=dict)  # a function's non-numeric results
    environment: str = ""  # a digest of the code, libraries and hardware that its bits depend on
    seconds: float = field(default=0.0, compare=False)  # that training it took
    # [steps it might have stopped at, blocks]: summed validation losses
    block_losses: Array | None = None
    predictions: Array | None = None  # [outputs, validation rows] out of fold, where it stopped
    weights: Weights | None = None  # the model that this trial would deliver
    logged: dict[str, Any] = field(default_factory=dict)  # by the user's code, to MLflow
    # On their way to the study's folder:
    files: dict[str, bytes] = field(default_factory=dict, compare=False)  # of `trial.folder`
    used: dict[str, str] = field(default_factory=dict, compare=False)  # see `used.py`

    @property
    def number(self) -> int:
        return self.score.trial.number

    @property
    def params(self) -> Params:
        return self.score.trial.params

    def without_arrays(self) -> "Fit":
        return replace(self, block_losses=None, predictions=None, weights=None, files={}, used={})

    def flat_metrics(self) -> dict[str, float]:
        """`metrics` and `final` in one table, as the stores and exports hold them."""
        final = self.final.flat() if self.final else {}
        return self.metrics | {FINAL + key: value for key, value in final.items()}

    @classmethod
    def from_flat(cls, score: Score, flat: Mapping[str, float], **rest: Any) -> "Fit":
        metrics = {key: value for key, value in flat.items() if not key.startswith(FINAL)}
        final = {key.removeprefix(FINAL): flat[key] for key in flat if key not in metrics}
        return cls(score, metrics, HeldOut.from_flat(final) if final else None, **rest)
