"""Models that the stacked trainer fits: networks, and linear models as networks of depth 0."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.backend import Backend, NumpyBackend, TorchBackend
from pipeline.core.forward import Forward
from pipeline.core.network import Network
from pipeline.core.trainer import member_bytes, train
from pipeline.settings.model import NetworkModel
from pipeline.settings.space import Params
from pipeline.split import Array, Split
from pipeline.trial import Fit, Recipe, Stack, Weights

# Below this many multiplications in a layer, converting to bfloat16 costs more than it saves.
WORTH_REDUCING = 96 * 96 * 100
STACK_SECONDS = 0.6  # longer stacks gain nothing, and share out less evenly
GPU_MEMORY = 2**31  # what one stack may take on a card


@dataclass(frozen=True)
class GradientModel:
    recipe: Recipe

    def network(self, params: Params, features: int, numeric: int, outputs: int) -> Network:
        model = self.recipe.model
        if not isinstance(model, NetworkModel):
            order = int(params["order"]) if "order" in params else None
            return Network(features, outputs, order=order)
        depth, width = int(params["depth"]), int(params["width"])
        style = model.activation, int(model.embedding), numeric, model.gates, model.zero_start
        return Network(features, outputs, depth, width, *style)

    def _for(self, params: Params, split: Split) -> tuple[Network, int]:
        """The network, and the rows in its batch."""
        rows, batch = max(len(fold.train) for fold in split.folds), self.recipe.model.batch_size
        net = self.network(params, split.folds[0].train.x.shape[1], split.numeric, split.outputs)
        return net, rows if isinstance(batch, str) else min(rows, batch)

    def _networks(self, split: Split) -> int:
        return len(split.folds) * int(self.recipe.model.copies)

    def shape(self, params: Params) -> Hashable:
        return tuple(params.get(key) for key in ("depth", "width", "order"))

    def cost(self, params: Params, split: Split) -> float:
        net, rows = self._for(params, split)
        step = net.size * (rows * 3.5e-11 + 1e-9) + net.units * rows * 3e-10
        return step * int(params["iterations"]) * self._networks(split)

    def stack_size(self, params: Params, split: Split) -> int:
        if self.recipe.device == "cuda":
            return max(1, GPU_MEMORY // self.memory(params, split))
        by_time = int(STACK_SECONDS / self.cost(params, split))
        return max(1, min(by_time, 2**27 // self.memory(params, split)))

    def memory(self, params: Params, split: Split) -> int:
        net, rows = self._for(params, split)
        needed = 4 * 7 * net.size * self._networks(split) + member_bytes(net.size, net.units, rows)
        return needed * (2 if self.recipe.model.precision == "float64" else 1)

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        net, rows = self._for(stack.trials[0].params, split)
        precision, device = self.recipe.model.precision, self.recipe.device
        dtype = self.recipe.model.dtype
        exact: Backend = NumpyBackend(dtype) if device == "cpu" else TorchBackend(dtype, device)
        fast, parts = exact, [stack]
        if precision == "mixed" and _worth_reducing(net, rows):
            fast = TorchBackend(dtype, device, reduced=True)
            if device == "cpu":  # torch's rounding depends on an entry's place in its array
                parts = [replace(stack, trials=(trial,)) for trial in stack.trials]
        fits = [fit for part in parts for fit in train(part, split, net, fast, exact)]
        for fit in fits:
            if fit.weights:
                fit.weights["layout"] = np.tile(
                    [split.numeric, split.outputs], (len(split.folds), 1)
                )
        return fits

    def predict(self, params: Params, weights: Weights, inputs: Sequence[Array]) -> Array:
        numeric, outputs = weights["layout"][0].tolist()
        net = self.network(params, inputs[0].shape[1], numeric, outputs)
        forward = Forward(net, NumpyBackend(weights["weights"].dtype.name))
        raw = forward(weights["weights"], [net.expand(x) for x in inputs])
        return raw * weights["scale"][:, None, None] + weights["shift"][:, None, None]


def _worth_reducing(net: Network, rows: int) -> bool:
    return net.depth > 1 and net.width >= 80 and net.width**2 * rows >= WORTH_REDUCING
