"""Training passes of the user's own module: all members at once by vmap, or one after another."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from pipeline.split import Array

if TYPE_CHECKING:
    from pipeline.core.module import OwnModule


class Member:
    """A module whose parameters are views of one flat vector."""

    def __init__(
        self,
        module: nn.Module,
        views: dict[str, torch.Tensor],
        trained: Sequence[str],
        state: Sequence[str],
    ) -> None:
        self.module = module
        self.parameters = {name: module.get_parameter(name) for name in trained}
        self._shared = [(self.parameters[name], views[name]) for name in trained]
        for parameter, view in self._shared:
            parameter.data = view
        places = [(name.rpartition("."), views[name]) for name in state]
        self._state = [(module.get_submodule(path), last, view) for (path, _, last), view in places]

    def loaded(self) -> nn.Module:
        for owner, name, view in self._state:
            getattr(owner, name).data.copy_(view)
        return self.module

    def save(self) -> None:
        """Take over what a training pass changed."""
        for owner, name, view in self._state:
            view.copy_(getattr(owner, name).data)
        for parameter, view in self._shared:
            if parameter.data_ptr() != view.data_ptr():  # a max-norm constraint may do this
                parameter.data = view.copy_(parameter.data)


class Steps:
    """Training passes over x, y and d = ∂E/∂y, each [members, rows, ...]."""

    def __init__(
        self, net: OwnModule, members: list[Member], weights: torch.Tensor, *arrays: torch.Tensor
    ) -> None:
        self._net, self._members, self._weights = net, members, weights
        self._grad, self._x, self._y, self._d = arrays
        self._stacked: Callable[[], torch.Tensor] | None = None
        self._counts = [self._x.shape[1]] * len(members)
        for member in members:
            member.module.train()
        grads, names = net.views(self._grad), members[0].parameters
        self._slots = [grads[name] for name in names]
        self._state_slots = [view for name, view in grads.items() if name not in names]
        self._leaves = [p for member in members for p in member.parameters.values()]
        self._own_slots = [slot[i] for i in range(len(members)) for slot in self._slots]

    def try_stacking(self, module: nn.Module) -> None:
        """Use torch.func.vmap, if a pass through it works: it cannot do an LSTM or `if x > 0`."""
        views, names = self._net.views(self._weights), self._members[0].parameters
        trained = {name: views.pop(name).requires_grad_() for name in names}
        dtypes = {name: tensor.dtype for name, tensor in tensors_of(module).items()}

        def one(tensors: dict[str, torch.Tensor], x: torch.Tensor) -> Any:
            y = self._net.call(lambda x: torch.func.functional_call(module, tensors, x), x)
            return y, [tensors[name] for name in views]

        def stacked() -> torch.Tensor:
            state = {name: view.to(dtypes[name], copy=True) for name, view in views.items()}
            y, changed = every(trained | state, fresh(self._x))
            for view, values in zip(views.values(), changed, strict=True):
                view.copy_(values.detach())
            return y

        every, before = torch.func.vmap(one, randomness="different"), self._weights.clone()
        try:
            with warnings.catch_warnings(action="ignore"):
                warnings.filterwarnings("error", "There is a performance drop")  # vmap's own loop
                for _ in range(2):
                    torch.autograd.grad(stacked().sum(), [*trained.values()], allow_unused=True)
            self._stacked, self._stacked_leaves = stacked, list(trained.values())
        except Exception:  # a fault of the module's own shows again in the loop
            pass
        self._weights.copy_(before)

    def begin(self, counts: Array) -> None:
        self._counts = counts.tolist()

    def forward(self) -> None:
        # Padding must not enter a batch's statistics, so members of unequal rows go singly.
        self._together = self._stacked and min(self._counts) == self._x.shape[1]
        if self._stacked and self._together:
            self._made = [self._stacked()]
            self._y.copy_(self._made[0].detach())
            return
        self._made = []
        for i, (member, count) in enumerate(zip(self._members, self._counts, strict=True)):
            self._made.append(self._net.call(member.loaded(), fresh(self._x[i, :count])))
            self._y[i, :count] = self._made[-1].detach()

    def backward(self) -> None:
        leaves: Sequence[torch.Tensor]
        if self._together:
            leaves, slots, above = self._stacked_leaves, self._slots, [self._d]
        else:
            leaves, slots = self._leaves, self._own_slots
            above = [d[:count] for d, count in zip(self._d, self._counts, strict=True)]
        grads = torch.autograd.grad(self._made, leaves, above, allow_unused=True)
        for slot, grad in zip(slots, grads, strict=True):
            slot.zero_() if grad is None else slot.copy_(grad)
        for slot in self._state_slots:
            slot.zero_()
        for member in () if self._together else self._members:
            member.save()


def fresh(x: torch.Tensor) -> torch.Tensor:
    """A module may change its input in place, or take a `view` of it."""
    return x.clone(memory_format=torch.contiguous_format)


def tensors_of(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])
