"""The stacked network: layers A = WH + b, an activation between them, and a linear output.

Activations are [members, units, rows] with a last row of ones, so that a layer's bias is the last
column of its matrix and one product does a whole layer.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from pipeline.core import layers
from pipeline.core.architecture import Pass
from pipeline.core.backend import Backend, Op, Tensor, assign
from pipeline.core.regularizers import FREE
from pipeline.settings.space import Params
from pipeline.split import Array


@dataclass(frozen=True)
class Network:
    """A member's flat weights are each layer's matrix, then any gates, then any (ω, φ) pairs.

    `embedding` appends that many sin(ωx + φ) of each of the first `numeric` features to the
    inputs. `gates` multiplies each column of the first layer by a learnt factor; as the penalty
    covers both, it can switch whole inputs off. With an `order`, the inputs are L_1(x)..L_Q(x).
    """

    features: int
    outputs: int
    depth: int = 0
    width: int = 0
    activation: str = "relu"
    embedding: int = 0
    numeric: int = 0
    gates: bool = False
    zero_start: bool = False
    order: int | None = None

    @property
    def _inputs(self) -> int:
        return self.features if self.order is None else self.order

    @property
    def _waves(self) -> int:
        return self.embedding * self.numeric

    @property
    def _gates(self) -> int:
        return (self._inputs + self._waves + 1) * self.gates

    @cached_property
    def _layers(self) -> list[tuple[int, int]]:
        """(fan-in, fan-out) of each layer."""
        sizes = [self._inputs + self._waves, *[self.width] * self.depth, self.outputs]
        return list(pairwise(sizes))

    @property
    def size(self) -> int:
        matrices = sum(out * (fan_in + 1) for fan_in, out in self._layers)
        return matrices + self._gates + 2 * self._waves

    @property
    def units(self) -> int:
        return sum(fan_in + 1 for fan_in, _ in self._layers) + self._waves + self.outputs

    @cached_property
    def degree(self) -> Array:
        rows = [*self._layers, *[(self._gates - 1, 1)] * self.gates]
        parts = [np.tile(np.roll(np.arange(fan_in + 1), -1), out) for fan_in, out in rows]
        return np.concatenate([*parts, np.full(2 * self._waves, FREE)])

    def expand(self, x: Array) -> Array:
        if self.order is None:
            return x
        return np.polynomial.legendre.legvander(x[:, 0], self.order)[:, 1:]

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """W and b uniform on ±1/√(fan-in), as torch.nn.Linear does; ω ~ N(0, frequency²).

        With `zero_start`, the output layer and the embedding's weights start at 0, so that the
        network begins as a constant and takes up only the frequencies that it needs.
        """
        matrices = [
            rng.uniform(-1, 1, (out, fan_in + 1)) / np.sqrt(max(fan_in, 1))
            for fan_in, out in self._layers
        ]
        if self.zero_start:
            matrices[-1][:] = matrices[0][:, self._inputs : -1] = 0
        spread = float(params.get("frequency", 1.0))
        waves = rng.normal(0, spread, self._waves), rng.uniform(-np.pi, np.pi, self._waves)
        parts = [*matrices, np.ones(self._gates), np.column_stack(waves)]
        return np.concatenate([part.ravel() for part in parts])

    def matrices(self, weights: Tensor) -> list[Tensor]:
        """Views [members, fan-out, fan-in + 1] of each layer in [members, weights]."""
        views, start = [], 0
        for fan_in, out in self._layers:
            end = start + out * (fan_in + 1)
            views.append(weights[:, start:end].reshape(len(weights), out, fan_in + 1))
            start = end
        return views

    def gate_factors(self, weights: Tensor) -> Tensor:
        """A view [members, 1, fan-in + 1] of the gates."""
        end = self.size - 2 * self._waves
        return weights[:, None, end - self._gates : end]

    def waves(self, weights: Tensor) -> Tensor:
        """A view [members, numeric, embedding, 2] of each (ω, φ)."""
        own = weights[:, self.size - 2 * self._waves :]
        return own.reshape(len(weights), self.numeric, self.embedding, 2)

    def bind(self, backend: Backend, weights: Tensor, rows: int, grad: Tensor = None) -> Pass:
        members, matmul = len(weights), backend.xp.matmul
        low = partial(backend.zeros, members, reduced=True)
        training = grad is not None
        grad = grad if training else backend.zeros(*weights.shape)
        forward: list[Op] = []
        finish: list[Op] = []

        def add(ops: layers.Ops, after: list[Op]) -> None:
            forward.extend(ops[0])
            after[:0] = ops[1]

        h = [low(fan_in + 1, rows) for fan_in, _ in self._layers]
        for layer in h:
            layer[:, -1] = 1
        w, g = self.matrices(weights), self.matrices(grad)
        outputs, inputs = low(self.outputs, rows), h[0][:, : self._inputs]
        d_waves = low(self._waves, rows)
        if self._waves:
            inputs = backend.zeros(members, self._inputs, rows)
            pairs = self.waves(weights), self.waves(grad)
            add(layers.embedding(backend, *pairs, inputs, h[0], d_waves), finish)
        if self.gates:
            raw, w[0] = w[0], backend.zeros(*w[0].shape)
            s, d_s = self.gate_factors(weights), self.gate_factors(grad)
            add(layers.gates(backend, raw, s, g[0], d_s, w[0]), finish)
        for i, (_, out) in enumerate(self._layers) if backend.reduced else ():
            low_w, low_g = (layers.reduced(backend, w[i], i < self.depth) for _ in range(2))
            add(([assign(low_w[:, :out], w[i])], [assign(g[i], low_g[:, :out])]), finish)
            w[i], g[i] = low_w, low_g

        made = w[0].shape[1]  # the rows that a hidden layer's product writes
        spare = [low(made, rows) for _ in range(min(self.depth, 2))]
        d = [spare[i % 2] for i in range(self.depth)]
        undo: list[list[Op]] = [[] for _ in range(self.depth + 1)]
        for i in range(self.depth):
            forward.append(partial(matmul, w[i], h[i], out=h[i + 1][:, :made]))
            units = h[i + 1][:, : self.width], d[i][:, : self.width]
            add(layers.ACTIVATIONS[self.activation](backend, *units), undo[i + 1])
        forward.append(partial(matmul, w[-1], h[-1], out=outputs))
        if not training:
            return Pass(inputs, outputs, forward)

        # In numpy a product over an inner size of 1 is 10× slower than one padded to 2.
        pad = self.outputs == 1 and not backend.reduced
        padded = low(self.outputs + pad, rows)
        d.append(padded[:, : self.outputs])
        backward: list[Op] = []
        for i in reversed(range(self.depth + 1)):
            backward.append(partial(matmul, d[i], h[i].mT, out=g[i]))
            if not (i or self._waves):
                break
            through, above = w[i][:, :, :made] if i else w[i][:, :, self._inputs : -1], d[i]
            if i == self.depth and pad:
                wide = low(2, through.shape[-1])
                backward.append(assign(wide[:, :1], through))
                through, above = wide, padded
            backward.append(partial(matmul, through.mT, above, out=d[i - 1] if i else d_waves))
            backward += undo[i]
        return Pass(inputs, outputs, forward, d[-1], backward + finish)
