"""Boosted trees, and their forward pass in numpy.

A tree is its splits in the order that they were made. Every row starts in leaf 0, and split j moves
the rows of one leaf whose feature is above a threshold into the new leaf j + 1. So many trees take
a split together, on sets of rows with one bit for each. That is far faster than walking each tree.

The arrays "leaf", "feature" and "threshold" are each [..., trees, leaves − 1], beside "weights".
"""

import numpy as np

from . import Array, Weights

ROWS, CELLS = 8192, 2**18  # rows, and trees × rows, at a time


def above(columns: Array, feature: Array, threshold: Array) -> Array:
    """For each sorted `feature` and its threshold, the set of rows above it."""
    used, starts = np.unique(feature, return_index=True)
    groups = zip(used, np.split(threshold[:, None], starts[1:]), strict=True)
    with np.errstate():
        np.setbufsize(256)  # numpy copies rows that are shorter than its buffer
        return np.concatenate([np.packbits(columns[f] > own, axis=1) for f, own in groups])


def leaves(leaf: Array, test: Array, sets: Array, rows: int) -> Array:
    """[trees, rows]: the leaf that each row ends in. A split's `test` is its place in `sets`."""
    trees, count = np.arange(len(leaf)), leaf.shape[1] + 1
    inside = np.empty((count, len(leaf), sets.shape[1]), np.uint8)
    inside[0] = 255
    for new, (old, place) in enumerate(zip(leaf.T, test.T, strict=True), 1):
        before = inside[old, trees]
        inside[old, trees] = before ^ np.bitwise_and(before, sets[place], out=inside[new])
    found = np.zeros((len(leaf), rows), leaf.dtype)
    for digit in reversed(range((count - 1).bit_length())):  # of the leaf's number, in binary
        ones = np.bitwise_or.reduce(inside[np.arange(count) >> digit & 1 == 1])
        found += found
        found += np.unpackbits(ones, axis=1, count=rows)
    return found


def sums(trees: Weights, x: Array, outputs: int) -> Array:
    """[outputs, rows] from [rows, features]. The trees take the outputs in turn.

    The leaves' values, under "weights", are whole multiples of 2⁻³², so these sums are exact.
    """
    total, values = np.zeros((outputs, len(x))), trees["weights"].astype(float)
    # Many splits make the same test, so each distinct pair of feature and threshold is tried once.
    pairs = trees["feature"].astype(np.int64) << 32 | trees["threshold"].view(np.uint32)
    distinct, test = np.unique(pairs, return_inverse=True)
    feature, threshold = distinct >> 32, distinct.astype(np.uint32).view(np.float32)
    for start in range(0, len(x) if len(values) else 0, ROWS):
        columns = np.ascontiguousarray(x[start : start + ROWS].T, np.float32)
        sets, rows = above(columns, feature, threshold), columns.shape[1]
        step = outputs * -(-CELLS // rows // outputs)
        for first in range(0, len(values), step):
            some = slice(first, first + step)
            found = leaves(trees["leaf"][some], test[some], sets, rows)
            places = found + values.shape[1] * np.arange(len(found))[:, None]
            each = values[some].take(places).reshape(-1, outputs, rows)
            total[:, start : start + ROWS] += each.sum(axis=0)
    return total
