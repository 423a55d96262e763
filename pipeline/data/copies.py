"""Rows that are copies of one another, and so must not sit on both sides of a split."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from pipeline.split import Array

COARSE = 32  # a column with at most this many values repeats them by its nature
CHANCE = 0.05  # equal rows are copies if fewer than this many are expected by chance


def equal_rows(columns: Iterable[Array]) -> Array:
    """Each row's index among the distinct rows, in order of first appearance."""
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        same = np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns
        hashes = pd.util.hash_array(hashes + pd.util.hash_array(same))
    return pd.factorize(hashes)[0]


def copy_units(columns: Callable[[], Iterable[tuple[Array, bool]]]) -> Array:
    """Each row's unit, shared by rows with equal inputs unless chance explains them.

    `columns` yields each input's values and whether they are categories. Where a few coarse
    columns make rows repeat, new rows will repeat them too; keeping those apart would score the
    model only on combinations that it has never seen. The targets play no part.
    """
    cell = equal_rows(values for values, _ in columns())
    rows, cells = len(cell), int(cell.max()) + 1
    if cells == rows:
        return cell
    size = np.bincount(cell)[cell]
    repeated = np.flatnonzero(size > 1)
    expected, coarse = np.full(len(repeated), float(rows)), True
    for values, categorical in columns():
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        sharing = counts[codes[repeated]]
        if not categorical and len(counts) > COARSE:
            # A fine value is common only if rows other than these have it too.
            sharing, coarse = sharing - size[repeated], False
        expected *= sharing / rows
    if coarse and 10 * cells <= rows:
        return np.arange(rows)
    natural = repeated[expected > CHANCE]
    cell[natural] = cells + natural
    return pd.factorize(cell)[0]


def joined(first: Array, second: Array) -> Array:
    """The finest units that keep both kinds of unit whole."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    nodes = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), (nodes, nodes))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]
