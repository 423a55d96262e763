"""The losses, with no penalty. Outputs are [..., outputs, rows], and targets are [..., rows]."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.core import custom
from pipeline.core.settings.loss import CustomLoss, HuberLoss, Loss, QuantileLoss
from pipeline.model import Array, portable
from pipeline.model.links import Link, LogLink, Softmax

STEEP = 1e30  # the slope that stands for a jump


class LossFunction(Link):
    """A loss with its link. The defaults suit one output in the target's unit."""

    kind: ClassVar[str]

    @property
    def name(self) -> str:
        raise NotImplementedError

    def losses(self, outputs: Array, y: Array) -> Array:
        """[..., rows], from the outputs of `ensemble`."""
        return self.torch_losses(outputs, self.targets(y))

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        """The same from a model's own outputs and `targets(y)`, for autograd."""
        raise NotImplementedError

    def scaled_losses(self, outputs: Any, targets: Any, scaling: Any) -> Any:
        """[members, rows] as training sees them. `scaling` has their shift, scale and unit."""
        return self.torch_losses(outputs, targets)

    def unit(self, targets: Array, shift: float, scale: float) -> float:
        """Training on (targets − shift) / scale minimises the loss divided by this."""
        return scale**2

    def slope(self, scale: float) -> tuple[float, float, float]:
        """On that scale, the slope at a residual r is gain·r held within low and high."""
        return 2.0, -np.inf, np.inf

    def constant(self, y: Array, weight: Array | None = None) -> Array:
        """[outputs] of the best guess without inputs."""
        from scipy.optimize import minimize_scalar

        def error(share: float) -> Any:
            guess = np.full((1, len(y)), low + share * (high - low))
            return np.average(self.losses(guess, y), weights=weight)

        low, high = y.min(), y.max()
        best = minimize_scalar(error, bounds=(0, 1), options={"xatol": 1e-9})
        return np.array([low + best.x * (high - low)])

    def check(self, y: Array) -> None:
        """Raise now what training on these targets would."""


class SquaredError(LossFunction):
    kind = "squared"
    name = "mean squared error"

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        return (outputs[..., 0, :] - targets) ** 2

    def constant(self, y: Array, weight: Array | None = None) -> Array:
        return np.average(self.targets(y), weights=weight, keepdims=True)

    def additive(self, outputs: Array, y: Array) -> Array:
        """[rows] of what an ensemble averages, as far as the loss depends on it."""
        return outputs[0] - self.targets(y)

    def additive_losses(self, values: Array) -> Array:
        return values**2

    def residuals(self, values: Array) -> Array:
        """From `additive` [models, rows]: an ensemble's loss goes as the square of their mean."""
        return values


class SquaredLogError(LogLink, SquaredError):
    kind = "squared_log"
    name = "mean squared log error"


@dataclass(frozen=True)
class Pinball(LossFunction):
    """Each unit of error costs `under` where the prediction is too low, and else `over`."""

    under: float
    over: float
    kind = "pinball"

    @property
    def level(self) -> float:
        return self.under / (self.under + self.over)

    @property
    def name(self) -> str:
        return "mean absolute error" if self.over == 1 else f"quantile loss at {self.level:g}"

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        r = outputs[..., 0, :] - targets
        return (abs(r) * (self.over + self.under) + r * (self.over - self.under)) / 2

    def unit(self, targets: Array, shift: float, scale: float) -> float:
        return scale

    def slope(self, scale: float) -> tuple[float, float, float]:
        return STEEP, -self.under, self.over

    def constant(self, y: Array, weight: Array | None = None) -> Array:
        return np.quantile(y, [self.level], method="inverted_cdf", weights=weight)


@dataclass(frozen=True)
class Huber(LossFunction):
    delta: float
    kind = "huber"
    name = "Huber loss"

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        r = outputs[..., 0, :] - targets
        held = r.clip(-self.delta, self.delta)
        return held * (r - held / 2)

    def scaled_losses(self, outputs: Any, targets: Any, scaling: Any) -> Any:
        return Huber(self.delta / scaling[1]).torch_losses(outputs, targets)

    def slope(self, scale: float) -> tuple[float, float, float]:
        return 1.0, -self.delta / scale, self.delta / scale


@dataclass(frozen=True)
class Classifier(Softmax, LossFunction):
    classes: int

    def constant(self, y: Array, weight: Array | None = None) -> Array:
        """The classes' shares, with half a row added to each."""
        counts = np.bincount(y.astype(np.intp), weight, self.classes) + 0.5
        return portable.log(counts / counts.sum())


