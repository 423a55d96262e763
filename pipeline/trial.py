"""What travels between the search, the workers and the stores."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pipeline.settings.model import ModelSettings, RegularizerSettings
from pipeline.settings.search import Stopping
from pipeline.settings.space import Params
from pipeline.split import Array, Split

Status = Literal["complete", "pruned", "diverged", "timed_out"]
Weights = dict[str, Array]  # each with a leading axis of members


@dataclass(frozen=True)
class Trial:
    """One point of the space. Its randomness comes from (seed, number, fold)."""

    number: int
    params: Params
    bars: tuple[float, ...] = ()  # pruned when its best E_val is above the bar of a checkpoint
    cut: int | None = None  # replays a trial that the timeout ended at this step


@dataclass(frozen=True)
class Recipe:
    """What all the trials of a study share."""

    model: ModelSettings
    regularizer: RegularizerSettings
    stopping: Stopping
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Stack:
    """Trials to train together. Each one's result depends on the recipe and itself alone."""

    recipe: Recipe
    trials: tuple[Trial, ...]
    keep_below: float = float("inf")  # only trials with a lower E_val bring their weights back
    deadline: float | None = None  # seconds since the epoch


@dataclass(frozen=True)
class Score:
    """What validation says of a trial. Every choice is made from this: it holds no test error."""

    trial: Trial
    status: Status
    E_val: float = float("inf")
    E_val_se: float = 0.0  # the standard error of the mean over folds
    step: int = 0  # the stopping point
    steps: tuple[int, ...] = ()  # the checkpoints reached
    curve: tuple[float, ...] = ()  # E_val at each of them


@dataclass(frozen=True)
class Fit:
    """A trained trial. `metrics` has E_in, E_val and E_out unless the trial diverged."""

    score: Score
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, tuple[float, ...]] = field(default_factory=dict)  # over score.steps
    # [steps it might have stopped at, blocks]: summed validation losses
    block_losses: Array | None = None
    weights: Weights | None = None  # the model that this trial would deliver


class Model(Protocol):
    """A family of hypotheses with its way of fitting them."""

    def shape(self, params: Params) -> Hashable:
        """Trials of equal shape gain from sharing a stack."""

    def cost(self, params: Params, split: Split) -> float:
        """Roughly the seconds that one trial takes, for sharing work out."""

    def stack_size(self, params: Params, split: Split) -> int:
        """The most trials of this shape worth putting in one stack."""

    def memory(self, params: Params, split: Split) -> int:
        """The bytes that training one trial takes."""

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        """Train trials of one shape."""

    def predict(self, params: Params, weights: Weights, inputs: Sequence[Array]) -> Array:
        """[members, outputs, rows] from each member's [rows, features]: values or logits."""
