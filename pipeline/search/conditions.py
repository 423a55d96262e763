"""Keys that apply only where other keys have certain values, and settings to try first."""

from graphlib import CycleError, TopologicalSorter

from pipeline.core.settings.space import Choice, Conditions, Params, Space, Value, place_of, within
from pipeline.errors import InputError, suggestion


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
        return dimension.values[place_of(value, dimension.values)]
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
