"""The model that the user's own function builds."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from pipeline import custom
from pipeline.core.backend import Backend, NumpyBackend, TorchBackend
from pipeline.core.forward import Forward
from pipeline.core.module import OwnModule, seeded
from pipeline.core.trainer import member_bytes, train
from pipeline.settings.model import CustomModel
from pipeline.settings.space import Params
from pipeline.split import Array, Split
from pipeline.trial import Fit, Recipe, Stack, Weights

TOGETHER = 2**27  # the bytes of members that step together
STEP_SECONDS = 1.2e-4  # torch's own overhead for one member


@dataclass(frozen=True)
class OwnModel:
    """Each trial is a stack of its own: it has its own module, and its own random numbers."""

    recipe: Recipe
    settings: CustomModel

    @contextmanager
    def _net(self, params: Params, features: int, outputs: int) -> Iterator[OwnModule]:
        """The trial's architecture. What fails while it is in use is blamed on the user's code."""
        model = self.settings
        given = {key: params[key] for key in custom.keywords(model, params) if key in params}
        make = partial(custom.function(model), features, outputs, **given)
        shown = "".join(f", {key}={value!r}" for key, value in given.items())
        call = f"inputs={features}, outputs={outputs}{shown}"
        with custom.blamed(f"{model.key}={model.named} failed with {call}"):
            yield OwnModule(make, features, outputs, model.dtype, model.vmap)

    def _sizes(self, params: Params, split: Split) -> tuple[int, int, int]:
        """A member's weights, its activations for each row, and the rows in its batch."""
        rows, batch = max(len(fold.train) for fold in split.folds), self.settings.batch_size
        with self._net(params, *_layout(split)) as net:
            return len(net.degree), net.units, rows if isinstance(batch, str) else min(rows, batch)

    def _members(self, split: Split) -> int:
        return len(split.folds) * int(self.settings.copies)

    def shape(self, params: Params) -> Hashable:
        return None

    def cost(self, params: Params, split: Split) -> float:
        size, units, rows = self._sizes(params, split)
        step = STEP_SECONDS + size * rows * 7e-11 + units * rows * 2e-9
        return step * int(params["iterations"]) * self._members(split)

    def stack_size(self, params: Params, split: Split) -> int:
        return 1

    def memory(self, params: Params, split: Split) -> int:
        return 2 * self._members(split) * member_bytes(*self._sizes(params, split))

    def rehearse(self, params: Params, split: Split) -> None:
        """One training pass and a few predictions, so that a fault shows before the sweep."""
        rows = self._sizes(params, split)[2]
        with self._net(params, *_layout(split)) as net, seeded(0), torch.enable_grad():
            x = torch.tensor(split.folds[0].train.x[: max(8, min(rows, 64))], dtype=net.dtype)
            start, again = (net.initial(np.random.default_rng(0), params) for _ in range(2))
            if not np.array_equal(start, again):
                raise TypeError(
                    "one seed must give one set of initial weights. Fill every torch.empty, and "
                    "draw from torch's or numpy's global generator, which Occam seeds"
                )
            module = net.member(torch.tensor(start, dtype=net.dtype)).loaded()
            net.call(module.train(), x[:rows].clone()).sum().backward()  # type: ignore[no-untyped-call]
            every, few = (net.call(module.eval(), part.clone()).detach() for part in (x, x[-2:]))
            if (every[-2:] - few).abs().max() > 1e-3 * every.abs().max() + 1e-5:
                raise TypeError(
                    "in eval mode a row's prediction must depend on that row alone. Give "
                    "F.dropout training=self.training, and let batch norm track its statistics"
                )

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        dtype = self.settings.dtype
        device, fits = self.recipe.device, []
        on: Backend = NumpyBackend(dtype) if device == "cpu" else TorchBackend(dtype, device)
        on.cache = max(on.cache, TOGETHER)
        for trial in stack.trials:
            seed = int(
                np.random.SeedSequence([self.recipe.seed, trial.number]).generate_state(1)[0]
            )
            with self._net(trial.params, *_layout(split)) as net, seeded(seed):
                (fit,) = train(replace(stack, trials=(trial,)), split, net, on, on)
            if fit.weights:
                fit.weights["outputs"] = np.full(len(split.folds), split.outputs)
            fits.append(fit)
        return fits

    def predict(self, params: Params, weights: Weights, inputs: Sequence[Array]) -> Array:
        with self._net(params, inputs[0].shape[1], int(weights["outputs"][0])) as net:
            forward = Forward(net, NumpyBackend(weights["weights"].dtype.name))
            raw = forward(weights["weights"], inputs)
        return raw * weights["scale"][:, None, None] + weights["shift"][:, None, None]

    def modules(self, params: Params, weights: Weights, features: int) -> list[nn.Module]:
        """Each member as the user's own module, in eval mode."""
        with self._net(params, features, int(weights["outputs"][0])) as net:
            every = weights["weights"].reshape(-1, len(net.degree))
            return [net.member(flat.copy()).loaded() for flat in every]


def _layout(split: Split) -> tuple[int, int]:
    return split.folds[0].train.x.shape[1], split.outputs
