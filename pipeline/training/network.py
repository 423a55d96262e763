"""The built-in network's shape, and where each of its parameters lies in a member's weights."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pipeline.settings.space import Params
from pipeline.split import Array
from pipeline.training.penalties import FREE


@dataclass(frozen=True)
class Network:
    """`stacked/mlp.py` defines what it computes. A linear model is a network of depth 0."""

    features: int
    outputs: int
    depth: int = 0
    width: int = 0
    activation: str = "relu"
    embedding: int = 0  # sines for each of the first `numeric` features
    numeric: int = 0
    gates: bool = False
    zero_start: bool = False
    dropout: float = 0.0

    @property
    def sines(self) -> int:
        return self.embedding * self.numeric

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """(fan-in, fan-out) of each layer."""
        return list(
            pairwise([self.features + self.sines, *[self.width] * self.depth, self.outputs])
        )

    @property
    def gate_count(self) -> int:
        """One for each input of the first layer, and one for its bias."""
        return (self.features + self.sines + 1) * self.gates

    @cached_property
    def size(self) -> int:
        matrices = sum(fan_out * (fan_in + 1) for fan_in, fan_out in self.layers)
        return matrices + self.gate_count + 2 * self.sines

    @property
    def parameters(self) -> int:
        return self.size

    @property
    def units(self) -> int:
        return sum(fan_in + 1 for fan_in, _ in self.layers) + self.sines + self.outputs

    @cached_property
    def degree(self) -> Array:
        rows = [*self.layers, *[(self.gate_count - 1, 1)] * self.gates]
        parts = [np.tile(np.roll(np.arange(fan_in + 1), -1), count) for fan_in, count in rows]
        return np.concatenate([*parts, np.full(2 * self.sines, FREE)])

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """W and b uniform on ±1/√(fan-in), as torch.nn.Linear does; ω ~ N(0, frequency²).

        With `zero_start`, the output layer and the embedding's weights start at 0, so that the
        network begins as a constant and takes up only the frequencies that it needs.
        """
        matrices = [
            rng.uniform(-1, 1, (fan_out, fan_in + 1)) / np.sqrt(max(fan_in, 1))
            for fan_in, fan_out in self.layers
        ]
        if self.zero_start:
            matrices[-1][:] = matrices[0][:, self.features : -1] = 0
        omega = float(params.get("frequency", 1.0)) * rng.standard_normal(self.sines)
        phi = np.pi * rng.uniform(-1, 1, self.sines)
        parts = [*matrices, np.ones(self.gate_count), np.column_stack([omega, phi])]
        return np.concatenate([part.ravel() for part in parts])

    def module(self) -> Any:
        from pipeline.training.stacked.mlp import MLP

        sines = self.numeric, self.embedding
        return MLP(self.layers, self.activation, sines, self.gate_count, self.dropout)

    def suits_vmap(self, rows: int, padded: bool, device: str) -> bool:
        return True

    def views(self, weights: Any) -> dict[str, Any]:
        """The module's parameters by name, as views of a numpy or torch [..., size].

        The stored order is each layer's rows (W | b), then any gates, then any pairs (ω, φ).
        """
        views: dict[str, Any] = {}
        leading, start = weights.shape[:-1], 0
        for i, (fan_in, fan_out) in enumerate(self.layers):
            end = start + fan_out * (fan_in + 1)
            matrix, start = weights[..., start:end].reshape(*leading, fan_out, fan_in + 1), end
            views |= {f"layers.{i}.weight": matrix[..., :-1], f"layers.{i}.bias": matrix[..., -1]}
        if self.gates:
            views["gates"] = weights[..., start : start + self.gate_count]
        if self.sines:
            pairs = weights[..., -2 * self.sines :].reshape(*leading, self.numeric, -1, 2)
            views |= {"omega": pairs[..., 0], "phi": pairs[..., 1]}
        return views
