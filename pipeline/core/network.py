"""The stacked network: layers A = WH + b, an activation between them, and a linear output.

Activations are [members, units, rows] with a last row of ones, so that a layer's bias is the last
column of its matrix and one product does a whole layer.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from pipeline.core.architecture import Pass
from pipeline.core.backend import Backend, Op, Tensor, assign
from pipeline.core.regularizers import FREE
from pipeline.core.split import Array
from pipeline.settings.space import Params


@dataclass(frozen=True)
class Network:
    """`embedding` adds that many learnt sin(ωx + φ) of each of the first `numeric` features.

    With an `order`, the inputs are L_1(x), ..., L_Q(x) of the one feature.
    """

    features: int
    outputs: int
    depth: int = 0
    width: int = 0
    activation: str = "relu"
    embedding: int = 0
    numeric: int = 0
    order: int | None = None

    @property
    def _inputs(self) -> int:
        return self.features if self.order is None else self.order

    @property
    def _waves(self) -> int:
        return self.embedding * self.numeric

    @cached_property
    def _layers(self) -> list[tuple[int, int]]:
        """(fan-in, fan-out) of each layer."""
        sizes = [self._inputs + self._waves, *[self.width] * self.depth, self.outputs]
        return list(pairwise(sizes))

    @property
    def size(self) -> int:
        return sum(out * (fan_in + 1) for fan_in, out in self._layers) + 2 * self._waves

    @property
    def units(self) -> int:
        return sum(fan_in + 1 for fan_in, _ in self._layers) + self._waves + self.outputs

    @cached_property
    def degree(self) -> Array:
        rows = [np.tile(np.roll(np.arange(fan_in + 1), -1), out) for fan_in, out in self._layers]
        return np.concatenate([*rows, np.full(2 * self._waves, FREE)])

    def expand(self, x: Array) -> Array:
        if self.order is None:
            return x
        return np.polynomial.legendre.legvander(x[:, 0], self.order)[:, 1:]

    def initial(self, rng: np.random.Generator, params: Params) -> Array:
        """W and b uniform on ±1/√(fan-in), as torch.nn.Linear does; ω ~ N(0, frequency²)."""
        layers = [
            rng.uniform(-1, 1, out * (fan_in + 1)) / np.sqrt(max(fan_in, 1))
            for fan_in, out in self._layers
        ]
        spread = float(params.get("frequency", 1.0))
        waves = [rng.normal(0, spread, self._waves), rng.uniform(-np.pi, np.pi, self._waves)]
        return np.concatenate([*layers, np.column_stack(waves).ravel()])

    def matrices(self, weights: Tensor) -> list[Tensor]:
        """Views [members, fan-out, fan-in + 1] of each layer in [members, weights]."""
        views, start = [], 0
        for fan_in, out in self._layers:
            end = start + out * (fan_in + 1)
            views.append(weights[:, start:end].reshape(len(weights), out, fan_in + 1))
            start = end
        return views

    def bind(self, backend: Backend, weights: Tensor, rows: int, grad: Tensor = None) -> Pass:
        members, matmul = len(weights), backend.xp.matmul
        low = partial(backend.zeros, members, reduced=True)
        forward: list[Op] = []
        finish: list[Op] = []
        low_weights, low_grad = weights, grad
        if backend.reduced:
            low_weights, low_grad = low(self.size), low(self.size)
            forward.append(assign(low_weights, weights))
            finish.append(assign(grad, low_grad))

        h = [low(fan_in + 1, rows) for fan_in, _ in self._layers]
        for layer in h:
            layer[:, -1] = 1
        outputs, inputs = low(self.outputs, rows), h[0][:, : self._inputs]
        d_waves = low(self._waves, rows)
        if self._waves:
            inputs = backend.zeros(members, self._inputs, rows)
            ahead, back = self._embed(backend, weights, grad, inputs, h[0], d_waves)
            forward += ahead
            finish += back

        w = self.matrices(low_weights)
        spare = [low(self.width, rows) for _ in range(min(self.depth, 2))]
        d = [spare[i % 2] for i in range(self.depth)]
        undo = []
        for i in range(self.depth):
            forward.append(partial(matmul, w[i], h[i], out=h[i + 1][:, :-1]))
            ahead, back = self._activate(backend, h[i + 1][:, :-1], d[i])
            forward += ahead
            undo.append(back)
        forward.append(partial(matmul, w[-1], h[-1], out=outputs))
        if grad is None:
            return Pass(inputs, outputs, forward)

        # A product over an inner size of 1 misses BLAS and is 10× slower than one padded to 2.
        padded = low(max(self.outputs, 2), rows)
        d.append(padded[:, : self.outputs])
        g = self.matrices(low_grad)
        backward: list[Op] = []
        for i in reversed(range(self.depth + 1)):
            backward.append(partial(matmul, d[i], h[i].mT, out=g[i]))
            if not (i or self._waves):
                break
            through, above = w[i][:, :, 0 if i else self._inputs : -1], d[i]
            if i == self.depth and self.outputs == 1:
                wide = low(2, through.shape[-1])
                backward.append(assign(wide[:, :1], through))
                through, above = wide, padded
            backward.append(partial(matmul, through.mT, above, out=d[i - 1] if i else d_waves))
            backward += undo[i - 1] if i else []
        return Pass(inputs, outputs, forward, d[-1], backward + finish)

    def _activate(self, backend: Backend, h: Tensor, d: Tensor) -> tuple[list[Op], list[Op]]:
        """Ops that activate `h` in place, and ops that carry `d` back through that."""
        if self.activation == "relu":
            return backend.relu(h), backend.relu_backward(d, h)
        # silu(2a) = a·u with u = 1 + tanh a. Its slope is u + h·(2 − u).
        xp, u = backend.xp, backend.zeros(*h.shape, reduced=True)

        def forward() -> None:
            xp.tanh(h, out=u)
            xp.add(u, 1, out=u)
            xp.multiply(h, u, out=h)

        def backward() -> None:  # as 2 + (u − 2)(1 − h), which needs no further array
            xp.subtract(u, 2, out=u)
            xp.multiply(h, u, out=h)
            xp.subtract(u, h, out=u)
            xp.add(u, 2, out=u)
            xp.multiply(d, u, out=d)

        return [forward], [backward]

    def _embed(
        self, backend: Backend, weights: Tensor, grad: Tensor, x: Tensor, h: Tensor, d: Tensor
    ) -> tuple[list[Op], list[Op]]:
        """Ops that fill the first layer `h` from `x`, and ops that turn `d` into a gradient.

        The phases keep the weights' full precision.
        """
        xp, (members, _, rows) = backend.xp, x.shape
        grouped = (members, self.numeric, self.embedding)
        pairs = backend.zeros(members, self.numeric, 2, rows)
        pairs[:, :, 1] = 1
        phase = backend.zeros(members, self._waves, rows)
        by_feature = phase.reshape(*grouped, rows)

        def own(flat: Tensor) -> Tensor:
            return flat[:, -2 * self._waves :].reshape(*grouped, 2)

        forward: list[Op] = [
            assign(h[:, : self._inputs], x),
            assign(pairs[:, :, 0], x[:, : self.numeric]),
            partial(xp.matmul, own(weights), pairs, out=by_feature),
            partial(xp.sin, phase, out=h[:, self._inputs : -1]),
        ]
        if grad is None:
            return forward, []
        return forward, [
            partial(xp.cos, phase, out=phase),
            partial(xp.multiply, phase, d, out=phase),
            partial(xp.matmul, by_feature, pairs.mT, out=own(grad)),
        ]
