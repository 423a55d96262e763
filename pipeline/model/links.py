"""From a model's outputs [..., outputs, rows] to predictions and decisions."""

from typing import Any, ClassVar

import numpy as np

from . import Array, portable

Factors = tuple[float, ...] | None  # one for each class; None where all are alike


class Link:
    """One output, in the target's unit."""

    link_name: ClassVar[str] = "identity"

    def targets(self, y: Array) -> Array:
        """What the outputs aim at."""
        return y

    def ensemble(self, members: Array, shares: Array | None = None) -> Array:
        """The outputs of the models along the first axis, taken together."""
        if shares is None:
            return members.sum(axis=0) / len(members)
        return (members.T * shares).T.sum(axis=0)

    def link(self, outputs: Array) -> Array:
        """Values or probabilities, from the outputs of `ensemble`."""
        return outputs

    def torch_link(self, outputs: Any) -> Any:
        """The same for a regression's tensor."""
        return outputs


class LogLink(Link):
    """The output is log(1 + y)."""

    link_name = "log"

    def targets(self, y: Array) -> Array:
        return portable.log(1 + np.maximum(y, 0))

    def link(self, outputs: Array) -> Array:
        return portable.exp(outputs) - 1

    def torch_link(self, outputs: Any) -> Any:
        return outputs.expm1()


class Softmax(Link):
    """A logit for each class. An ensemble gives the log of its members' mean probabilities."""

    link_name = "softmax"

    def ensemble(self, members: Array, shares: Array | None = None) -> Array:
        odds = portable.exp(members - members.max(axis=-2, keepdims=True))
        return portable.log(super().ensemble(odds / odds.sum(axis=-2, keepdims=True), shares))

    def link(self, outputs: Array) -> Array:
        return portable.exp(outputs)


LINKS = {link.link_name: link() for link in (Link, LogLink, Softmax)}


def above(threshold: float) -> Factors:
    """The factors that give the second of two classes above this probability."""
    return threshold, 1 - threshold


def threshold_of(factors: Factors) -> float | None:
    return factors[0] / sum(factors) if factors and len(factors) == 2 else None


def decide(log_probabilities: Array, factors: Factors) -> Array:
    """Each row's class: that with the greatest probability times its factor."""
    if threshold := threshold_of(factors):  # the same, to the bit that users are told
        return (log_probabilities[1] > portable.log(threshold)).astype(np.intp)
    offsets = portable.log(np.array(factors))[:, None] if factors else 0
    return (log_probabilities + offsets).argmax(axis=0)
