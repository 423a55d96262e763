"""What every model offers to a study."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

from pipeline.errors import InputError
from pipeline.settings.base import Checked, Count, Share
from pipeline.settings.loss import Loss
from pipeline.settings.search import Stopping
from pipeline.settings.space import Params, Space
from pipeline.split import Array, Scaling, Sizes, Split
from pipeline.training.optimizers import BatchSize, Descent
from pipeline.training.penalties import Penalty
from pipeline.trial import Fit, Trial, Weights


@dataclass(frozen=True, kw_only=True)
class Tier(Checked):
    """Defaults for data with at least `rows` rows and `classes` classes. Later ones amend."""

    rows: int
    classes: int = 0
    scaling: Scaling | None = None
    beta2: Share | None = None
    trials: Count | None = None
    batch_size: BatchSize | None = None
    copies: Count | None = None
    space: Space = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """What a model's `auto` settings depend on."""

    rows: int
    numeric: int  # inputs that are quantities
    classes: int  # 0 for regression
    synthetic: bool
    largest_pixel: float  # where inputs are read in order and share a range, its top; else 0
    loss: Loss = Loss()  # noqa: RUF009 (frozen)


@dataclass(frozen=True, kw_only=True)
class Model(Descent):
    """A family of hypotheses, as the group `model` sets it."""

    kind: str
    by_size: tuple[Tier, ...] = ()
    has_degrees: ClassVar[bool] = False  # whether each weight belongs to one numbered feature

    def tier(self, rows: int, classes: int) -> Tier:
        merged = Tier(rows=0)
        for tier in self.by_size:
            if tier.rows <= rows and tier.classes <= classes:
                given: Any = {key: value for key, value in vars(tier).items() if value}
                merged = replace(merged, **given | {"space": merged.space | tier.space})
        return merged

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        """With no `auto` left."""
        if penalty.by_degree and not self.has_degrees:
            raise InputError(
                f"regularizer={penalty.kind} weighs features by their order, and model={self.kind} "
                "has none. Use model=legendre or model=linear, or regularizer=l2."
            )
        tier, top = self.tier(problem.rows, problem.classes), problem.largest_pixel
        # Standardising a pixel that is nearly always dark would blow it up.
        scaling = "standard" if not top else "none" if top <= 32 else "range"
        defaults = {
            "scaling": tier.scaling or ("none" if problem.synthetic else scaling),
            "beta2": tier.beta2 or 0.999,
            "batch_size": tier.batch_size or "full",
            "copies": tier.copies or 1,
            "precision": "float32",
        }
        chosen: Any = {
            key: value for key, value in defaults.items() if getattr(self, key) == "auto"
        }
        return replace(self, by_size=(), **chosen)

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        """The keys that a trial needs, in a fixed order. `space` has the ranges on offer."""
        return ["lam", "iterations", "lr", *penalty.space_keys]

    @property
    def delivers_whole(self) -> bool:
        """Whether it delivers one fit on D_t ∪ D_v, in place of the folds' fits."""
        return False

    def reads_in_order(self, penalty: Penalty) -> bool:
        """Whether the order of a table's columns matters to it."""
        return False

    def learner(self, recipe: "Recipe") -> "Learner":
        raise NotImplementedError


@dataclass(frozen=True)
class Recipe:
    """What all the trials of a study share."""

    model: Model
    regularizer: Penalty
    stopping: Stopping
    seed: int = 0
    device: str = "cpu"

    @property
    def learner(self) -> "Learner":
        return self.model.learner(self)


@dataclass(frozen=True)
class Stack:
    """Trials to train together. Each one's result depends on the recipe and itself alone."""

    recipe: Recipe
    trials: tuple[Trial, ...]
    keep_below: float = float("inf")  # only trials with a lower E_val bring their weights back
    deadline: float | None = None  # seconds since the epoch
    needs_result: bool = True  # whether a trial that it cuts short is the only result there is


class Learner(Protocol):
    """A way of fitting a recipe's model."""

    @property
    def exact(self) -> bool:
        """Whether it solves in closed form."""

    @property
    def portable(self) -> bool:
        """Whether its fits have the same bits on every processor."""

    def check(self, params: Params, split: Split) -> None:
        """Raise now, with its fix, what training this trial would."""

    def prepare(self) -> None:
        """Do once what every worker would otherwise do."""

    def shape(self, params: Params) -> Hashable:
        """Trials of equal shape can share a stack."""

    def cost(self, params: Params, split: Split) -> float:
        """Roughly the seconds that one trial takes. It must not depend on the machine."""

    def stack_size(self, params: Params, split: Split) -> int:
        """The most trials of this shape worth putting in one stack."""

    def memory(self, params: Params, split: Split) -> int:
        """The bytes that training one trial takes."""

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        """Train trials of one shape."""

    def predict(
        self, params: Params, weights: Weights, sizes: Sizes, inputs: Sequence[Array]
    ) -> Array:
        """[folds, outputs, rows] from each fold's [rows, features], in the objective's terms."""

    def modules(self, params: Params, weights: Weights, sizes: Sizes) -> list[Any]:
        """Fold by fold, each copy in torch. They give outputs before any scale and shift."""


def alike_in(shape: Callable[[Params], Hashable], trials: Iterable[Trial]) -> list[list[Trial]]:
    shapes: dict[Hashable, list[Trial]] = {}
    for trial in trials:
        shapes.setdefault(shape(trial.params), []).append(trial)
    return list(shapes.values())
