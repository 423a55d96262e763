"""The user's own torch.nn.Module as an architecture, so that it shares the stacked trainer.

A member's flat vector holds its trained parameters and then its state: buffers, such as batch
norm's running statistics, and frozen parameters. State has no gradient and no penalty, and it is
restored with the best weights.
"""

import copy
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import nn

from pipeline.core.architecture import Pass
from pipeline.core.backend import Backend, Tensor
from pipeline.core.module_steps import Member, Steps, fresh, tensors_of
from pipeline.core.regularizers import FREE
from pipeline.settings.space import Params
from pipeline.split import Array

# vmap saves calls and adds copies. On a CPU it wins below this many activations in a member.
WORTH_STACKING = 20_000


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every global generator that a module may draw from, and put the states back after."""
    states = random.getstate(), np.random.get_state()
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(cards):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


class OwnModule:
    """`make` builds a fresh module that maps [rows, features] to [rows, outputs]."""

    def __init__(
        self, make: Callable[[], Any], features: int, outputs: int, dtype: str, vmap: bool | str
    ) -> None:
        self._make, self._vmap = make, vmap
        self.features, self.outputs, self.dtype = features, outputs, getattr(torch, dtype)
        # Members are all built from seed 0, so that whatever they hold unregistered is the same.
        with seeded(0):
            twins = [tensors_of(self._checked()).values() for _ in range(2)]
        self._reuses = bool({*map(id, twins[0])} & {*map(id, twins[1])})  # as a loaded backbone
        self._template = self._built(0)
        trained = [name for name, p in self._template.named_parameters() if p.requires_grad]
        if not trained:
            raise TypeError("the module has no parameters to train")
        tensors = tensors_of(self._template)
        # A mask of −∞ stays outside the vector, where 0·∞ would spoil the gradient.
        state = [n for n, t in tensors.items() if n not in trained and t.isfinite().all()]
        self._shapes = {name: tensors[name].shape for name in trained + state}
        self._trained, self._state = trained, state

    def _checked(self) -> nn.Module:
        if not isinstance(module := self._make(), nn.Module):
            raise TypeError(f"it must return a torch.nn.Module; got {type(module).__name__}")
        return module

    def _built(self, seed: int) -> nn.Module:
        """A copy would not do in general: its hooks and lambdas would still use the original."""
        with seeded(seed):
            module = copy.deepcopy(self._checked()) if self._reuses else self._checked()
            module.to(self.dtype).eval()
            if any(map(nn.parameter.is_lazy, tensors_of(module).values())):
                self.call(module, torch.zeros(2, self.features, dtype=self.dtype))
        return module

    def call(self, module: Callable[..., Any], x: torch.Tensor) -> torch.Tensor:
        """[rows, outputs]."""
        y, wanted = module(x), (len(x), self.outputs)
        if not isinstance(y, torch.Tensor):
            raise TypeError(f"the module must return one tensor; got {type(y).__name__}")
        if y.shape != wanted and (*y.shape, 1) != wanted:
            raise TypeError(
                f"the module must map [rows, {self.features}] to [rows, {self.outputs}]; for "
                f"{len(x)} rows it gave {list(y.shape)}"
            )
        return y.reshape(wanted)

    @cached_property
    def degree(self) -> Array:
        def of(name: str) -> int:
            path, _, last = name.rpartition(".")
            owner = self._template.get_submodule(path)
            if name in self._state or re.search(r"Norm(\dd)?$", type(owner).__name__):
                return FREE
            return 0 if "bias" in last else 1

        return np.repeat(list(map(of, self._shapes)), [s.numel() for s in self._shapes.values()])

    @cached_property
    def units(self) -> int:
        module, sizes = self._built(0), [self.features]

        def count(layer: nn.Module, given: Any, made: Any) -> None:
            first = made[0] if isinstance(made, tuple) else made
            sizes.append(first.numel() // 2 if isinstance(first, torch.Tensor) else 0)

        for layer in module.modules():
            if not any(True for _ in layer.children()):
                layer.register_forward_hook(count)
        with seeded(0), torch.no_grad():
            self.call(module, torch.zeros(2, self.features, dtype=self.dtype))
        return sum(sizes)

    def expand(self, x: Array) -> Array:
        return x

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """The module's own initialisation."""
        tensors = tensors_of(self._built(int(rng.integers(2**32))))
        return torch.cat([tensors[n].detach().double().ravel() for n in self._shapes]).numpy()

    def views(self, flat: Tensor) -> dict[str, torch.Tensor]:
        """[..., *shape] of each named tensor in [..., weights], sharing its memory."""
        flat = torch.as_tensor(flat)
        ends = accumulate(shape.numel() for shape in self._shapes.values())
        return {
            # `data` has a version count of its own, so autograd lets the neighbours change.
            name: flat[..., end - shape.numel() : end].view(flat.shape[:-1] + shape).data
            for (name, shape), end in zip(self._shapes.items(), ends, strict=True)
        }

    def member(self, flat: Tensor) -> Member:
        module = self._built(0).to(torch.as_tensor(flat).device)
        return Member(module, self.views(flat), self._trained, self._state)

    def bind(self, backend: Backend, weights: Tensor, rows: int, grad: Tensor = None) -> Pass:
        inputs = backend.zeros(len(weights), self.features, rows)
        outputs, d_outputs = (backend.zeros(len(weights), self.outputs, rows) for _ in range(2))
        x, y, d = (torch.as_tensor(values).mT for values in (inputs, outputs, d_outputs))
        members = [self.member(flat) for flat in weights]
        if grad is None:

            def predict() -> None:
                with torch.no_grad():
                    for i, member in enumerate(members):
                        y[i] = self.call(member.loaded(), fresh(x[i]))

            return Pass(inputs, outputs, [predict])

        steps = Steps(self, members, torch.as_tensor(weights), torch.as_tensor(grad), x, y, d)
        worth = len(weights) > 2 and (x.is_cuda or self.units * rows <= WORTH_STACKING)
        if self._vmap is True or (self._vmap and worth):
            with seeded(0):
                steps.try_stacking(self._built(0).to(x.device).train())
        return Pass(inputs, outputs, [steps.forward], d_outputs, [steps.backward], steps.begin)
