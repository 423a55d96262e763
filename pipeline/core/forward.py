"""Predictions of many members on many rows, in pieces that stay in the cache."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.architecture import Architecture, Pass
from pipeline.core.backend import Backend, Tensor
from pipeline.core.losses import ensemble
from pipeline.split import Array

TILE = 512  # rows at a time


class Forward:
    def __init__(self, net: Architecture, backend: Backend) -> None:
        self._net, self._backend = net, backend
        self._bound: dict[tuple[int, int], tuple[Tensor, Pass]] = {}

    def __call__(self, weights: Array, inputs: Sequence[Array]) -> Array:
        """[members, outputs, rows] in float64, from each member's expanded [rows, features].

        A member's weights are those of its copies, end to end, and it predicts as their ensemble.
        Members with fewer rows than the most get outputs beyond their own, which mean nothing.
        """
        single = weights.reshape(-1, len(self._net.degree))
        copies = len(single) // len(weights)
        outputs = self._each(single, [x for x in inputs for _ in range(copies)])
        if copies == 1:
            return outputs
        return ensemble(outputs.reshape(len(weights), copies, *outputs.shape[1:]).swapaxes(0, 1))

    def _each(self, weights: Array, inputs: Sequence[Array]) -> Array:
        on = self._backend
        total = max(len(x) for x in inputs)
        tiles = -(-total // max(TILE, on.cache // 2**18))
        rows = -(-total // tiles)
        size = max(1, on.cache // (4 * (self._net.units * rows + weights.shape[1])))
        groups = []
        for first in range(0, len(weights), size):
            group = inputs[first : first + size]
            bound, passes = self._bind(len(group), weights.shape[1], rows)
            bound[...] = on.array(weights[first : first + size])
            outputs = np.empty((len(group), passes.outputs.shape[1], tiles * rows))
            tile = np.zeros(passes.inputs.shape, weights.dtype)
            for start in range(0, total, rows):
                for place, x in zip(tile, group, strict=True):
                    part = x[start : start + rows]
                    place[:, : len(part)] = part.T
                passes.inputs[...] = on.array(tile)
                for op in passes.forward:
                    op()
                outputs[:, :, start : start + rows] = on.host(passes.outputs)
            groups.append(outputs[:, :, :total])
        return np.concatenate(groups)

    def _bind(self, members: int, size: int, rows: int) -> tuple[Tensor, Pass]:
        if (members, rows) not in self._bound:
            if len(self._bound) >= 8:
                self._bound.clear()
            weights = self._backend.zeros(members, size)
            self._bound[members, rows] = weights, self._net.bind(self._backend, weights, rows)
        return self._bound[members, rows]
