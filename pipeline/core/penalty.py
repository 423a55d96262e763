"""The user's own regularizer, differentiated by autograd."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pipeline import custom
from pipeline.core.regularizers import WeightDecay
from pipeline.settings.model import CustomRegularizer


@dataclass(frozen=True, kw_only=True)
class OwnPenalty(WeightDecay):
    """Ω = Σ φ(w), with φ written entry by entry in torch."""

    settings: CustomRegularizer

    def value(self, w: Any, **swept: Any) -> Any:
        return self._apply(w, swept, slope=False)

    def half_slope(self, w: Any, **swept: Any) -> Any:
        return self._apply(w, swept, slope=True) / 2

    def _apply(self, w: Any, swept: dict[str, Any], slope: bool) -> Any:
        given, chosen = torch.as_tensor(w), self.settings
        # torch rounds an array's last few entries by other code, which would tie a member's bits
        # to its place among its neighbours.
        padded = torch.nn.functional.pad(given, (0, -given.shape[1] % 64), value=1).detach()
        keys = {key: torch.as_tensor(value, dtype=given.dtype) for key, value in swept.items()}
        with custom.blamed(f"{chosen.key}={chosen.named} failed"), torch.set_grad_enabled(slope):
            result = custom.function(chosen)(padded.requires_grad_(slope), **keys)
            if not isinstance(result, torch.Tensor) or result.shape != padded.shape:
                raise TypeError("it must return each weight's own penalty, in a tensor like w")
            if slope:  # where there is none, as for √|w| at 0, a weight feels no pull
                result = torch.autograd.grad(result.sum(), padded)[0].nan_to_num(0, 0, 0)
        result = result[:, : given.shape[1]].detach()
        return result.numpy() if isinstance(w, np.ndarray) else result
