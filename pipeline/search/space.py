"""The space's conditional keys, and the space as a grid, a unit cube and Optuna's distributions."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from threading import RLock
from typing import Any

from pipeline.core.settings.space import (
    DOMAINS,
    Choice,
    Conditions,
    Dimension,
    Params,
    Space,
    Value,
    within,
)
from pipeline.errors import InputError, suggestion

_LEVEL = RLock()  # the search and its copy run on different threads


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back Optuna's notices, and leave the caller's log level as it was."""
    import optuna

    with _LEVEL:
        level = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            yield
        finally:
            optuna.logging.set_verbosity(level)


def distribution(dimension: Dimension) -> Any:
    from optuna import distributions

    if isinstance(dimension, Choice):
        return distributions.CategoricalDistribution(dimension.values)
    if dimension.integer:
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


def _listed(values: tuple[Value, ...] | Value) -> tuple[Value, ...]:
    return values if isinstance(values, tuple) else (values,)


def applies(key: str, params: Params, when: Conditions) -> bool:
    return all(
        applies(other, params, when) and params.get(other) in _listed(values)
        for other, values in when.get(key, {}).items()
    )


def applying(params: Params, when: Conditions) -> Params:
    return {key: value for key, value in params.items() if applies(key, params, when)}


def in_order(when: Conditions) -> list[str]:
    """The conditional keys, each after those that it depends on."""
    sorter = TopologicalSorter({key: sorted(when[key]) for key in sorted(when)})
    return [key for key in sorter.static_order() if key in when]


def _member(space: Space, key: str, value: Value, place: str) -> Value:
    """The value as the space has it."""
    if key not in space:
        raise InputError(
            f"{place} names {key}, which is not in the space. {suggestion(key, space)}"
        )
    if not within(dimension := space[key], value):
        raise InputError(f"{place} has {key}={value}, outside space.{key}={dimension}. Widen that.")
    if isinstance(dimension, Choice):
        return dimension.values[dimension.values.index(value)]
    return int(value) if dimension.integer else float(value)


def check_conditions(space: Space, when: Conditions) -> None:
    for key, others in when.items():
        if key not in space:
            raise InputError(f"when.{key} needs a space.{key}. {suggestion(key, space)}")
        for other, values in others.items():
            for value in _listed(values):
                _member(space, other, value, f"when.{key}")
    try:
        in_order(when)
    except CycleError as cycle:
        raise InputError(f"Under when, {cycle.args[1][0]} depends on itself.") from None


def queued(space: Space, params: Params) -> Params:
    return {key: _member(space, key, value, "queue") for key, value in params.items()}


def _grid_values(dimension: Dimension) -> Sequence[Value]:
    if isinstance(dimension, Choice):
        return dimension.values
    return range(int(dimension.low), int(dimension.high) + 1)


def grid_size(space: Space) -> int:
    return math.prod(len(_grid_values(dimension)) for dimension in space.values())


def grid_point(space: Space, number: int) -> Params:
    """Keys that set the shape vary slowest, so that a wave's trials can share stacks."""
    point = {}
    for key in sorted(space, key=lambda key: key in ("depth", "width", "order")):
        values = _grid_values(space[key])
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
