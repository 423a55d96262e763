"""A linear model on the Legendre polynomials L_1(x), ..., L_Q(x) of one input."""

from dataclasses import dataclass
from typing import Literal

from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Split
from pipeline.errors import InputError
from pipeline.learners.linear import LinearInFeatures
from pipeline.learners.training.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class Legendre(LinearInFeatures):
    kind: Literal["legendre"] = "legendre"

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        return ["order", *super().space_keys(space, penalty)]

    def order(self, params: Params) -> int:
        return int(params["order"])

    def check(self, params: Params, split: Split, penalty: Penalty) -> None:
        if (split.sizes.features, split.numeric) != (1, 1):
            raise InputError(
                "model=legendre fits polynomials of one numeric input, and the data has "
                f"{split.sizes.features} features. Use model=linear or model=mlp, or leave the "
                "others out with data.drop."
            )
        super().check(params, split, penalty)
