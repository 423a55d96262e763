"""The built-in network: its shape, the order of its weights, and its forward pass in numpy."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from . import Array


@dataclass(frozen=True)
class Network:
    """A twin of the torch module that is trained, as tests check. Depth 0 is a linear model."""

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

    def forward(self, weights: Array, x: Array) -> Array:
        """[outputs, rows] from one member's weights and [rows, features].

        In float64, since BLAS rounds a row by its place among the others.
        """
        views, h = self.views(weights.astype(float)), x.astype(float)
        if self.sines:
            phase = h[:, : self.numeric, None] * views["omega"] + views["phi"]
            h = np.hstack([h, np.sin(phase.astype(weights.dtype)).reshape(len(h), -1)])
        for i in range(self.depth + 1):
            weight, bias = views[f"layers.{i}.weight"], views[f"layers.{i}.bias"]
            if i:  # h + h·tanh(h) is silu(2h)
                h = np.maximum(h, 0) if self.activation == "relu" else h + h * np.tanh(h)
            elif self.gates:
                weight, bias = weight * views["gates"][:-1], bias * views["gates"][-1]
            h = h @ weight.T + bias
        return h.T
