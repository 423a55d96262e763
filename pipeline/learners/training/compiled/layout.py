"""Where the kernel keeps a network's weights and its working values."""

import math
from typing import Any, NamedTuple

import numpy as np

from pipeline.model import Array
from pipeline.model.network import Network

LANES = 16  # floats in a vector, and in a cache line
BLOCK = 128  # rows that go through the network together, few enough to stay in the cache
WORTH_REDUCING = 64  # with fewer inputs or outputs, a layer gains less from bfloat16 than it pays
PENALTIES = ("quadratic", "weight_elimination")

# `weights`, `gates` and `pairs` are offsets in the weights; `inputs` and `outputs` are units.
LAYER = np.dtype(
    [
        (key, int)
        for key in ["fan_in", "fan_out", "stride", "reduced", "weights", "inputs", "outputs"]
    ]
)
_WHOLE = "features sines embedding silu gates pairs classes decoupled penalty"
_REAL = "dropout", "beta1", "beta2"
NETWORK = np.dtype([*((key, int) for key in _WHOLE.split()), *((key, float) for key in _REAL)])


class Work(NamedTuple):
    network: Any  # one NETWORK
    layers: Any
    values: Array  # [units, rows]: each layer's inputs and ones; outputs, targets, rows' weights
    slopes: Array  # the same units' derivatives
    deltas: Array  # the loss's gradient by them
    gradient: Array  # laid out as the weights
    gated: Array  # the first layer's weights times their gates
    transposed: Array
    packed: Array  # operands in bfloat16
    counting: Array  # 0, 1, 2, ...


def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


def stride_for(count: int) -> int:
    """An odd number of cache lines, so that a column's entries do not compete for one set."""
    return (count + LANES - 1) & -LANES | LANES


def aligned_zeros(*shape: int) -> Array:
    """Vectors that straddle cache lines load more slowly, and numpy aligns to 16 bytes only."""
    block = np.zeros(math.prod(shape) + LANES, np.float32)
    return block[-block.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


class Layout:
    """`places` says where each of the stored weights goes. `training` sets the rest of NETWORK."""

    def __init__(self, net: Network, rows: int, reduced: bool = False, **training: float) -> None:
        layers, places, size, units = [], [], 0, 0
        for fan_in, fan_out in net.layers:
            across = stride_for(fan_out) if fan_out >= 128 else padded(fan_out)
            wide = reduced and min(fan_in, fan_out) >= WORTH_REDUCING
            layers.append((fan_in, fan_out, across, wide, size, units, units + fan_in + 1))
            places.append(size + np.arange(fan_out)[:, None] + across * np.arange(fan_in + 1))
            size, units = size + across * (fan_in + 1), units + fan_in + 1
        pairs = size + padded(net.gate_count)
        places.append(size + np.arange(net.gate_count))
        places.append(pairs + np.arange(net.sines)[:, None] + np.array([0, net.sines]))
        self.places = np.concatenate([part.ravel() for part in places])
        self.size = pairs + padded(2 * net.sines)

        table = {"features": net.features, "sines": net.sines, "embedding": net.embedding}
        table |= {"silu": net.activation == "silu", "gates": size * net.gates, "pairs": pairs}
        given = table | training | {"dropout": net.dropout}
        stride, widest = stride_for(min(rows, BLOCK)), stride_for(max(net.width, net.outputs))
        longest = max(widest, stride_for(net.layers[0][0] + 1), stride)
        self._network = np.array([tuple(given.get(k, 0) for k in NETWORK.names or ())], NETWORK)
        self._layers, self._plane = np.array(layers, LAYER), (units + net.outputs + 2, stride)
        packed = 2 * longest * max(widest, stride) * reduced
        self._scratch = self.size, net.gate_count * layers[0][2], stride * widest, packed
        self._counting = np.arange(max(widest, BLOCK))

    def new_work(self) -> Work:
        planes = aligned_zeros(3, *self._plane)
        planes[0, self._layers["outputs"] - 1] = 1
        scratch = map(aligned_zeros, self._scratch)
        return Work._make([self._network, self._layers, *planes, *scratch, self._counting])

    def pack(self, weights: Array, arrays: int = 1) -> Array:
        """[members, arrays, size] from stored [members, weights], which fill the first array."""
        packed = aligned_zeros(len(weights), arrays, self.size)
        packed[:, 0, self.places] = weights
        return packed
