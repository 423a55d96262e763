"""Rows that are copies of one another, and so must not sit on both sides of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.model import Array

COARSE = 32  # a column with at most this many values repeats them by its nature
CHANCE = 0.05  # equal rows are copies if fewer than this many are expected by chance
BLOCK = 0.02  # a set of equal rows with this share of the table may be a common case, not copies


def copy_units(columns: Sequence[tuple[Array, bool]]) -> Array:
    """Each row's unit, shared by rows with equal inputs unless chance explains them.

    `columns` holds each input's values and whether they are categories. Rows repeat by nature
    where the columns are few and coarse, or where one set is far larger than the others. New rows
    will repeat those too, so they are split freely. The targets play no part.
    """
    # A row counter makes copies look distinct, so it is ignored if two other columns remain.
    kept = [(values, levels) for values, levels in columns if levels or not _is_counter(values)]
    columns, hashes = kept if len(kept) > 1 else columns, np.zeros(1, np.uint64)
    for values, _ in columns:
        same = np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns
        hashes = pd.util.hash_array(hashes + pd.util.hash_array(same))
    cell = pd.factorize(hashes)[0]
    rows, cells = len(cell), int(cell.max()) + 1
    if cells == rows:
        return cell
    size = np.bincount(cell)[cell]
    repeated = np.flatnonzero(size > 1)
    expected, coarse = np.full(len(repeated), float(rows)), True
    for values, categorical in columns:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        sharing = counts[codes[repeated]]
        if not categorical and len(counts) > COARSE:
            # In a column of many values, only other rows are evidence that a value is common.
            sharing, coarse = sharing - size[repeated], False
        expected *= sharing / rows
    if coarse and 10 * cells <= rows:
        return np.arange(rows)
    block = size[repeated] > max(BLOCK * rows, 10 * np.median(np.bincount(cell)))
    natural = repeated[(expected > CHANCE) | block]
    cell[natural] = cells + natural
    return pd.factorize(cell)[0]


def _is_counter(values: Array) -> bool:
    """Whether the values are evenly spaced, from any start and in any order."""
    steps = np.diff(np.sort(values))
    step = np.median(steps) if len(steps) else 0
    return bool(step > 0 and np.isclose(steps, step, atol=0).mean() > 0.9)


def joined(first: Array, second: Array) -> Array:
    """The finest units that keep both kinds of unit whole."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    nodes = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), (nodes, nodes))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]
