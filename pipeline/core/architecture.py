"""What the trainer needs to know of a differentiable hypothesis."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pipeline.core.backend import Backend, Op, Tensor
from pipeline.settings.space import Params
from pipeline.split import Array


@dataclass
class Pass:
    """Forward and backward passes, bound to arrays that the caller fills and reads."""

    inputs: Tensor  # [members, features, rows]
    outputs: Tensor  # [members, outputs, rows]
    forward: list[Op]  # inputs → outputs
    d_outputs: Tensor = None  # ∂E/∂outputs
    backward: list[Op] = field(default_factory=list)  # d_outputs → the weights' gradient
    begin: Callable[[Array], None] | None = None  # hears how many of each member's rows are real


class Architecture(Protocol):
    """One shape of hypothesis, with each member's weights in one flat vector."""

    @property
    def degree(self) -> Array:
        """[weights]: what each entry is to a regularizer (see `Regularizer.gamma`)."""

    @property
    def units(self) -> int:
        """The values that a forward pass holds for each row."""

    def expand(self, x: Array) -> Array:
        """Any fixed transform of [rows, features]."""

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """[weights] to start from."""

    def bind(self, backend: Backend, weights: Tensor, rows: int, grad: Tensor = None) -> Pass:
        """Passes over [members, weights]; for training if `grad`, of the same shape, is given."""
