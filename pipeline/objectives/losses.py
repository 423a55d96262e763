"""The losses, with no penalty. Outputs are [..., outputs, rows], and targets are [..., rows]."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from pipeline import portable
from pipeline.objectives.metrics import auc
from pipeline.settings.loss import Loss
from pipeline.split import Array


class Objective(Protocol):
    kind: ClassVar[str]

    def losses(self, outputs: Array, y: Array) -> Array:
        """[..., rows], from the outputs of `ensemble`."""

    def torch_losses(self, outputs: Any, y: Any) -> Any:
        """The same from a model's own outputs, for autograd."""

    def ensemble(self, members: Array, weights: Array | None = None) -> Array:
        """What the models along the first axis predict together."""

    def additive(self, outputs: Array, y: Array) -> Array:
        """[rows] of what an ensemble averages, as far as the loss depends on it."""

    def additive_losses(self, values: Array) -> Array: ...

    def residuals(self, values: Array) -> Array:
        """From `additive` [models, rows]: an ensemble's loss goes as the square of their mean."""

    def link(self, outputs: Array) -> Array:
        """What a user sees, from the outputs of `ensemble`."""

    def constant(self, y: Array) -> Array:
        """[outputs] of the best guess without inputs."""

    def metrics(self, outputs: Array, y: Array) -> dict[str, float]:
        """Other measures of one model's [outputs, rows]."""


@dataclass(frozen=True)
class SquaredError:
    """One output, in the target's unit."""

    kind: ClassVar[str] = "squared"

    def losses(self, outputs: Array, y: Array) -> Array:
        return (outputs[..., 0, :] - y) ** 2

    torch_losses = losses

    def ensemble(self, members: Array, weights: Array | None = None) -> Array:
        return _mean(members, weights)

    def additive(self, outputs: Array, y: Array) -> Array:
        return outputs[0] - y

    def additive_losses(self, values: Array) -> Array:
        return values**2

    def residuals(self, values: Array) -> Array:
        return values

    def link(self, outputs: Array) -> Array:
        return outputs

    def constant(self, y: Array) -> Array:
        return y.mean(keepdims=True)

    def metrics(self, outputs: Array, y: Array) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class LogLoss:
    """A logit for each class. An ensemble gives the log of its members' mean probabilities."""

    classes: int
    kind: ClassVar[str] = "log"

    def losses(self, outputs: Array, y: Array) -> Array:
        return -outputs[..., y.astype(np.intp), np.arange(len(y))]

    def torch_losses(self, outputs: Any, y: Any) -> Any:
        return -outputs.log_softmax(-2).gather(-2, y.long().unsqueeze(-2)).squeeze(-2)

    def ensemble(self, members: Array, weights: Array | None = None) -> Array:
        odds = portable.exp(members - members.max(axis=-2, keepdims=True))
        return portable.log(_mean(odds / odds.sum(axis=-2, keepdims=True), weights))

    def additive(self, outputs: Array, y: Array) -> Array:
        """The true class's probability, kept above what rounding a mean of them would lose."""
        return np.maximum(portable.exp(-self.losses(outputs, y)), 1e-9)

    def additive_losses(self, values: Array) -> Array:
        return -portable.log(values)

    def residuals(self, values: Array) -> Array:
        """To second order about the models' mean p₀, −log p is (p / p₀ − 2)² / 2 + a constant."""
        return values / values.mean(axis=0) - 2

    def link(self, outputs: Array) -> Array:
        return portable.exp(outputs)

    def constant(self, y: Array) -> Array:
        """The classes' shares, with half a row added to each."""
        counts = np.bincount(y.astype(np.intp), minlength=self.classes) + 0.5
        return portable.log(counts / counts.sum())

    def metrics(self, outputs: Array, y: Array) -> dict[str, float]:
        """The error rate, and the AUC averaged over each present class against the rest."""
        found = {"error_rate": float(np.mean(outputs.argmax(axis=0) != y))}
        if len(present := np.unique(y).astype(int)) > 1:
            found["auc"] = float(np.mean([auc(outputs[c], y == c) for c in present]))
        return found


def _mean(members: Array, weights: Array | None) -> Array:
    if weights is None:
        return members.sum(axis=0) / len(members)
    return (members.T * weights).T.sum(axis=0)


def objective_for(classes: int, loss: Loss = Loss()) -> Objective:  # noqa: B008 (frozen)
    return LogLoss(classes) if classes else SquaredError()
