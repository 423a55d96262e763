"""Update rules over [members, weights], and the schedule of their learning rates."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from pipeline.core.backend import Backend, Tensor
from pipeline.settings.model import BaseModel
from pipeline.split import Array

WARMUP = 0.05  # the share of a cosine schedule over which the rate rises


class Optimizer(Protocol):
    moments: ClassVar[int]  # arrays of state beside the weights

    def step(self, on: Backend, state: list[Tensor], g: Tensor, rate: Tensor, t: int) -> None:
        """Step `t`, from 1, on state = [weights, *moments], with `rate` as [members, 1].

        `rate` is −η times `correction(t)`. The gradient `g` is overwritten.
        """

    def correction(self, t: Array) -> Array: ...


@dataclass(frozen=True)
class SGD:
    """w ← w − η g."""

    moments: ClassVar[int] = 0

    def step(self, on: Backend, state: list[Tensor], g: Tensor, rate: Tensor, t: int) -> None:
        on.add_product(state[0], g, rate, g)

    def correction(self, t: Array) -> Array:
        return np.ones(t.shape)


@dataclass(frozen=True)
class Adam:
    """torch.optim.Adam, with the moments kept as m / (1 − β₁) and v / (1 − β₂) to save passes."""

    beta2: float = 0.999
    beta1: float = 0.9
    eps: float = 1e-8
    moments: ClassVar[int] = 2

    def step(self, on: Backend, state: list[Tensor], g: Tensor, rate: Tensor, t: int) -> None:
        w, m, v = state
        on.decay_add(m, self.beta1, g)
        g *= g
        on.decay_add(v, self.beta2, g)
        on.xp.sqrt(v, out=g)
        g += self.eps * ((1 - self.beta2**t) / (1 - self.beta2)) ** 0.5
        on.xp.divide(m, g, out=g)
        on.add_product(w, g, rate, g)

    def correction(self, t: Array) -> Array:
        second = np.sqrt((1 - self.beta2**t) / (1 - self.beta2))
        return (1 - self.beta1) / (1 - self.beta1**t) * second


@dataclass(frozen=True)
class FusedAdam(Adam):
    """torch's kernel for Adam, 2.4× faster than separate passes. All members share one rate."""

    def step(self, on: Backend, state: list[Tensor], g: Tensor, rate: Tensor, t: int) -> None:
        w, m, v = state
        on.xp.ops.aten._fused_adam_(
            *([w], [g], [m], [v], [], [on.xp.scalar_tensor(t)]),
            lr=-rate[0].item(),
            beta1=self.beta1,
            beta2=self.beta2,
            weight_decay=0.0,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
        )

    def correction(self, t: Array) -> Array:
        return np.ones(t.shape)


def build_optimizer(model: BaseModel, fused: bool = False) -> Optimizer:
    if model.optimizer == "sgd":
        return SGD()
    return FusedAdam(model.beta2) if fused else Adam(model.beta2)


def schedule(kind: str, t: Array, budget: Array) -> Array:
    """The factor on the learning rate at steps `t`, from 1, of `budget`."""
    if kind == "constant":
        return np.ones(np.broadcast_shapes(t.shape, budget.shape))
    done = (t - 0.5) / budget
    return np.minimum(done / WARMUP, 1) * (1 + np.cos(np.pi * done)) / 2
