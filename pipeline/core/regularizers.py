"""Penalties Ω(w) = Σ γ_q φ(w_q), which enter as E_aug = E_in + (λ/N) Ω."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pipeline.errors import InputError
from pipeline.settings import model as settings
from pipeline.split import Array

FREE = -1  # the degree of an entry that no regularizer touches


class Regularizer(Protocol):
    """`w` is a numpy or torch [members, weights]; each of `keys` comes as a [members, 1]."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The swept keys that φ needs."""

    def gamma(self, degree: Array) -> Array:
        """γ for weights of these degrees: 0 is a bias and q the q-th feature's weight."""

    def value(self, w: Any, **swept: Any) -> Any:
        """φ(w), entry by entry."""

    def half_slope(self, w: Any, **swept: Any) -> Any:
        """φ'(w) / 2, entry by entry."""


@dataclass(frozen=True)
class WeightDecay:
    """Ω = wᵀw."""

    biases: bool = True
    keys: tuple[str, ...] = ()

    def gamma(self, degree: Array) -> Array:
        return (degree >= (0 if self.biases else 1)).astype(float)

    def value(self, w: Any, **swept: Any) -> Any:
        return w * w

    def half_slope(self, w: Any, **swept: Any) -> Any:
        return w


@dataclass(frozen=True)
class Tikhonov(WeightDecay):
    """Ω = Σ γ_q w_q², with γ_q = 2^q (`low_order`), 2^−q (`high_order`) or listed from q = 0."""

    weights: str | tuple[float, ...] = "low_order"

    def gamma(self, degree: Array) -> Array:
        if isinstance(self.weights, str):
            base = 2.0 if self.weights == "low_order" else 0.5
            return super().gamma(degree) * base ** degree.astype(float)
        if degree.max() >= len(self.weights):
            raise InputError(
                f"regularizer.gamma needs {degree.max() + 1} values, one for the intercept and one "
                f"for each feature; got {len(self.weights)}."
            )
        return super().gamma(degree) * np.array(self.weights)[degree]


@dataclass(frozen=True)
class WeightElimination(WeightDecay):
    """Ω = Σ w² / (β² + w²)."""

    keys: tuple[str, ...] = ("beta",)

    def value(self, w: Any, **swept: Any) -> Any:
        return w * w / (swept["beta"] ** 2 + w * w)

    def half_slope(self, w: Any, **swept: Any) -> Any:
        beta2 = swept["beta"] ** 2
        total = beta2 + w * w
        return (beta2 / total) * (w / total)


def build_regularizer(chosen: settings.RegularizerSettings) -> Regularizer:
    biases = chosen.biases is not False
    match chosen:
        case settings.L2():
            return WeightDecay(biases)
        case settings.Tikhonov():
            return Tikhonov(biases, weights=chosen.gamma)
        case settings.WeightElimination():
            return WeightElimination(biases)
        case settings.CustomRegularizer():
            from pipeline.core.penalty import OwnPenalty  # imports torch

            return OwnPenalty(biases, chosen.keys, settings=chosen)
