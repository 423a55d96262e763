"""Linear models: ridge regression in closed form, or else a network of depth 0."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Sizes, Split
from pipeline.errors import InputError
from pipeline.learners.closed_form import ClosedForm
from pipeline.learners.family import Problem
from pipeline.learners.gradient import GradientFamily
from pipeline.learners.learner import Learner
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.optimizers import Auto
from pipeline.learners.training.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class LinearInFeatures(GradientFamily):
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
    def closed_form(self) -> bool:
        return self.solver == "closed_form"

    @property
    def delivers_whole(self) -> bool:
        return self.closed_form and self.refit

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        if self.solver == "gradient":
            return super().space_keys(space, penalty)
        for key in self.settings_among(space):
            raise InputError(
                f"space.{key} has no effect on a closed form. Add model.solver=gradient."
            )
        return ["C" if "C" in space else "lam"]

    def architecture(self, params: Params, sizes: Sizes) -> Trainable:
        order = self.order(params)
        return Trainable(sizes.features if order is None else order, sizes.outputs)

    def check(self, params: Params, split: Split, penalty: Penalty) -> None:
        penalty.factors(self.architecture(params, split.sizes).degree)

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        if self.closed_form:
            return ClosedForm(model=self, penalty=penalty)
        return super().learner(penalty, stopping, seed, device)


@dataclass(frozen=True, kw_only=True)
class Linear(LinearInFeatures):
    kind: Literal["linear"] = "linear"

    def reads_in_order(self, penalty: Penalty) -> bool:
        return penalty.by_degree
