"""A linear model on the Legendre polynomials L_1(x), ..., L_Q(x) of one input."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.polynomial.legendre import legvander

from pipeline.errors import InputError
from pipeline.models.base import Recipe
from pipeline.models.linear import LinearInFeatures
from pipeline.settings.space import Params, Space
from pipeline.split import Array, Split
from pipeline.training.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class Legendre(LinearInFeatures):
    kind: Literal["legendre"] = "legendre"

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        return ["order", *super().space_keys(space, penalty)]

    def features(self, x: Array, params: Params) -> Array:
        return legvander(x[:, 0], int(params["order"]))[:, 1:]

    def with_features(self, module: Any, params: Params) -> Any:
        from torch import nn

        from pipeline.training.stacked.mlp import LegendreFeatures

        return nn.Sequential(LegendreFeatures(int(params["order"])), module).eval()

    def check(self, params: Params, split: Split, recipe: Recipe) -> None:
        if (split.sizes.features, split.numeric) != (1, 1):
            raise InputError(
                "model=legendre fits polynomials of one numeric input, and the data has "
                f"{split.sizes.features} features. Use model=linear or model=mlp, or leave the "
                "others out with data.drop."
            )
        super().check(params, split, recipe)
