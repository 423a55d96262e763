"""What the trainers need of the built-in network beyond its shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.core.settings.space import Params
from pipeline.learners.training.penalties import FREE
from pipeline.model import Array
from pipeline.model.network import Network


@dataclass(frozen=True)
class Trainable(Network):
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
        from pipeline.learners.training.stacked.mlp import MLP

        return MLP(self)

    def suits_vmap(self, rows: int, padded: bool, device: str) -> bool:
        return True
