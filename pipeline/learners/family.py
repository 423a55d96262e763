"""What the settings of every family of models share."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from pipeline.core.settings.base import Checked, Count, Share
from pipeline.core.settings.code import Custom
from pipeline.core.settings.loss import Loss
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Choice, Params, Space
from pipeline.errors import InputError
from pipeline.learners.learner import Learner
from pipeline.learners.training.optimizers import BatchSize, Descent
from pipeline.learners.training.penalties import Penalty
from pipeline.model.encoder import Scaling

# The settings that all of a study's trials share. Any other can be a key of the space.
SHARED = (
    "kind",
    "by_size",
    "scaling",
    "precision",
    "search_copies",
    "solver",
    "refit",
    "build",
    "source",
)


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
    search_copies: Count | None = None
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
class Family(Descent):
    """A family of hypotheses, as the group `model` sets it."""

    kind: str
    by_size: tuple[Tier, ...] = ()
    has_degrees: ClassVar[bool] = False  # whether each weight belongs to one numbered feature
    mixes: ClassVar[bool] = False  # whether the baselines' models may join its ensemble

    def tier(self, rows: int, classes: int) -> Tier:
        merged = Tier(rows=0)
        for tier in self.by_size:
            if tier.rows <= rows and tier.classes <= classes:
                given: Any = {key: value for key, value in vars(tier).items() if value}
                merged = replace(merged, **given | {"space": merged.space | tier.space})
        return merged

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        """A copy with each `auto` replaced by its value for this problem."""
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
        chosen: Any = {key: defaults[key] for key in defaults if getattr(self, key) == "auto"}
        return replace(self, by_size=(), **chosen)

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        """The keys that a trial needs, in a fixed order. `space` has the ranges on offer."""
        return ["lam", "iterations", "lr", *penalty.space_keys]

    def settings_among(self, keys: Params | Space) -> list[str]:
        return [f.name for f in fields(self) if f.name in keys]

    def at(self, params: Params) -> Self:
        """A copy with this trial's values of the settings that are swept."""
        swept: Any = {key: params[key] for key in self.settings_among(params)}
        return replace(self, **swept)

    def to_deliver(self, params: Params, share: float) -> Params:
        """What a trial is trained again with, if it has this share of the delivered model."""
        return params

    def swept(self, space: Space) -> list[str]:
        """The settings that are keys of the space. Their values are checked."""
        from pipeline.core.settings.check import check

        for key in (keys := self.settings_among(space)):
            if key in SHARED:
                raise InputError(
                    f"All trials of a study share model.{key}. Use -m model.{key}=A,B."
                )
            if isinstance(d := space[key], Choice):
                values = d.values
            else:  # with a fraction, if the interval has any
                values = (d.low, d.high, d.low if d.integer else d.low + min(d.high - d.low, 1) / 2)
            for value in values:
                if value == "auto" or vars(check(type(self), {key: value}, "space"))[key] != value:
                    raise InputError(
                        f"space.{key} cannot be {value!r}. List the values themselves."
                    )
        return keys

    @property
    def closed_form(self) -> bool:
        return False

    @property
    def delivers_whole(self) -> bool:
        """Whether it delivers one fit on D_t ∪ D_v, in place of the folds' fits."""
        return False

    def reads_in_order(self, penalty: Penalty) -> bool:
        """Whether the order of columns matters. The user's code may see a sequence or an image."""
        return isinstance(self, Custom)

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        raise NotImplementedError
