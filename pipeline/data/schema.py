"""What a table's columns mean. Stored with the delivered model, so it holds plain values only."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pipeline.errors import InputError, suggestion
from pipeline.split import Array

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["numeric", "boolean", "categorical", "date"]
Label = str | int | float | bool


@lru_cache(maxsize=2**15, typed=True)
def name_key(name: object) -> str:
    """A column's name without its letter case, accents, spaces and underscores."""
    plain = unicodedata.normalize("NFKD", str(name)).casefold()
    return re.sub(r"[\s_\u0300-\u036f\ufeff\u200b]+|(?<=\w)-(?=\w)", "", plain)


def locate(name: str, names: Sequence[str]) -> int | None:
    """The position of the column of that name, or else of the only one spelt like it."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    alike = [position for position, other in enumerate(names) if name_key(other) == key]
    return alike[0] if len(alike) == 1 else None


def position_of(typed: str, names: Sequence[str], key: str, noun: str) -> int:
    """The place in `names` that the setting `key` means, by name or else by position."""
    if (position := locate(typed, names)) is not None:
        return position
    if not re.fullmatch(r"-?\d+", typed):
        hint = suggestion(typed, names)
    elif -len(names) <= int(typed) < len(names):
        return int(typed) % len(names)
    else:
        hint = f"Positions run from 0 to {len(names) - 1}, or back from -1."
    raise InputError(f"{key}: there is no {noun} {typed!r}. {hint}")


@dataclass(frozen=True)
class Column:
    """One input column and how its cells become numbers."""

    name: str
    kind: Kind = "numeric"
    levels: tuple[str, ...] = ()  # a category's code is its index; any other gets len(levels)
    parts: tuple[str, ...] = ()  # the numbers that a date becomes
    day_first: bool | None = None  # settles 01/02/2024, if the training rows showed how
    lenient: bool = False  # a cell that is no number counts as missing

    @property
    def slots(self) -> list[str]:
        """The names of this column's columns in the raw matrix."""
        return [f"{self.name}: {part}" for part in self.parts] or [self.name]


@dataclass(frozen=True)
class Schema:
    """Turns raw rows into the raw matrix: float64, NaN where missing, categories as codes."""

    columns: tuple[Column, ...]
    target: str
    names: tuple[str, ...]  # every column of the training table, for rows that have no header
    classes: tuple[Label, ...] = ()
    missing: tuple[str, ...] = ()  # the user's own marks for a missing value
    # How the training file was written, which settles what a later, shorter file leaves open.
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def first_slots(self) -> list[tuple[Column, int]]:
        """Each column with the place in the raw matrix where its slots start."""
        starts = accumulate((len(column.slots) for column in self.columns), initial=0)
        return list(zip(self.columns, starts, strict=False))

    def matrix(self, frame: pd.DataFrame) -> Array:
        """[rows, slots] from a frame that holds the inputs by name, or unnamed and in order."""
        from pipeline.data.cells import settled
        from pipeline.data.columns import column_values

        frame = settled(select(frame, self.inputs, self.names, self.target), self.decimal)
        matrix = np.empty((len(frame), sum(len(c.slots) for c in self.columns)), order="F")
        for column, start in self.first_slots():
            values = column_values(frame[column.name], column, self.missing)
            matrix[:, start : start + values.shape[1]] = values
        return matrix

    def to_json(self) -> dict[str, Any]:
        return _retyped(asdict(self), tuple, list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        fields = _retyped(stored, list, tuple)
        return cls(**fields | {"columns": tuple(Column(**c) for c in fields["columns"])})


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the named levels of its index as columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def column_names(frame: pd.DataFrame) -> list[str]:
    """The names as text. A repeated one gets .1, .2, ..., as pandas would give it."""
    names: dict[str, None] = {}
    for column in frame.columns:
        name = base = " ".join(str(column).split())
        repeat = 0
        while name in names:
            repeat += 1
            name = f"{base}.{repeat}"
        names[name] = None
    return list(names)


def select(
    frame: pd.DataFrame, wanted: Sequence[str], names: Sequence[str], target: str
) -> pd.DataFrame:
    """The `wanted` columns of `frame`, which is laid out like `names` if it has no header."""
    frame = with_index(frame)
    found = column_names(frame)
    if np.array_equal(frame.columns, np.arange(len(found))):
        layouts = [names, [name for name in names if name != target], wanted]
        fitting = [layout for layout in layouts if len(layout) == len(found)]
        if not fitting:
            raise InputError(
                f"The rows have {len(found)} unnamed columns, but the training table has "
                f"{len(names)} with its target. Give them a header that names "
                f"{', '.join(wanted[:30])}."
            )
        found = list(fitting[0])
    positions = {name: position for position, name in enumerate(found)}
    for name in wanted:
        if name not in positions:
            if (position := locate(name, found)) is None:
                spare = [other for other in found if other not in names]
                hint = suggestion(name, spare) if spare else ""
                hint = hint if hint.startswith("Did") else f"They have: {', '.join(found[:30])}."
                raise InputError(f"The rows lack the column {name!r}. {hint}")
            positions[name] = position
    return frame.iloc[:, [positions[name] for name in wanted]].set_axis(list(wanted), axis=1)


def _retyped(value: Any, old: type[Sequence[Any]], new: Any) -> Any:
    """`value` with every `old` sequence in it made a `new` one."""
    if isinstance(value, dict):
        return {key: _retyped(item, old, new) for key, item in value.items()}
    return new(_retyped(item, old, new) for item in value) if isinstance(value, old) else value
