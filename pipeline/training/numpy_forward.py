"""The built-in network of `stacked/mlp.py` in numpy, to predict without torch or Numba."""

import numpy as np

from pipeline.split import Array
from pipeline.training.network import Network


def forward(network: Network, weights: Array, x: Array) -> Array:
    """[outputs, rows] from one member's weights and [rows, features].

    In float64, since BLAS rounds a row by its place among the others.
    """
    views, h = network.views(weights.astype(float)), x.astype(float)
    if network.sines:
        phase = h[:, : network.numeric, None] * views["omega"] + views["phi"]
        h = np.hstack([h, np.sin(phase.astype(weights.dtype)).reshape(len(h), -1)])
    for i in range(network.depth + 1):
        weight, bias = views[f"layers.{i}.weight"], views[f"layers.{i}.bias"]
        if i:
            h = np.maximum(h, 0) if network.activation == "relu" else h + h * np.tanh(h)  # silu(2h)
        elif network.gates:
            weight, bias = weight * views["gates"][:-1], bias * views["gates"][-1]
        h = h @ weight.T + bias
    return h.T
