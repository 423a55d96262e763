"""The multilayer perceptron, in its two recipes `mlp` and `plain_mlp`."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self

from annotated_types import Ge, Le, Lt

from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Sizes
from pipeline.learners.family import Problem
from pipeline.learners.gradient import GradientFamily
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.optimizers import Auto
from pipeline.learners.training.penalties import Penalty

MOST_SINES = 128  # in an embedding; more would dominate the cost on a wide table
ENSEMBLE_COPIES = 2.5  # the networks of a whole ensemble, as a multiple of `copies`


@dataclass(frozen=True, kw_only=True)
class MLP(GradientFamily):
    kind: Literal["mlp", "plain_mlp"] = "plain_mlp"
    activation: Literal["relu", "silu"] = "relu"
    embedding: Annotated[int, Ge(0), Le(64)] | Auto = 0
    gates: bool = False
    zero_start: bool = False
    dropout: Annotated[float, Ge(0), Lt(1)] = 0.0
    search_copies: Annotated[int, Ge(1), Le(64)] | Auto | None = None  # None: as many as `copies`

    mixes: ClassVar[bool] = True

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        model, numeric = super().resolved(problem, penalty), problem.numeric
        if self.search_copies == "auto":
            fewer = self.tier(problem.rows, problem.classes).search_copies
            model = replace(model, search_copies=fewer if self.copies == "auto" else None)
        if model.embedding != "auto":
            return model
        return replace(model, embedding=numeric and min(4, MOST_SINES // numeric))

    def at(self, params: Params) -> Self:
        return super().at({"copies": self.search_copies or self.copies} | params)

    def to_deliver(self, params: Params, share: float) -> Params:
        """Copies in proportion to the share, so that the training goes where it counts."""
        copies = min(int(self.copies), round(share * ENSEMBLE_COPIES * int(self.copies)))
        more = "copies" not in params and copies > int(self.at(params).copies)
        return params | {"copies": copies} if more else params

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        frequency = ["frequency"] if self.embedding or "embedding" in space else []
        lam, iterations, lr, *rest = super().space_keys(space, penalty)
        return ["depth", "width", lam, iterations, lr, *frequency, *rest]

    def architecture(self, params: Params, sizes: Sizes) -> Trainable:
        model = self.at(params)
        return Trainable(
            sizes.features,
            sizes.outputs,
            int(params["depth"]),
            int(params["width"]),
            model.activation,
            int(model.embedding),
            sizes.numeric,
            bool(model.gates),
            bool(model.zero_start),
            model.dropout,
        )
