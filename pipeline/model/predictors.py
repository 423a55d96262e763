"""The forward passes: from each fold's encoded rows to its outputs [folds, outputs, rows]."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from . import Array, Weights
from .errors import InputError
from .links import Link
from .network import Network


def features(x: Array, order: int | None) -> Array:
    """The rows as they are or, given an order, the Legendre polynomials of their one input."""
    return x if order is None else legvander(x[:, 0], order)[:, 1:]


@dataclass(frozen=True)
class Predictor:
    order: int | None  # see `features`

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"order": self.order}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Predictor":
        if "network" not in stored:
            return Linear(stored["order"])
        return Networks(stored["order"], stored["network"] and Network(**stored["network"]))


@dataclass(frozen=True)
class Linear(Predictor):
    """A closed form. Each fold's weights begin with its intercept."""

    def design(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), features(x, self.order)])

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        """Summed row by row, since BLAS would round a row by its place among the others."""
        folds = zip(inputs, weights["weights"], strict=True)
        return np.array([[sum((self.design(x) * w).T)] for x, w in folds])


@dataclass(frozen=True)
class Networks(Predictor):
    """Each fold has one or more copies, trained on (y − shift) / scale."""

    network: Network | None  # None for the user's own module

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        folds = self.copies(weights["weights"], [features(x, self.order) for x in inputs])
        outputs = link.ensemble(np.stack(folds, axis=1))
        return outputs * weights["scale"][:, None, None] + weights["shift"][:, None, None]

    def copies(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        """Each fold's [copies, outputs, rows]."""
        if (network := self.network) is None:
            raise InputError(
                "This model needs your own code. Predict with Occam, and name it with model.build."
            )
        folds = zip(weights.reshape(len(weights), -1, network.size), inputs, strict=True)
        return [np.array([network.forward(own, x) for own in copies]) for copies, x in folds]

    def to_json(self) -> dict[str, Any]:
        shape = self.network and {f.name: getattr(self.network, f.name) for f in fields(Network)}
        return super().to_json() | {"network": shape}
