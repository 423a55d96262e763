"""Boosted trees, and their forward pass in numpy.

A tree is its splits in the order that they were made. Every row starts in leaf 0, and split j moves
the rows of one leaf whose feature is above a threshold into the new leaf j + 1. So all trees take
a split together, on bytes, which is several times as fast in numpy as walking down each tree.
"""

import numpy as np

from . import Array, Weights

SPLITS = ("leaf", "feature", "threshold")  # each [..., trees, leaves − 1], beside "weights"
ROWS, CELLS = 4096, 2**17  # rows, and trees × rows, at a time: these stay in the processor's cache


def leaves(trees: Weights, columns: Array) -> Array:
    """[trees, rows]: the leaf that each row ends in, from float32 [features, rows]."""
    splits = zip(*(trees[key].T for key in SPLITS), strict=True)
    found = np.zeros((len(trees["leaf"]), columns.shape[1]), trees["leaf"].dtype)
    for new, (leaf, feature, threshold) in enumerate(splits, 1):
        moves = columns[feature] > threshold[:, None]
        moves &= found == leaf[:, None]
        np.maximum(found, moves.view(np.uint8) * found.dtype.type(new), out=found)
    return found


def sums(trees: Weights, x: Array, outputs: int) -> Array:
    """[outputs, rows] from [rows, features]. The trees take the outputs in turn.

    The leaves' values, under "weights", are whole multiples of 2⁻³², so these sums are exact.
    """
    total, count = np.zeros((outputs, len(x))), len(trees["weights"])
    for start in range(0, len(x), ROWS):
        columns = np.ascontiguousarray(x[start : start + ROWS].T, np.float32)
        step = outputs * -(-CELLS // columns.shape[1] // outputs)
        for first in range(0, count, step):
            some = {key: trees[key][first : first + step] for key in ("weights", *SPLITS)}
            values = some["weights"]
            places = leaves(some, columns) + np.arange(0, values.size, values.shape[1])[:, None]
            each = values.astype(float).take(places).reshape(-1, outputs, columns.shape[1])
            total[:, start : start + ROWS] += each.sum(axis=0)
    return total
