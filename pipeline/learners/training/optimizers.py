"""The settings of gradient descent, and the size of each of its steps.

SGD is w ← w + rate·g, and momentum is m ← β₁m + g, w ← w + rate·m. Adam is torch.optim.Adam with
its bias corrections folded into the rate and ε, which saves passes over the weights: v ← β₂v + g²,
w ← w + rate·m / (√v + ε). AdamW leaves the penalty's gradient out of g, and steps along it by SGD.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le, Lt

from pipeline.core.settings.base import Checked, Count, Share
from pipeline.model import Array, portable
from pipeline.model.encoder import Scaling

Auto = Literal["auto"]
BatchSize = Count | Literal["full"]

BETA1, EPSILON = 0.9, 1e-8
WARMUP = 0.05  # the share of a cosine schedule over which the rate rises
TABLE = 1024  # steps whose sizes are worked out together


@dataclass(frozen=True, kw_only=True)
class Descent(Checked):
    scaling: Literal[Scaling, Auto] = "auto"
    optimizer: Literal["adam", "adamw", "sgd", "momentum"] = "adam"
    momentum: Annotated[float, Ge(0), Lt(1)] = 0.9
    beta2: Share | Auto = 0.999
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: BatchSize | Auto = "auto"
    precision: Literal["float64", "float32", "mixed"] | Auto = "auto"
    copies: Annotated[int, Ge(1), Le(64)] | Auto = 1

    @property
    def dtype(self) -> str:
        """Of the data and the weights. Under `mixed` only products are reduced."""
        return "float64" if self.precision == "float64" else "float32"

    @property
    def moments(self) -> int:
        """The optimizer's arrays beside the weights."""
        return {"sgd": 0, "momentum": 1}.get(self.optimizer, 2)

    @property
    def beta1(self) -> float:
        return self.momentum if self.optimizer == "momentum" else BETA1

    def batch_rows(self, rows: int) -> int:
        return rows if isinstance(self.batch_size, str) else min(rows, int(self.batch_size))

    def step_sizes(self, lr: float, budget: int, start: int, end: int) -> Array:
        """[steps, 3] of the rate, ε and SGD's rate, for steps `start` to `end` within one table."""
        first, beta2 = start - start % TABLE, float(self.beta2) if self.moments == 2 else None
        return _table(self.schedule, beta2, lr, budget, first)[start - first : end - first]


@lru_cache(maxsize=256)
def _table(schedule: str, beta2: float | None, lr: float, budget: int, first: int) -> Array:
    t = np.arange(first + 1.0, first + TABLE + 1)
    rate, eps = np.full(TABLE, -lr), np.zeros(TABLE)
    if schedule == "cosine":
        done = (t - 0.5) / budget
        rate *= np.minimum(done / WARMUP, 1) * (1 + portable.cos_pi(done)) / 2
    plain = rate
    if beta2 is not None:
        betas = np.array([[BETA1], [beta2]])
        sums = (1 - portable.exp(t * portable.log(betas))) / (1 - betas)  # 1 + β + ... + β^(t−1)
        rate, eps = rate * np.sqrt(sums[1]) / sums[0], EPSILON * np.sqrt(sums[1])
    return np.column_stack([rate, eps, plain])
