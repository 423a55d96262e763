"""Penalties Ω(w) = Σ γ_q φ(w_q), which enter as E_aug = E_in + (λ/N) Ω."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from pipeline.core import custom
from pipeline.core.settings.base import Checked, NonNegative
from pipeline.core.settings.code import Custom
from pipeline.core.settings.space import Choice, Params, Space
from pipeline.errors import InputError
from pipeline.model import Array

FREE = -1  # the degree of a weight that no penalty touches


@dataclass(frozen=True, kw_only=True)
class Penalty(Checked):
    kind: str
    biases: bool | Literal["auto"] = "auto"
    form: ClassVar[str] = "quadratic"  # of φ, by which a solver knows whether it can take it
    by_degree: ClassVar[bool] = False  # whether γ depends on a feature's place

    @property
    def space_keys(self) -> tuple[str, ...]:
        """The keys under `space` that φ takes."""
        return ()

    def resolved(self, synthetic: bool, space: Space) -> Self:
        return replace(self, biases=synthetic) if self.biases == "auto" else self

    def factors(self, degree: Array) -> Array:
        """γ for weights of these degrees: 0 is a bias and q the q-th feature's weight."""
        return (degree >= (1 if self.biases is False else 0)).astype(float)

    def value(self, w: Any, **swept: Any) -> Any:
        """φ(w), entry by entry, of a numpy or torch array."""
        return w * w

    def check(self, params: Params) -> None:
        """Raises any InputError that training with these values would."""


@dataclass(frozen=True, kw_only=True)
class L2(Penalty):
    """Ω = wᵀw."""

    kind: Literal["l2"] = "l2"


@dataclass(frozen=True, kw_only=True)
class Tikhonov(Penalty):
    """Ω = Σ γ_q w_q², with γ_q = 2^q (`low_order`), 2^−q (`high_order`) or listed from q = 0."""

    kind: Literal["tikhonov"] = "tikhonov"
    gamma: Literal["low_order", "high_order"] | tuple[NonNegative, ...] = "low_order"
    by_degree: ClassVar[bool] = True

    def factors(self, degree: Array) -> Array:
        if isinstance(self.gamma, str):
            return np.ldexp(
                super().factors(degree), degree if self.gamma == "low_order" else -degree
            )
        if degree.max() >= len(self.gamma):
            raise InputError(
                f"regularizer.gamma needs {degree.max() + 1} values, one for the intercept and one "
                f"for each feature; got {len(self.gamma)}."
            )
        return super().factors(degree) * np.array(self.gamma)[degree]


@dataclass(frozen=True, kw_only=True)
class WeightElimination(Penalty):
    """Ω = Σ w² / (β² + w²)."""

    kind: Literal["weight_elimination"] = "weight_elimination"
    form: ClassVar[str] = "weight_elimination"

    @property
    def space_keys(self) -> tuple[str, ...]:
        return ("beta",)

    def value(self, w: Any, **swept: Any) -> Any:
        return w * w / (swept["beta"] * swept["beta"] + w * w)


@dataclass(frozen=True, kw_only=True)
class CustomPenalty(Penalty, Custom):
    """Ω = Σ φ(w), for the user's φ in torch."""

    kind: Literal["custom"] = "custom"
    penalty: str | None = None
    keys: tuple[str, ...] = ()  # read from its signature
    group: ClassVar[str] = "regularizer"
    form: ClassVar[str] = "custom"

    @property
    def space_keys(self) -> tuple[str, ...]:
        return self.keys

    def resolved(self, synthetic: bool, space: Space) -> Self:
        keys = tuple(custom.space_keys(self, space))
        if "lam" in keys:
            raise InputError(f"Occam multiplies by λ/N itself. Take lam out of {self.named}.")
        for key, dimension in space.items():
            for value in dimension.values if key in keys and isinstance(dimension, Choice) else ():
                if isinstance(value, str):
                    raise InputError(f"A regularizer's keys take numbers; got space.{key}={value}.")
        return replace(super().resolved(synthetic, space), keys=keys)

    def value(self, w: Any, **swept: Any) -> Any:
        import torch

        given = torch.as_tensor(w)
        keys = {key: torch.as_tensor(value, dtype=given.dtype) for key, value in swept.items()}
        with custom.blamed(f"{self.key}={self.named} failed"):
            result = custom.function(self)(given, **keys)
            if not isinstance(result, torch.Tensor) or result.shape != given.shape:
                raise TypeError("it must return each weight's own penalty, in a tensor like w")
        return result.detach().numpy() if isinstance(w, np.ndarray) else result

    def check(self, params: Params) -> None:
        import torch

        w = torch.linspace(-1, 1, 8).reshape(2, 4).requires_grad_()
        swept = {key: np.full((2, 1), float(params[key])) for key in self.keys}
        with custom.blamed(f"{self.key}={self.named} failed"), torch.enable_grad():
            torch.autograd.grad(self.value(w, **swept).sum(), w)


Penalties = L2 | Tikhonov | WeightElimination | CustomPenalty
