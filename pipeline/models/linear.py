"""Linear models: ridge regression in closed form, or else a network of depth 0."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from pipeline.errors import InputError
from pipeline.models.base import Learner, Problem, Recipe
from pipeline.models.closed_form import ClosedForm
from pipeline.models.gradient import GradientModel
from pipeline.settings.space import Params, Space
from pipeline.split import Sizes, Split
from pipeline.training.network import Network
from pipeline.training.optimizers import Auto
from pipeline.training.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class LinearInFeatures(GradientModel):
    solver: Literal["closed_form", "gradient"] | Auto = "auto"
    refit: bool = True
    has_degrees: ClassVar[bool] = True

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        obstacle = None
        if problem.classes:
            obstacle = (
                "log loss (the target holds classes; data.task=regression reads it as numbers)"
            )
        elif not problem.loss.least_squares:
            obstacle = f"loss={problem.loss.kind}"
        elif penalty.form != "quadratic":
            obstacle = f"regularizer={penalty.kind}"
        if obstacle and self.solver == "closed_form":
            raise InputError(f"There is no closed form for {obstacle}. Use model.solver=gradient.")
        model = super().resolved(problem, penalty)
        if obstacle or self.solver == "gradient":
            return replace(model, solver="gradient")
        return replace(model, solver="closed_form", precision="float64")

    @property
    def delivers_whole(self) -> bool:
        return self.solver == "closed_form" and self.refit

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        if self.solver == "gradient":
            return super().space_keys(space, penalty)
        for key in self.settings_among(space):
            raise InputError(
                f"space.{key} has no effect on a closed form. Add model.solver=gradient."
            )
        return ["C" if "C" in space else "lam"]

    def architecture(self, params: Params, sizes: Sizes) -> Network:
        return Network(self.features(np.zeros((1, sizes.features)), params).shape[1], sizes.outputs)

    def check(self, params: Params, split: Split, recipe: Recipe) -> None:
        recipe.regularizer.factors(self.architecture(params, split.sizes).degree)

    def learner(self, recipe: Recipe) -> Learner:
        return super().learner(recipe) if self.solver == "gradient" else ClosedForm(recipe, self)


@dataclass(frozen=True, kw_only=True)
class Linear(LinearInFeatures):
    kind: Literal["linear"] = "linear"

    def reads_in_order(self, penalty: Penalty) -> bool:
        return penalty.by_degree
