"""Between a module's tensors and a member's flat weights."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.core.surroundings import keeping_generators
from pipeline.learners.training.job import Architecture
from pipeline.model import Array

VALUES_AT_ONCE = 2**22  # of a module's activations, when it predicts
_seeding = RLock()  # threads share the generators


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every global generator that a module may draw from, and put the states back after."""
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _seeding, torch.random.fork_rng(cards), keeping_generators():
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed(seed)
        yield


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def build(architecture: Architecture, like: Tensor) -> nn.Module:
    """Always from seed 0, so that whatever members hold unregistered is the same."""
    with seeded(0):
        return architecture.module().to(like.device, like.dtype).eval()


def load(module: nn.Module, views: dict[str, Tensor]) -> nn.Module:
    tensors = tensors_of(module)
    for name, view in views.items():
        tensors[name].data.copy_(view)
    return module


def member(architecture: Architecture, weights: Array) -> nn.Module:
    """One member's weights as a module of its own, in eval mode."""
    flat = torch.tensor(weights)
    return load(build(architecture, flat), architecture.views(flat))


def apply(module: Callable[[Tensor], Any], x: Tensor, outputs: int) -> Tensor:
    """[rows, outputs]. The module gets a copy, which it may change in place or take a view of."""
    y, wanted = module(x.clone(memory_format=torch.contiguous_format)), (len(x), outputs)
    if not isinstance(y, Tensor):
        raise TypeError(f"the module must return one tensor; got {type(y).__name__}")
    if y.shape != wanted and (*y.shape, 1) != wanted:
        raise TypeError(
            f"the module must map [rows, {x.shape[1]}] to [rows, {outputs}]; for {len(x)} rows it "
            f"gave {list(y.shape)}"
        )
    return y.reshape(wanted)


class StackedForward:
    def __init__(self, architecture: Architecture, dtype: str, device: str = "cpu") -> None:
        self._architecture = architecture
        self._like = torch.zeros(0, dtype=getattr(torch, dtype), device=device)
        self._module = build(architecture, self._like)

    def _rows(self, x: Array) -> Tensor:
        return torch.tensor(x).to(self._like)

    def _members(self, weights: Array) -> Tensor:
        """[folds, copies, weights]."""
        return torch.tensor(weights).to(self._like).unflatten(1, (-1, self._architecture.size))

    @torch.no_grad()
    def __call__(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        architecture, folds = self._architecture, []
        for copies, x in zip(self._members(weights), inputs, strict=True):
            pieces = self._rows(x).split(max(64, VALUES_AT_ONCE // architecture.units))
            each = []
            for flat in copies:
                module = load(self._module, architecture.views(flat))
                each.append(torch.cat([apply(module, x, architecture.outputs) for x in pieces]).T)
            folds.append(torch.stack(each))
        return [fold.double().cpu().numpy() for fold in folds]
