"""The user's torch.nn.Module as an architecture.

A member's flat vector holds its trained parameters and then its state: buffers, such as batch
norm's running statistics, and frozen parameters. State has no gradient and no penalty, and it is
restored with the best weights.
"""

import copy
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.core.settings.space import Params
from pipeline.learners.training.penalties import FREE
from pipeline.learners.training.stacked.modules import apply, seeded, tensors_of
from pipeline.model import Array

# vmap saves calls and adds copies. On a CPU it wins below this many activations in a member.
WORTH_STACKING = 20_000


class CustomArchitecture:
    """`make` builds a fresh module that maps [rows, features] to [rows, outputs]."""

    def __init__(
        self, make: Callable[[], Any], features: int, outputs: int, dtype: str, vmap: bool | str
    ) -> None:
        self._make, self._vmap, self.outputs = make, vmap, outputs
        self._zeros = torch.zeros(2, features, dtype=getattr(torch, dtype))
        with seeded(0):
            twins = [tensors_of(self._checked()).values() for _ in range(2)]
            self._reuses = bool({*map(id, twins[0])} & {*map(id, twins[1])})  # as a loaded backbone
            self._template = self.module()
        trained = [name for name, p in self._template.named_parameters() if p.requires_grad]
        if not trained:
            raise TypeError("the module has no parameters to train")
        tensors = tensors_of(self._template)
        # A mask of −∞ stays outside the vector, where 0·∞ would spoil the gradient.
        self._state = [n for n, t in tensors.items() if n not in trained and t.isfinite().all()]
        self._shapes = {name: tensors[name].shape for name in trained + self._state}
        self.size = sum(shape.numel() for shape in self._shapes.values())
        self.parameters = sum(p.numel() for p in self._template.parameters())

    def _checked(self) -> nn.Module:
        if not isinstance(module := self._make(), nn.Module):
            raise TypeError(f"it must return a torch.nn.Module; got {type(module).__name__}")
        return module

    def module(self) -> nn.Module:
        """A copy would not do in general: its hooks and lambdas would still use the original."""
        module = copy.deepcopy(self._checked()) if self._reuses else self._checked()
        module.to(self._zeros.dtype).eval()
        if any(map(nn.parameter.is_lazy, tensors_of(module).values())):
            apply(module, self._zeros, self.outputs)
        return module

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
        sizes = [self._zeros.shape[1]]

        def count(layer: nn.Module, given: Any, made: Any) -> None:
            first = made[0] if isinstance(made, tuple) else made
            sizes.append(first.numel() // 2 if isinstance(first, Tensor) else 0)

        with seeded(0), torch.no_grad():
            for layer in (module := self.module()).modules():
                if not any(True for _ in layer.children()):
                    layer.register_forward_hook(count)
            apply(module, self._zeros, self.outputs)
        return sum(sizes)

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """The module's own initialisation."""
        with seeded(int(rng.integers(2**32))):
            tensors = tensors_of(self.module())
        return torch.cat([tensors[n].detach().double().ravel() for n in self._shapes]).numpy()

    def views(self, weights: Tensor) -> dict[str, Tensor]:
        parts = weights.split([shape.numel() for shape in self._shapes.values()], dim=-1)
        named = zip(self._shapes.items(), parts, strict=True)
        return {name: part.view(weights.shape[:-1] + shape) for (name, shape), part in named}

    def suits_vmap(self, rows: int, padded: bool, device: str) -> bool:
        """Padding must not enter a batch's statistics."""
        pays = device == "cuda" or self.units * rows <= WORTH_STACKING
        return not padded and (pays if self._vmap == "auto" else bool(self._vmap))
