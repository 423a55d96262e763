"""The forward passes: from each fold's encoded rows to its outputs [folds, outputs, rows]."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from . import Array, Weights, trees
from .errors import InputError
from .links import Link
from .network import Network


def features(x: Array, order: int | None) -> Array:
    """The rows as they are or, given an order, the Legendre polynomials of their one input."""
    return x if order is None else legvander(x[:, 0], order)[:, 1:]


def row_sums(terms: Array) -> Array:
    """From left to right, since BLAS would round a row by its place among the others."""
    return terms.cumsum(axis=1)[:, -1]


@dataclass(frozen=True)
class Predictor:
    order: int | None  # see `features`

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"order": self.order}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Predictor":
        if "trees" in stored:
            return Trees()
        if "network" not in stored:
            return Linear(stored["order"])
        return Networks(stored["order"], stored["network"] and Network(**stored["network"]))


@dataclass(frozen=True)
class Linear(Predictor):
    """A closed form. Each fold's weights begin with its intercept."""

    def design(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), features(x, self.order)])

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        folds = zip(inputs, weights["weights"], strict=True)
        return np.array([[row_sums(self.design(x) * w)] for x, w in folds])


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


@dataclass(frozen=True)
class Trees(Predictor):
    """Each fold's outputs are `shift` plus `scale` times the sums of its trees."""

    order: None = None

    def outputs(self, weights: Weights, inputs: Sequence[Array], link: Link) -> Array:
        return np.array(self.each_fold(weights, inputs, link))

    def each_fold(self, weights: Weights, inputs: Sequence[Array], link: Link) -> list[Array]:
        found = []
        for fold, x in enumerate(inputs):
            own = {key: values[fold] for key, values in weights.items()}
            sums = trees.sums(own, x, len(own["shift"]) if len(own["shift"]) > 2 else 1)
            found.append(self.scaled(sums, own["shift"], own["scale"], link))
        return found

    @staticmethod
    def scaled(sums: Array, shift: Array, scale: Any, link: Link) -> Array:
        """Of two classes, only the second has trees."""
        sums = np.vstack([np.zeros_like(sums), sums]) if len(shift) == 2 else sums
        return link.ensemble((sums * scale + shift[:, None])[None])

    def to_json(self) -> dict[str, Any]:
        return {"trees": True}