class LogLoss(Classifier):
    kind = "log"
    name = "log loss"

    def losses(self, outputs: Array, y: Array) -> Array:
        return -outputs[..., y.astype(np.intp), np.arange(len(y))]

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        return -outputs.log_softmax(-2).gather(-2, targets.long().unsqueeze(-2)).squeeze(-2)

    def additive(self, outputs: Array, y: Array) -> Array:
        """The true class's probability, kept above what rounding a mean of them would lose."""
        return np.maximum(portable.exp(-self.losses(outputs, y)), 1e-9)

    def additive_losses(self, values: Array) -> Array:
        return -portable.log(values)

    def residuals(self, values: Array) -> Array:
        """To second order about the models' mean p₀, −log p is (p / p₀ − 2)² / 2 + a constant."""
        return values / values.mean(axis=0) - 2


@dataclass(frozen=True)
class UserLoss(LossFunction):
    """The user's function of predictions [rows] and targets [rows]. Predicting never calls it."""

    loss: CustomLoss
    kind = "custom"

    @property
    def name(self) -> str:
        return f"loss {str(self.loss.named).rpartition(':')[2]}"

    def _arguments(self, outputs: Any, targets: Any) -> tuple[Any, Any]:
        return outputs[:, 0], targets

    def torch_losses(self, outputs: Any, targets: Any) -> Any:
        targets = targets.expand(outputs[..., 0, :].shape)
        given = self._arguments(outputs.mT.flatten(0, -2), targets.flatten())
        with custom.blamed(f"loss={self.loss.named} failed"):
            losses = custom.function(self.loss)(*(part.clone() for part in given))
            if not isinstance(losses, type(targets)) or losses.shape != given[1].shape:
                raise TypeError("it must return each row's own loss, in a tensor like the targets")
        return losses.reshape(targets.shape)

    def losses(self, outputs: Array, y: Array) -> Array:
        import torch

        tensors = (torch.tensor(np.array(part, float)) for part in (outputs, y))
        return self.torch_losses(*tensors).detach().double().numpy()

    def scaled_losses(self, outputs: Any, targets: Any, scaling: Any) -> Any:
        shift, scale, unit = scaling
        outputs, targets = outputs * scale[..., None] + shift[..., None], targets * scale + shift
        return self.torch_losses(outputs, targets) / unit

    def slopes(self, at: Array, y: Array) -> Array:
        """Of each row's loss, at outputs [outputs, rows] or at a constant [outputs, 1]."""
        import torch

        outputs = torch.tensor(np.broadcast_to(at, (len(at), len(y))), requires_grad=True)
        with custom.blamed(f"loss={self.loss.named} failed"), torch.enable_grad():
            losses = self.torch_losses(outputs, torch.tensor(y))
            if not losses.requires_grad:
                raise TypeError("it has no gradient. To select by it, give it as metric= instead")
            (slopes,) = torch.autograd.grad(losses.sum(), outputs)
            if not (losses.isfinite().all() and slopes.isfinite().all()):
                raise ValueError("it or its gradient is not finite for some prediction")
        return slopes.numpy()

    def unit(self, targets: Array, shift: float, scale: float) -> float:
        """Such that its slopes at the mean are as large as the squared error's."""
        return (
            float(np.sqrt(np.mean(self.slopes(np.array([[shift]]), targets) ** 2))) * scale / 2 or 1
        )

    def check(self, y: Array) -> None:
        self.slopes(y.mean(keepdims=True)[:, None], y)


@dataclass(frozen=True)
class UserClassLoss(Classifier, UserLoss):
    """The function gets log probabilities [rows, classes], and each row's class as an index."""

    def _arguments(self, outputs: Any, targets: Any) -> tuple[Any, Any]:
        return outputs.log_softmax(1), targets.long()

    def check(self, y: Array) -> None:
        self.slopes(self.constant(y)[:, None], y)


def loss_function(classes: int, loss: Loss = Loss()) -> LossFunction:  # noqa: B008 (frozen)
    match loss:
        case CustomLoss():
            return UserClassLoss(loss, classes) if classes else UserLoss(loss)
        case HuberLoss():
            return Huber(float(loss.delta))
        case QuantileLoss():
            return Pinball(loss.level, 1 - loss.level)
        case Loss(kind="absolute"):
            return Pinball(1.0, 1.0)
        case Loss(kind="squared_log"):
            return SquaredLogError()
    return LogLoss(classes) if classes else SquaredError()
