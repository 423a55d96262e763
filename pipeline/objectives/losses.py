"""The losses, with no penalty. Outputs are [..., outputs, rows], and targets are [..., rows]."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from pipeline import portable
from pipeline.objectives.metrics import auc
from pipeline.split import Array


class Objective(Protocol):
    kind: ClassVar[str]

    def losses(self, outputs: Array, y: Array) -> Array:
        """[..., rows], from the outputs of `ensemble`."""

    def torch_losses(self, outputs: Any, y: Any) -> Any:
        """The same from a model's own outputs, for autograd."""

    def ensemble(self, members: Array) -> Array:
        """What the models along the first axis predict together."""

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

    def ensemble(self, members: Array) -> Array:
        return members.sum(axis=0) / len(members)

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

    def ensemble(self, members: Array) -> Array:
        odds = portable.exp(members - members.max(axis=-2, keepdims=True))
        return portable.log((odds / odds.sum(axis=-2, keepdims=True)).sum(axis=0) / len(members))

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


def objective_for(classes: int) -> Objective:
    return LogLoss(classes) if classes else SquaredError()
