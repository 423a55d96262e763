"""The few array operations that differ between numpy and torch.

Training is written once against `Backend.xp`. On a CPU numpy wins: its matrix products are faster
than torch's, its calls are cheaper, and it loads at once. torch brings bfloat16 and GPUs.
Operations are bound to preallocated arrays ahead of time, so that a step only calls them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from pipeline.split import Array

Tensor = Any  # a numpy array or a torch tensor
Op = Callable[[], object]


class Backend(Protocol):
    xp: Any  # numpy or torch
    cache: int  # the bytes that members training together should fit in
    reduced: bool  # whether matrix products run in a lower precision than the weights

    def zeros(self, *shape: int, reduced: bool = False) -> Tensor: ...

    def array(self, values: Array) -> Tensor:
        """Floats in this backend's precision, or integers as they are."""

    def host(self, values: Tensor) -> Array: ...

    def take(self, table: Tensor, rows: Array) -> Tensor:
        """table[rows]."""

    def relu(self, h: Tensor) -> list[Op]:
        """h ← max(h, 0)."""

    def relu_backward(self, d: Tensor, h: Tensor) -> list[Op]:
        """d ← d where h > 0, else 0. May overwrite h."""

    def add_product(self, total: Tensor, a: Tensor, b: Tensor, scratch: Tensor) -> None:
        """total ← total + a·b."""

    def decay_add(self, total: Tensor, factor: float, term: Tensor) -> None:
        """total ← factor·total + term."""


def assign(target: Tensor, source: Tensor) -> Op:
    return partial(target.__setitem__, ..., source)


class NumpyBackend:
    xp: Any = np
    cache = 2_500_000  # a little over a core's L2: fewer calls are worth some traffic with L3
    reduced = False

    def __init__(self, dtype: str) -> None:
        self._dtype = np.dtype(dtype)

    def zeros(self, *shape: int, reduced: bool = False) -> Tensor:
        # Vector loads that straddle cache lines are slower, and numpy aligns to 16 bytes only.
        size = int(np.prod(shape))
        block = np.zeros(size + 32, self._dtype)
        start = -block.ctypes.data % 64 // block.itemsize
        return block[start : start + size].reshape(shape)

    def array(self, values: Array) -> Tensor:
        return values.astype(self._dtype, copy=False) if values.dtype.kind == "f" else values

    def host(self, values: Tensor) -> Array:
        return values

    def take(self, table: Tensor, rows: Array) -> Tensor:
        return table.take(rows, axis=0)

    def relu(self, h: Tensor) -> list[Op]:
        # Against an array numpy's maximum is vectorised; against a scalar it is 4× slower.
        return [partial(np.maximum, h, self.zeros(*h.shape[1:]), out=h)]

    def relu_backward(self, d: Tensor, h: Tensor) -> list[Op]:
        # Read as integers, h ≥ 0 has sign 1 or 0, and d's bits times that are d or 0. This is
        # twice as fast as multiplying by a boolean mask.
        d, h = (values.view(f"i{values.itemsize}") for values in (d, h))
        return [partial(np.sign, h, h), partial(np.multiply, d, h, d)]

    def add_product(self, total: Tensor, a: Tensor, b: Tensor, scratch: Tensor) -> None:
        total += np.multiply(a, b, scratch)

    def decay_add(self, total: Tensor, factor: float, term: Tensor) -> None:
        total *= factor
        total += term


class TorchBackend:
    def __init__(self, dtype: str, device: str = "cpu", reduced: bool = False) -> None:
        import torch

        self.xp: Any = torch
        self.reduced = reduced
        self.cache = torch.cuda.mem_get_info()[1] // 16 if device == "cuda" else 2**25
        self._as_integers = reduced and device == "cpu"
        self._dtype, self._device = getattr(torch, dtype), device

    def zeros(self, *shape: int, reduced: bool = False) -> Tensor:
        dtype = self.xp.bfloat16 if reduced and self.reduced else self._dtype
        return self.xp.zeros(shape, dtype=dtype, device=self._device)

    def array(self, values: Array) -> Tensor:
        dtype = self._dtype if values.dtype.kind == "f" else None
        values = np.require(values, requirements=["C", "W"])
        return self.xp.as_tensor(values, dtype=dtype).to(self._device, non_blocking=True)

    def host(self, values: Tensor) -> Array:
        return values.cpu().numpy()

    def take(self, table: Tensor, rows: Array) -> Tensor:
        return table.index_select(0, self.array(rows))

    def _bits(self, values: Tensor) -> Array:
        """Integers that have the floats' signs, on which numpy does ReLU 4× faster than torch."""
        return values.view(self.xp.int16).numpy()

    def relu(self, h: Tensor) -> list[Op]:
        return NumpyBackend("int16").relu(self._bits(h)) if self._as_integers else [h.relu_]

    def relu_backward(self, d: Tensor, h: Tensor) -> list[Op]:
        if self._as_integers:
            return NumpyBackend("int16").relu_backward(self._bits(d), self._bits(h))
        return [partial(self.xp.ops.aten.threshold_backward.grad_input, d, h, 0, grad_input=d)]

    def add_product(self, total: Tensor, a: Tensor, b: Tensor, scratch: Tensor) -> None:
        total.addcmul_(a, b)

    def decay_add(self, total: Tensor, factor: float, term: Tensor) -> None:
        self.xp.add(term, total, alpha=factor, out=total)
