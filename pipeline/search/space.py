"""The space as a grid, as a unit cube, and as Optuna's distributions."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

from pipeline.core.settings.space import (
    DOMAINS,
    Choice,
    Conditions,
    Dimension,
    Params,
    Space,
    Value,
)
from pipeline.search.conditions import applying


def distribution(dimension: Dimension) -> Any:
    from optuna import distributions

    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.values)
    if dimension.integer:
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


def listed(dimension: Dimension) -> Sequence[Value]:
    if isinstance(dimension, Choice):
        return dimension.values
    return range(int(dimension.low), int(dimension.high) + 1)


def grid_size(space: Space) -> int:
    return math.prod(len(listed(dimension)) for dimension in space.values())


def grid_point(space: Space, number: int) -> Params:
    """Keys that set the shape vary slowest, so that a wave's trials can share stacks."""
    point = {}
    for key in sorted(space, key=lambda key: key in ("depth", "width", "order")):
        values = listed(space[key])
        number, index = divmod(number, len(values))
        point[key] = values[index]
    return {key: point[key] for key in space}


def grid_numbers(space: Space, when: Conditions) -> Sequence[int]:
    """The grid's points, without those that differ only in keys that do not apply."""
    if not when:
        return range(grid_size(space))
    first: dict[Hashable, int] = {}
    for number in range(grid_size(space)):
        first.setdefault(tuple(applying(grid_point(space, number), when).items()), number)
    return list(first.values())


def at_share(dimension: Dimension, share: float) -> Value:
    """The value that lies `share`, in [0, 1), of the way through the dimension."""
    if isinstance(dimension, Choice):
        return dimension.values[int(share * len(dimension.values))]
    low, high = dimension.low, dimension.high + dimension.integer
    value = low * (high / low) ** share if dimension.log else low + (high - low) * share
    if dimension.integer:
        return math.floor(min(value, dimension.high))
    return rounded(value, low, high)


def rounded(value: float, low: float, high: float) -> float:
    """To five digits, or more in a narrow interval. The last bits depend on the machine."""
    narrowness = int(max(abs(low), abs(high)) / (high - low))
    return min(max(float(f"{value:.{4 + len(str(narrowness))}g}"), low), high)


def largest(space: Space) -> Params:
    """The trial at the top of every range, which needs the most time and memory."""
    return {
        key: max(d.values, key=float)
        if isinstance(d, Choice) and key in DOMAINS and str not in map(type, d.values)
        else at_share(d, 1 - 1e-9)
        for key, d in space.items()
    }
