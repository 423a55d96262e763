"""The model that the user's function builds."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core import custom
from pipeline.core.settings.code import Custom
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Sizes, Split
from pipeline.errors import InputError, suggestion
from pipeline.learners.gradient import GradientFamily
from pipeline.learners.training.job import Architecture
from pipeline.learners.training.optimizers import Auto
from pipeline.learners.training.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class CustomModel(GradientFamily, Custom):
    kind: Literal["custom"] = "custom"
    build: str | None = None
    vmap: bool | Auto = "auto"
    group: ClassVar[str] = "model"
    built_in: ClassVar[bool] = False

    def settings_among(self, keys: Params | Space) -> list[str]:
        """The function's own arguments come first."""
        return [
            key for key in super().settings_among(keys) if key not in custom.keywords(self, keys)
        ]

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        keys = super().space_keys(space, penalty)
        known = [*custom.keywords(self, space), *keys]
        for key in (key for key in space if key not in known):
            raise InputError(
                f"space.{key} is not an argument of {self.named}. {suggestion(key, known)}"
            )
        return list(dict.fromkeys([*keys, *custom.space_keys(self, space)]))

    def _arguments(self, params: Params) -> Params:
        return {key: params[key] for key in custom.keywords(self, params) if key in params}

    def blamed(self, params: Params, sizes: Sizes) -> AbstractContextManager[None]:
        given = {"inputs": sizes.features, "outputs": sizes.outputs, **self._arguments(params)}
        shown = ", ".join(f"{key}={value!r}" for key, value in given.items())
        return custom.blamed(f"{self.key}={self.named} failed with {shown}")

    def architecture(self, params: Params, sizes: Sizes) -> Architecture:
        from pipeline.learners.training.stacked.custom import CustomArchitecture

        shape = sizes.features, sizes.outputs
        make = partial(custom.function(self), *shape, **self._arguments(params))
        return CustomArchitecture(make, *shape, self.dtype, self.at(params).vmap)

    def check(self, params: Params, split: Split, penalty: Penalty) -> None:
        """One training pass and a few predictions."""
        import torch

        from pipeline.learners.training.stacked.modules import apply, member, seeded

        rows = self.batch_rows(max(len(fold.train) for fold in split.folds))
        x = torch.tensor(split.folds[0].train.x[: max(8, min(rows, 64))].astype(self.dtype))
        with self.blamed(params, split.sizes), seeded(0), torch.enable_grad():
            net = self.architecture(params, split.sizes)
            start, again = (net.initial(np.random.default_rng(0), params) for _ in range(2))
            if not np.array_equal(start, again):
                raise TypeError(
                    "one seed must give one set of initial weights. Fill every torch.empty, and "
                    "draw from torch's or numpy's global generator, which Occam seeds"
                )
            module = member(net, start.astype(self.dtype))
            outputs: Any = apply(module.train(), x[:rows], net.outputs)
            outputs.sum().backward()
            every, few = (apply(module.eval(), part, net.outputs).detach() for part in (x, x[-2:]))
            if (every[-2:] - few).abs().max() > 1e-3 * every.abs().max() + 1e-5:
                raise TypeError(
                    "in eval mode a row's prediction must depend on that row alone. Give "
                    "F.dropout training=self.training, and let batch norm track its statistics"
                )
