"""The values that a swept key may take."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.core.settings.base import Checked

Value = bool | int | float | str
Params = dict[str, Value]


@dataclass(frozen=True, kw_only=True)
class Choice(Checked):
    """Listed values. One value fixes the key."""

    values: tuple[Value, ...]

    def __str__(self) -> str:
        return ",".join(str(value) for value in self.values)


@dataclass(frozen=True, kw_only=True)
class Coded(Choice):
    """Listed values among which are lists or null. A trial's params hold those as JSON."""

    coded: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Interval(Checked):
    """Every number from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def __str__(self) -> str:
        text = f"interval({self.low:g},{self.high:g})"
        text = f"int({text})" if self.integer else text
        return f"tag(log,{text})" if self.log else text


Dimension = Coded | Choice | Interval
Space = dict[str, Dimension]
# For a key that only some trials have: the values that other keys must have in those trials.
Conditions = dict[str, dict[str, tuple[Value, ...] | Value]]


@dataclass(frozen=True)
class Domain:
    """What one of Occam's own keys allows."""

    least: float
    most: float
    integer: bool = False


DOMAINS = {
    "depth": Domain(0, 64, integer=True),
    "width": Domain(1, 65_536, integer=True),
    "order": Domain(0, 1_000, integer=True),
    "iterations": Domain(1, 100_000_000, integer=True),
    "lam": Domain(0, 1e30),
    "lr": Domain(1e-30, 1e30),
    "beta": Domain(1e-9, 1e9),
    "C": Domain(1e-30, 1e30),
    "frequency": Domain(0, 1e6),
}


def ends(dimension: Dimension) -> tuple[float, float]:
    """The least and greatest value of a numeric dimension."""
    if isinstance(dimension, Interval):
        return dimension.low, dimension.high
    values = [float(value) for value in dimension.values]
    return min(values), max(values)


def within(dimension: Dimension, value: Value) -> bool:
    if isinstance(dimension, Choice):
        return value in dimension.values
    if isinstance(value, str) or (dimension.integer and value % 1):
        return False
    return dimension.low <= value <= dimension.high


def holds(space: Space, params: Params, but: str | None = None) -> bool:
    """Whether `params` is a point of the space, ignoring the key `but`."""
    return params.keys() == space.keys() and all(
        within(space[k], params[k]) for k in space if k != but
    )


def is_swept(dimension: Dimension) -> bool:
    return isinstance(dimension, Interval) or len(dimension.values) > 1


def place_of(value: Value, values: Sequence[Value]) -> int:
    """To a function, 1 and 1.0 may differ."""
    typed = [(type(other), other) for other in values]
    return (
        typed.index((type(value), value)) if (type(value), value) in typed else values.index(value)
    )


def decoded(params: Params, space: Space) -> dict[str, Any]:
    """The params as the user's function gets them."""
    coded = {key: getattr(dimension, "coded", ()) for key, dimension in space.items()}
    return {k: json.loads(str(v)) if v in coded.get(k, ()) else v for k, v in params.items()}
