"""Training passes of many members: all at once by vmap, or one after another.

Both map [members, rows, features] to [members, rows, outputs]. `leaves` are the tensors to
differentiate by, each with its place in the members' gradient.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.learners.training.job import Architecture
from pipeline.learners.training.stacked.modules import apply, build, load, tensors_of


def _split(architecture: Architecture, module: nn.Module, flat: Tensor) -> tuple[Any, Any]:
    """Views of the trained parameters, and of the module's other state."""
    # `data` has a version count of its own, so autograd lets the neighbouring views change.
    state = {name: view.data for name, view in architecture.views(flat).items()}
    trained = {n: state.pop(n) for n, p in module.named_parameters() if p.requires_grad}
    return trained, state


class Together:
    def __init__(self, architecture: Architecture, weights: Tensor, gradient: Tensor) -> None:
        module = build(architecture, weights).train()
        self._trained, self._state = _split(architecture, module, weights)
        self._dtypes = {name: tensor.dtype for name, tensor in tensors_of(module).items()}
        places = architecture.views(gradient)
        self.leaves = [(view.requires_grad_(), places[n]) for n, view in self._trained.items()]

        def one(tensors: dict[str, Tensor], x: Tensor) -> Any:
            y = apply(partial(torch.func.functional_call, module, tensors), x, architecture.outputs)
            return y, [tensors[name] for name in self._state]

        self._every = torch.func.vmap(one, randomness="different")

    def forward(self, x: Tensor) -> Tensor:
        state = {name: view.to(self._dtypes[name], copy=True) for name, view in self._state.items()}
        y, changed = self._every(self._trained | state, x)
        for view, values in zip(self._state.values(), changed, strict=True):
            view.copy_(values.detach())
        return y

    def save(self) -> None:
        pass

    def works(self, x: Tensor) -> bool:
        """vmap cannot do an LSTM or `if x > 0`. This may change the members' state."""
        try:
            with warnings.catch_warnings(action="ignore"):
                warnings.filterwarnings("error", "There is a performance drop")  # vmap's own loop
                for _ in range(2):
                    leaves = [leaf for leaf, _ in self.leaves]
                    torch.autograd.grad(self.forward(x).sum(), leaves, allow_unused=True)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # a fault of the module's own shows again when the members take turns
            return False
        return True


class InTurn:
    """Each member is a module whose parameters are views of its weights, and sees no padding."""

    def __init__(
        self, architecture: Architecture, weights: Tensor, gradient: Tensor, rows: Sequence[int]
    ) -> None:
        self._outputs, self._rows = architecture.outputs, rows
        self._members: list[tuple[nn.Module, dict[str, Tensor]]] = []
        self._shared: list[tuple[Tensor, Tensor]] = []
        self.leaves: list[tuple[Tensor, Tensor]] = []
        for flat, own_gradient in zip(weights, gradient, strict=True):
            module, places = build(architecture, weights).train(), architecture.views(own_gradient)
            trained, state = _split(architecture, module, flat)
            self._members.append((module, state))
            for name, view in trained.items():
                (parameter := module.get_parameter(name)).data = view
                self._shared.append((parameter, view))
                self.leaves.append((parameter, places[name]))

    def forward(self, x: Tensor) -> Tensor:
        each = []
        for (module, state), own, rows in zip(self._members, x, self._rows, strict=True):
            y = apply(load(module, state) if state else module, own[:rows], self._outputs)
            each.append(y if rows == len(own) else nn.functional.pad(y, (0, 0, 0, len(own) - rows)))
        return torch.stack(each)

    def save(self) -> None:
        """Copies the state that a training pass changed back into the members' flat weights."""
        for module, state in self._members:
            tensors = tensors_of(module) if state else {}
            for name, view in state.items():
                view.copy_(tensors[name].data)
        for parameter, view in self._shared:
            if parameter.data_ptr() != view.data_ptr():  # a max-norm constraint may do this
                parameter.data = view.copy_(parameter.data)
